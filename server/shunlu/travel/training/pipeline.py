"""Trains a travel model from a log, in stages.

The towers train on the earlier part of the log and the ranker on the later part, so the towers'
scores do not leak the ranker's labels. The towers are then fine-tuned on the whole log.

A funnel learns from shown items alone, so it cannot tell which recalled items are relevant at all.
Trees that learn from recalled negatives therefore select the list, and the funnel scores that list.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from shunlu.learning.deep import has_torch, require_torch
from shunlu.learning.funnel import Funnel
from shunlu.learning.importance import permutation_importance
from shunlu.models.distribution import distributions_of
from shunlu.models.runtime import Model
from shunlu.travel.calendar import Calendar
from shunlu.travel.model import RankerName, TrainingSummary, TravelModel, TravelModelConfig
from shunlu.travel.popularity import HALF_LIVES_S
from shunlu.travel.recall import FEATURES, Recall
from shunlu.travel.settings import RecommendSettings
from shunlu.travel.towers import Towers
from shunlu.travel.training.impressions import STEPS, Steps, labelled_impressions
from shunlu.travel.training.lists import RankingLists, impression_lists, recalled_lists
from shunlu.travel.training.log import ActionLog
from shunlu.travel.training.replay import Replay
from shunlu.travel.training.trees import fit_trees

TOWERS_SHARE = 0.65


@dataclass(frozen=True)
class TravelTrainOptions:
    ranker: RankerName | None = None
    """None means the network if the log has a funnel and torch is installed, and else trees."""
    calendar: Calendar = field(default_factory=Calendar)
    steps: Steps = field(default_factory=lambda: STEPS)
    settings: RecommendSettings = field(default_factory=RecommendSettings)
    seed: int = 0


@dataclass(frozen=True)
class TrainingData:
    """What either ranker trains on, with the recall stage that it will serve beside."""

    early_towers: Towers | None
    """The features of `lists` come from these towers, which are not yet fine-tuned."""
    recall: Recall
    lists: RankingLists
    """These hold recalled candidates, as a server ranks them."""
    funnel: Funnel | None
    impressions: RankingLists | None
    """These hold shown items, which the funnel trains on."""
    notes: list[str]


def train(log: ActionLog, options: TravelTrainOptions) -> tuple[TravelModel, list[str]]:
    """Returns the model, and notes on its training."""
    if options.ranker == "network":
        require_torch("the network")
    data = training_data(log, options)
    model = fit_ranker(data, options)
    ranker = "LambdaMART trees" if model.parameters.ranker == "trees" else "a neural network"
    trained = f"The ranker is {ranker}, trained on {data.lists.mask.sum():,} candidates."
    if data.funnel and data.impressions:
        trained = (
            f"LambdaMART trees, trained on {data.lists.mask.sum():,} candidates, select each list. "
            f"A neural network over the funnel {' > '.join(data.funnel.steps)} "
            f"({data.funnel.name}), trained on {data.impressions.mask.sum():,} impressions, "
            "scores it."
        )
    return model, [*data.notes, trained]


def training_data(log: ActionLog, options: TravelTrainOptions) -> TrainingData:
    catalogue, from_s = log.catalogue, log.split_s(TOWERS_SHARE)
    no_prior = np.zeros((len(HALF_LIVES_S), len(catalogue)))
    recall = Recall(catalogue, options.calendar, no_prior, None)
    notes, towers = [], None
    if has_torch():
        from shunlu.travel.training.towers import fit_towers

        early_towers, towers = fit_towers(log, recall, from_s, options.seed)
        recall = replace(recall, towers=early_towers)
    else:
        notes.append("Without the extra `deep` there are no towers, and no network or funnel.")

    replay, shown = Replay(log), labelled_impressions(log, options.steps, from_s)
    lists = recalled_lists(replay, recall, options.settings, shown, from_s, options.seed)
    funnel = impressions = None
    if shown and towers and options.ranker != "trees":
        funnel = shown.funnel
        impressions = impression_lists(Replay(log), recall, options.settings, shown, options.seed)
    if shown:
        notes += shown.notes
    else:
        notes.append(
            "With no impressions that led to an action, negatives are sampled from the recalled "
            "candidates. Scores give an order, and are not probabilities."
        )
    end_s = log.entries[-1][1].time_s
    prior = np.array([replay.popularity.of(item.id).counts_at(end_s) for item in catalogue.items])
    final = replace(recall, prior=np.ascontiguousarray(prior.T), towers=towers)
    return TrainingData(recall.towers, final, lists, funnel, impressions, notes)


def fit_ranker(data: TrainingData, options: TravelTrainOptions) -> TravelModel:
    lists, funnel, towers = data.lists, data.funnel, data.early_towers
    ranker = options.ranker or ("network" if funnel else "trees")
    candidates = lists.features[lists.mask]
    if ranker == "network" and towers:
        from shunlu.travel.training.network import fit_ranking_network

        vectors = towers.index.vectors
        onnx, importance = fit_ranking_network(
            data.impressions or lists, vectors, funnel, options.seed
        )
    else:
        ranker, funnel, onnx = "trees", None, fit_trees(lists, options.seed)
        score = Model(ranker, onnx, FEATURES).score
        importance = permutation_importance(score, candidates, FEATURES)
    steps = funnel.steps if funnel else ()
    parameters = TravelModelConfig(ranker=ranker, funnel=steps, calendar=options.calendar)
    selector = fit_trees(lists, options.seed) if funnel else b""
    summary = TrainingSummary(distributions_of(FEATURES, candidates), importance)
    return TravelModel("the new model", data.recall, parameters, onnx, selector, summary)
