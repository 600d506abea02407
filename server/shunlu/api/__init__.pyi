from .campaigns import design_campaign, report_campaign, segment_users
from .coupons import allocate_coupons, best_users, end_coupons, plan_coupons, publish_coupons
from .dictionaries import build_habits, build_recall, load_profiles
from .eta import predict_eta, train_eta
from .funnels import score_funnel, train_funnel
from .importing import import_model
from .matching import assign, match, replay
from .monitoring import check_model, compare_shadow
from .ranking import compare_rankers, import_logs, train_ranker, train_rankers
from .results import Result, TableResult, TrainedModel
from .safety import (
    merge_labels,
    scan_trips,
    score_risk,
    train_chat,
    train_deviation,
    train_responsibility,
    train_risk,
)
from .subsidies import (
    backtest_subsidies,
    plan_subsidies,
    replan_subsidies,
    report_subsidies,
    subsidy_features,
)
from .travel import compare_travel, evaluate_travel, train_travel, update_travel_catalogue
from .uplift import score_uplift, train_uplift

__all__ = [
    "Result",
    "TableResult",
    "TrainedModel",
    "allocate_coupons",
    "assign",
    "backtest_subsidies",
    "best_users",
    "build_habits",
    "build_recall",
    "check_model",
    "compare_rankers",
    "compare_shadow",
    "compare_travel",
    "design_campaign",
    "end_coupons",
    "evaluate_travel",
    "import_logs",
    "import_model",
    "load_profiles",
    "match",
    "merge_labels",
    "plan_coupons",
    "plan_subsidies",
    "predict_eta",
    "publish_coupons",
    "replan_subsidies",
    "replay",
    "report_campaign",
    "report_subsidies",
    "scan_trips",
    "score_funnel",
    "score_risk",
    "score_uplift",
    "segment_users",
    "subsidy_features",
    "train_chat",
    "train_deviation",
    "train_eta",
    "train_funnel",
    "train_ranker",
    "train_rankers",
    "train_responsibility",
    "train_risk",
    "train_travel",
    "train_uplift",
    "update_travel_catalogue",
]
