"""Makes a ranker of a user's own model, with a coarse ranker that follows it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shunlu.events.logs import LogReader
from shunlu.features.schema import Schema
from shunlu.learning.explaining import exact_explainer, surrogate_explainer
from shunlu.learning.importance import permutation_importance
from shunlu.learning.imported import ImportedModel
from shunlu.learning.importing import sample_rows
from shunlu.matching.ranking.features import CONTEXT, LISTED_PREFIX, WALKS, Matrix, is_users_own
from shunlu.matching.ranking.learned import check_supplied, promoted_features
from shunlu.matching.settings import MatchingSettings, topic_of
from shunlu.matching.training.distillation import Searches, distil
from shunlu.matching.training.examples import FeatureSource, logged_searches
from shunlu.matching.training.sampled_matches import jittered, sampled_measures
from shunlu.models.repository import Artifact, Manifest, Repository
from shunlu.models.runtime import Model
from shunlu.roads.network import Roads

_SEARCHES, _MATCHES_A_SEARCH = 600, 1000
_PRICE, _PRICE_PER_DETOUR, _DETOUR, _RIDE = map(
    CONTEXT.index, ("price_minor", "price_per_detour_s", "detour_s", "ride_m")
)


def ranker_artifact(
    model: ImportedModel,
    *,
    scene: str,
    repository: Repository | None,
    logs: Path | None,
    roads: Roads | None,
    settings: MatchingSettings,
    sample: Matrix | None = None,
) -> tuple[Artifact, list[str]]:
    """`sample` has rows of the model's features. By default they are drawn as its file tells."""
    schema, random = model.schema, np.random.default_rng(0)
    check_supplied("The model", schema.names, promoted_features(repository))
    onnx = model.graph.SerializeToString()
    teacher = Model("The model", onnx, schema.names)
    drawn = sample_rows(model, 20_000) if sample is None else sample
    if logs:
        source = FeatureSource.of(LogReader(logs, needs_events=False), repository)
        logged = logged_searches(source, scene, schema)
        searches = _with_blanks_drawn(logged, drawn, random)
        origin = f"{logged.numbers.max() + 1:,} logged searches"
    else:
        measures = sampled_measures(scene, roads, settings, random)
        parts = list(_drawn_searches(measures, drawn, schema, topic_of(scene), random))
        searches = Searches(np.concatenate(parts), np.arange(len(parts)).repeat(_MATCHES_A_SEARCH))
        origin = f"matches sampled {'on the roads' if roads else 'with no map'}"
    coarse = distil(searches, teacher, schema, model.link)

    rows = searches.features[random.permutation(len(searches.features))[:30_000]]
    if model.forest:
        explainer = exact_explainer(model.forest, model.link)
    else:
        explainer = surrogate_explainer(rows, teacher.score(rows), schema.categorical, model.link)
    manifest = Manifest(
        features=list(schema.names),
        parameters={"ranker": f"imported {model.library}", "codes": schema.codes},
        data={"scene": scene},
        metrics={"importance": permutation_importance(teacher.score, rows, schema.names)},
        inputs=model.inputs,
    )
    notes = [f"The coarse ranker is distilled from {origin}."]
    unknown = [n for n in schema.names if is_users_own(n) and n not in model.typical_values]
    if unknown and sample is None and not logs:
        notes.append(
            f"The file tells nothing of the range of {', '.join(unknown)}, so the shortlist may "
            "miss the model's best matches. Give --data FILE or --logs DIR."
        )
    return Artifact(manifest, onnx, {**coarse.arrays, **explainer}), notes


def _with_blanks_drawn(searches: Searches, drawn: Matrix, random: np.random.Generator) -> Searches:
    """Draws the features that the logs mostly lack, such as an attribute that is new."""
    features = searches.features.copy()
    lacking = np.isnan(features).mean(axis=0) > (1 + np.isnan(drawn).mean(axis=0)) / 2
    features[:, lacking] = drawn[:, lacking][random.integers(len(drawn), size=len(features))]
    return Searches(features, searches.numbers)


def _drawn_searches(
    measures: list[Matrix], drawn: Matrix, schema: Schema, topic: str, random: np.random.Generator
) -> Iterator[Matrix]:
    """Gives each search one requester, and each of its matches an item, from the drawn rows."""
    names = schema.names
    # Nobody walks in the sampled matches, so the walks are drawn too.
    prefixes = f"{topic}.", LISTED_PREFIX, *WALKS
    by_item = [at for at, name in enumerate(names) if name.startswith(prefixes)]
    of_match = [at for at, name in enumerate(names) if name in CONTEXT and name not in WALKS]
    all_rides_m = np.sort(np.concatenate([each[:, _RIDE] for each in measures]))
    prices = _prices(drawn, names, float(np.median(np.concatenate(measures)[:, _DETOUR])))
    for number in range(_SEARCHES):
        found = random.choice(measures[number % len(measures)], _MATCHES_A_SEARCH)
        context = jittered(found, random)
        # A price rises with the length of the ride, though loosely.
        noisy_m = context[:, _RIDE] * random.lognormal(0, 0.4, len(context))
        shares = np.searchsorted(all_rides_m, noisy_m) / (len(all_rides_m) + 1)
        context[:, _PRICE] = prices[(shares * len(prices)).astype(int)]
        context[:, _PRICE_PER_DETOUR] = context[:, _PRICE] / (context[:, _DETOUR] + 60)
        rows = np.tile(random.choice(drawn), (len(context), 1))
        rows[:, by_item] = random.choice(drawn, len(context))[:, by_item]
        rows[:, of_match] = context[:, [CONTEXT.index(names[at]) for at in of_match]]
        yield rows


def _prices(drawn: Matrix, names: tuple[str, ...], usual_detour_s: float) -> NDArray[np.float32]:
    """Returns prices in ascending order, in the model's own currency."""
    for name, factor in (("price_minor", 1), ("price_per_detour_s", usual_detour_s + 60)):
        if name in names and np.isfinite(values := drawn[:, names.index(name)]).any():
            return np.sort(values[np.isfinite(values)] * np.float32(factor))
    return np.zeros(1, np.float32)
