"""From a log to a model, in stages.

The towers learn from the earlier part of the log and the ranker from the later, so the ranker meets
the towers as they are on actions that they have not seen. Then the towers catch up.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from shunlu.errors import InvalidInput
from shunlu.learning.deep import has_torch, require_torch
from shunlu.learning.funnel import Funnel
from shunlu.travel.calendar import Calendar
from shunlu.travel.model import RankerName, TravelModel, TravelModelConfig
from shunlu.travel.popularity import HALF_LIVES_S
from shunlu.travel.recall import Recall
from shunlu.travel.settings import RecommendSettings
from shunlu.travel.towers import Towers
from shunlu.travel.training.impressions import STEPS, Steps, impressions_of
from shunlu.travel.training.lists import Lists, recalled_lists, shown_lists
from shunlu.travel.training.log import Log
from shunlu.travel.training.replay import Replay
from shunlu.travel.training.trees import fit_trees

TOWERS_SHARE = 0.65


@dataclass(frozen=True)
class Plan:
    ranker: RankerName | None = None
    """None means the network if the log has a funnel and torch is installed, and else trees."""
    calendar: Calendar = field(default_factory=Calendar)
    steps: Steps = field(default_factory=lambda: STEPS)
    settings: RecommendSettings = field(default_factory=RecommendSettings)
    seed: int = 0


@dataclass(frozen=True)
class Groundwork:
    """All that rankers of one log have in common."""

    early_towers: Towers | None
    recall: Recall
    lists: Lists
    funnel: Funnel | None
    notes: list[str]


def train(log: Log, plan: Plan) -> tuple[TravelModel, list[str]]:
    if plan.ranker == "network":
        require_torch("the network")
    groundwork = lay_groundwork(log, plan)
    model = fit_ranker(groundwork, plan)
    return model, [*groundwork.notes, _how_it_ranks(model, groundwork)]


def lay_groundwork(log: Log, plan: Plan) -> Groundwork:
    catalogue, from_s = log.catalogue, log.time_at(TOWERS_SHARE)
    if log.time_at(0.02) >= from_s:
        message = "Most of the log's actions are at its first time, so it cannot be split by time."
        raise InvalidInput("NO_EXAMPLES", message)
    recall = Recall(catalogue, plan.calendar, np.zeros((len(HALF_LIVES_S), len(catalogue))), None)
    notes, towers = [], None
    if has_torch():
        from shunlu.travel.training.fit_towers import TowerTrainer, tower_examples

        trainer = TowerTrainer(tower_examples(log, recall), catalogue, plan.seed)
        recall = replace(recall, towers=trainer.fit(from_s))
        towers = trainer.fit(np.inf)
    else:
        notes.append("Without the extra `deep` there are no towers, and no network or funnel.")

    replay = Replay(log)
    if shown := impressions_of(log, plan.steps, from_s):
        lists = shown_lists(replay, recall, plan.settings, shown, plan.seed)
        notes += shown.notes
    else:
        lists = recalled_lists(replay, recall, plan.settings, from_s, plan.seed)
        notes.append(
            "With no impressions that led to anything, the other items that recall finds stand "
            "for those passed over. Scores give an order, and are not chances."
        )
    end_s = log.entries[-1][1].time_s
    prior = np.array([replay.popularity.of(item.id).counts_at(end_s) for item in catalogue.items])
    final = replace(recall, prior=np.ascontiguousarray(prior.T), towers=towers)
    return Groundwork(recall.towers, final, lists, shown.funnel if shown else None, notes)


def fit_ranker(groundwork: Groundwork, plan: Plan) -> TravelModel:
    lists, funnel, towers = groundwork.lists, groundwork.funnel, groundwork.early_towers
    ranker = plan.ranker or ("network" if funnel else "trees")
    if ranker == "network" and towers:
        from shunlu.travel.training.network import fit_ranking_network

        onnx = fit_ranking_network(lists, towers.index.vectors, funnel, plan.seed)
    else:
        ranker, funnel, onnx = "trees", None, fit_trees(lists, plan.seed)
    steps = funnel.steps if funnel else ()
    parameters = TravelModelConfig(ranker=ranker, funnel=steps, calendar=plan.calendar)
    return TravelModel("the new model", groundwork.recall, parameters, onnx)


def _how_it_ranks(model: TravelModel, groundwork: Groundwork) -> str:
    learnt = f"learnt from {groundwork.lists.is_real.sum():,} candidates"
    if model.parameters.funnel and groundwork.funnel:
        steps = " > ".join(groundwork.funnel.steps)
        return f"The network ranks by the funnel {steps} ({groundwork.funnel.name}), {learnt}."
    return f"The ranker is the {model.parameters.ranker}, {learnt}."
