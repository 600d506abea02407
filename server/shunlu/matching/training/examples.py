"""Builds a ranker's training data from the logs, with a point-in-time join of the profiles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.events.logs import LogReader
from shunlu.features.profiles import Profiles, user_keys
from shunlu.features.schema import Schema
from shunlu.learning.examples import Examples, Split
from shunlu.learning.split import TRAIN_SHARE, VALIDATION_SHARE
from shunlu.matching.ranking.columns import FeatureColumns, describes, other_party
from shunlu.matching.ranking.features import (
    CALENDAR,
    CONTEXT,
    HABITS,
    LISTED_PREFIX,
    PARTIES,
    WALKS,
    Matrix,
)
from shunlu.matching.ranking.learned import (
    HABITS_NAME,
    PROFILES_NAME,
    LearnedRanker,
    check_supplied,
    promoted_profiles,
)
from shunlu.matching.ranking.logged_rows import LoggedRows, attributes_column
from shunlu.matching.ranking.rules import Scores, ScoringRule
from shunlu.matching.settings import topic_of
from shunlu.matching.training.attributes import (
    EVERY_FEATURE,
    FeatureChoice,
    fit_attributes,
    short_lived,
)
from shunlu.matching.training.distillation import Searches
from shunlu.matching.training.habits import habits_by_day
from shunlu.matching.training.leaks import suspected_leaks
from shunlu.models.repository import Repository

MIN_REQUESTS = 50
RECENT_REQUESTS = 3000

_OVERLAP, _TIME_OVERLAP = map(CONTEXT.index, ("overlap", "time_overlap"))
_ATTRIBUTES = tuple(map(attributes_column, PARTIES))


@dataclass(frozen=True)
class FeatureSource:
    """Supplies the features that a server would have had, as of the time of each logged row."""

    logs: LogReader
    profiles: Sequence[Profiles]

    @classmethod
    def of(cls, logs: LogReader, repository: Repository | None) -> "FeatureSource":
        has_habits = repository is None or promoted_profiles(repository, HABITS_NAME)
        habits = habits_by_day(logs) if has_habits else None
        own = promoted_profiles(repository, PROFILES_NAME) if repository else None
        return cls(logs, [each for each in (habits, own) if each])

    def names(self, scene: str) -> tuple[str, ...]:
        """Returns the scene's features, other than attributes."""
        return FeatureColumns(topic_of(scene), self.profiles).logged

    def selection(self, scene: str) -> str:
        """Returns the SQL that selects what `rows` needs of the responses."""
        logged = {*self.logs.response_columns} - {*HABITS, *(LISTED_PREFIX + h for h in HABITS)}
        cells = (
            '"' + name.replace('"', '""') + '"' if name in logged else "NULL"
            for name in self.names(scene)
        )
        owner = "coalesce(item_user_key, 0)" if "item_user_key" in logged else "0"
        return ", ".join(
            [
                *(f"{cell}::FLOAT AS f{i}" for i, cell in enumerate(cells)),
                f"{owner}::UBIGINT AS item_user_key",
                *(f"coalesce({name}, '') AS {name}" for name in _ATTRIBUTES if name in logged),
            ]
        )

    def rows(self, scene: str, found: dict[str, NDArray[Any]]) -> LoggedRows:
        """Joins the profiles to rows of `selection`, `request`, `user_id` and `time_s`."""
        names, topic = self.names(scene), topic_of(scene)
        matrix = np.column_stack([found[f"f{i}"] for i in range(len(names))])
        _derive_missing(matrix)
        _, firsts, request = np.unique(found["request"], return_index=True, return_inverse=True)
        ids = found["user_id"][firsts]
        requesters = np.where(ids == "", np.uint64(0), user_keys(ids))[request]
        parties = (
            ("", other_party(topic), requesters),
            (LISTED_PREFIX, topic, found["item_user_key"]),
        )
        for profiles, (prefix, kind, keys) in product(self.profiles, parties):
            if describes(profiles, kind):
                columns = [names.index(prefix + name) for name in profiles.names]
                joined = profiles.index.at(keys, found["time_s"])
                matrix[:, columns] = np.where(np.isnan(joined), matrix[:, columns], joined)
        return LoggedRows(
            names, matrix, {name: found[name] for name in _ATTRIBUTES if name in found}
        )

    def recent_rows(
        self, scene: str, condition: str, before_s: float = math.inf
    ) -> tuple[LoggedRows, NDArray[np.intp]]:
        """Returns the latest requests' rows that meet a condition in SQL, and their requests."""
        found = self.logs.columns(
            f"""SELECT request_id AS request, q.user_id, time_s, rank, {self.selection(scene)}
            FROM responses JOIN (
                FROM requests WHERE scene = $scene AND time_s < $before_s
                ORDER BY time_s DESC, request_id LIMIT {RECENT_REQUESTS}
            ) q USING (request_id)
            WHERE {condition} ORDER BY ALL""",
            scene=scene,
            before_s=before_s,
        )
        if not len(found["request"]):
            message = f"{self.logs.folder} has no listed match of the scene {scene}."
            raise InvalidInput("NO_ROWS", message)
        return self.rows(scene, found), np.unique(found["request"], return_inverse=True)[1]


