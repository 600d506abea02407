"""The Python API, of which the commands are thin wrappers. See docs/python.md.

A function's module is imported on first use, since the trainers' libraries are slow to import.
"""

from importlib import import_module

_MODULES = {
    "results": "Result TableResult TrainedModel",
    "matching": "match assign replay",
    "ranking": "import_logs train_ranker train_rankers compare_rankers",
    "dictionaries": "build_habits load_profiles build_recall",
    "importing": "import_model",
    "monitoring": "check_model compare_shadow",
    "eta": "train_eta predict_eta",
    "uplift": "train_uplift score_uplift",
    "coupons": "plan_coupons allocate_coupons publish_coupons best_users",
    "campaigns": "segment_users design_campaign report_campaign",
    "subsidies": "subsidy_features plan_subsidies replan_subsidies backtest_subsidies",
    "funnels": "train_funnel score_funnel",
    "safety": "train_risk score_risk train_responsibility train_deviation scan_trips merge_labels",
    "travel": "train_travel evaluate_travel update_travel_catalogue compare_travel",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}

__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