def logged_searches(
    source: FeatureSource, scene: str, schema: Schema, before_s: float = math.inf
) -> Searches:
    """Returns recent searches, with their listed items and the logged sample of the others."""
    check_supplied("The model", schema.names, source.names(scene))
    rows, requests = source.recent_rows(scene, "rank > 0 OR detour_s NOT NULL", before_s)
    return Searches(rows.matrix(schema), requests)


def _derive_missing(matrix: Matrix) -> None:
    """Fills in what imported and earlier logs lack, or a blank would tell a row's age."""
    column = dict(zip(CONTEXT, matrix.T, strict=False))
    for name in WALKS:
        np.copyto(column[name], 0, where=np.isnan(column[name]))
    solo_s, time_overlap = column["solo_s"], column["time_overlap"]
    # A trip with no destination has no solo drive.
    is_derived = np.isnan(time_overlap) & (solo_s > 0)
    np.divide(solo_s, solo_s + column["detour_s"].clip(0), out=time_overlap, where=is_derived)


@dataclass(frozen=True)
class LoggedData:
    """Holds one scene's shown items, split by time."""

    split: Split
    """The split has only the features that vary in the training set."""
    schema: Schema
    """This has the split's features, and the codes of its categorical attributes."""
    test_rows: LoggedRows
    """These have all that was logged, since the rule or another model may read any of it."""
    test_channels: NDArray[np.object_]
    times_s: NDArray[np.float64]
    """Each row of the three sets, in order, has the time of its request."""
    notes: list[str]
    leaks: list[str]

    @property
    def test_times_s(self) -> NDArray[np.float64]:
        return self.times_s[-len(self.split.test) :]

    def rule_scores(self, rule: ScoringRule) -> Scores:
        # An imported log may lack what the rule reads.
        features = self.test_rows.features.copy()
        time_overlap = features[:, _TIME_OVERLAP]
        np.copyto(time_overlap, features[:, _OVERLAP], where=np.isnan(time_overlap))
        return rule.score(np.nan_to_num(features))

    def model_scores(self, ranker: LearnedRanker) -> Scores:
        check_supplied(ranker.model.name, ranker.model.features, self.test_rows.names)
        return ranker.model.score(self.test_rows.matrix(ranker.schema))

    def notes_with(self, rule: ScoringRule) -> list[str]:
        """Returns the notes, and one more for each input of the rule that the logs lack."""
        return self.notes + [
            f"The logs lack {name}, so the rule is weaker here than on a server."
            for name in rule.slopes
            if np.isnan(self.test_rows.features[:, CONTEXT.index(name)]).all()
        ]


def read_logged_data(
    source: FeatureSource, scene: str, choice: FeatureChoice = EVERY_FEATURE
) -> LoggedData:
    logs = source.logs
    # The ranker orders no sorted list, and people who sort choose by that one figure.
    is_sorted = logs.is_sorted
    rows = logs.columns(
        f"""SELECT dense_rank() OVER (ORDER BY time_s, request_id) AS request, user_id,
            time_s, position, channels, accepted,
            clicked::INT + accepted::INT + completed::INT AS grade, {source.selection(scene)}
        FROM outcomes WHERE scene = $scene AND shown AND due_s <= $end_s AND NOT ({is_sorted})
        ORDER BY request, position, rank""",
        scene=scene,
        end_s=logs.end_s,
    )
    requests = len(np.unique(rows["request"]))
    waiting = logs.one(
        "SELECT count() FROM requests WHERE scene = $scene AND due_s > $end_s",
        scene=scene,
        end_s=logs.end_s,
    )
    sorted_count = logs.one(
        f"SELECT count(DISTINCT request_id) FROM responses WHERE scene = $scene AND {is_sorted}",
        scene=scene,
    )
    sorted_note = f"{sorted_count:,} requests with a `sort_by` are left out."
    if requests < MIN_REQUESTS:
        hint = (
            f" {waiting:,} more are not yet due; if nothing more will be reported, pass --complete."
            if waiting
            else ""
        )
        if sorted_count:
            hint += f" {sorted_note}"
        if others := logs.one(
            "SELECT string_agg(DISTINCT scene, ', ') FROM outcomes WHERE shown AND scene != $scene",
            scene=scene,
        ):
            hint += f" With --scene, it also has {others}."
        message = (
            f"{logs.folder} has {requests} requests of the scene {scene} with something shown and "
            f"its outcome due; training needs {MIN_REQUESTS}."
        )
        raise InvalidInput("NO_ROWS", message + hint)

    logged = source.rows(scene, rows)
    # The requests are numbered from 1, in the order of their times.
    in_train = rows["request"] <= round(TRAIN_SHARE * requests)
    in_test = rows["request"] > round((TRAIN_SHARE + VALIDATION_SHARE) * requests)
    train_rows = logged[in_train]
    attributes, attribute_notes = fit_attributes(train_rows, choice)
    choice.check(logged.names, attributes.names)
    unfit = short_lived(attributes, train_rows, logged[~in_train & ~in_test])
    attribute_notes += [
        f"{name} is left out, since its categories hardly recur after the training set."
        for name in filter(choice.keeps, unfit)
    ]
    offered = tuple(
        name
        for name in (*logged.names, *attributes.names)
        if choice.keeps(name) and name not in unfit
    )
    matrix = logged.matrix(Schema(offered, attributes.codes))
    everything = Examples(
        features=matrix,
        names=offered,
        categorical=frozenset([*CALENDAR, *attributes.codes]) & {*offered},
        groups=rows["request"].astype(np.int64),
        grades=rows["grade"].astype(np.int64),
        labels=rows["accepted"],
        positions=rows["position"].astype(np.int64),
        # Many requests have no click, and an NDCG of 1 for each would flatter every ranker.
        counts_ungraded_groups=False,
    )
    train_features = everything.cut(TRAIN_SHARE)[0].features
    used = np.flatnonzero(np.fmax.reduce(train_features) > np.fmin.reduce(train_features))
    names = tuple(offered[column] for column in used)
    varying = replace(
        everything,
        features=matrix.take(used, axis=1),
        names=names,
        categorical=everything.categorical & {*names},
    )
    train, validation, test = varying.cut(TRAIN_SHARE, VALIDATION_SHARE)
    notes = [
        f"{len(everything):,} shown items in {requests:,} "
        f"{'simulated requests' if logs.simulated else 'requests'}, split by time; "
        f"{waiting:,} requests are not yet due.",
    ]
    if sorted_count:
        notes.append(sorted_note)
    if unused := [name for name in offered if name not in names]:
        notes.append(
            f"These features never vary in the training set, and are left out: {', '.join(unused)}."
        )
    codes = {name: attributes.codes[name] for name in names if name in attributes.codes}
    if own := [
        n + (" (categorical)" if n in codes else "") for n in names if n in attributes.names
    ]:
        notes.append(f"The model learns from the attributes {', '.join(own)}.")
    notes += attribute_notes
    if not logs.one("SELECT bool_or(was_reported_shown) FROM reactions"):
        notes.append("No shown event was recorded, so every listed item counts as shown.")
    return LoggedData(
        split=Split(train, validation, test),
        schema=Schema(names, codes),
        test_rows=logged[-len(test) :],
        test_channels=rows["channels"][-len(test) :],
        times_s=rows["time_s"],
        notes=notes,
        leaks=suspected_leaks(train),
    )
