"""Builds a ranker's training data from the logs, with a point-in-time join of the profiles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.events.logs import LogReader
from shunlu.features.profiles import Profiles
from shunlu.learning.examples import Examples, Split
from shunlu.learning.split import TRAIN_SHARE, VALIDATION_SHARE
from shunlu.matching.ranking.features import CALENDAR, CONTEXT, HABITS, WALKS, Matrix, feature_names
from shunlu.matching.ranking.learned import (
    HABITS_NAME,
    PROFILES_NAME,
    check_supplied,
    promoted_profiles,
)
from shunlu.matching.ranking.rules import Scores, ScoringRule
from shunlu.matching.training.habits import habits_by_day
from shunlu.matching.training.leaks import suspected_leaks
from shunlu.models.repository import Repository
from shunlu.models.runtime import Model

MIN_REQUESTS = 50

_OVERLAP, _TIME_OVERLAP = map(CONTEXT.index, ("overlap", "time_overlap"))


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

    @property
    def names(self) -> tuple[str, ...]:
        return feature_names([name for each in self.profiles for name in each.names])

    @property
    def selection(self) -> str:
        """Returns the SQL that selects the logged features, as f0, f1 and so on."""
        logged = {*self.logs.response_columns} - {*HABITS}
        cells = (
            '"' + name.replace('"', '""') + '"' if name in logged else "NULL" for name in self.names
        )
        return ", ".join(f"{cell}::FLOAT AS f{i}" for i, cell in enumerate(cells))

    def matrix(self, rows: dict[str, NDArray[Any]]) -> Matrix:
        """Joins the profiles to rows of `selection`, `request`, `user_id`, `topic` and `time_s`."""
        matrix = np.column_stack([rows[f"f{i}"] for i in range(len(self.names))])
        _derive_missing(matrix)
        _, firsts, request = np.unique(rows["request"], return_index=True, return_inverse=True)
        requesters = [rows[name][firsts].tolist() for name in ("user_id", "topic", "time_s")]
        for profiles in self.profiles:
            is_habits = profiles.names[0] in HABITS
            known = [
                profiles.at(id if topic == "order" or not is_habits else "", time_s)
                for id, topic, time_s in zip(*requesters, strict=True)
            ]
            columns = [self.names.index(name) for name in profiles.names]
            joined = np.array(known, np.float32).reshape(-1, len(columns))[request]
            matrix[:, columns] = np.where(np.isnan(joined), matrix[:, columns], joined)
        return matrix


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
    names: tuple[str, ...]
    test_features: Matrix
    """This has a column for each of `names`, since the rule or another model may read any."""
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
        features = self.test_features.copy()
        time_overlap = features[:, _TIME_OVERLAP]
        np.copyto(time_overlap, features[:, _OVERLAP], where=np.isnan(time_overlap))
        return rule.score(np.nan_to_num(features))

    def model_scores(self, model: Model) -> Scores:
        check_supplied(model.name, model.features, self.names)
        columns = [self.names.index(name) for name in model.features]
        return model.score(self.test_features.take(columns, axis=1))

    def notes_with(self, rule: ScoringRule) -> list[str]:
        """Returns the notes, and one more for each input of the rule that the logs lack."""
        return self.notes + [
            f"The logs lack {name}, so the rule is weaker here than on a server."
            for name in rule.slopes
            if np.isnan(self.test_features[:, CONTEXT.index(name)]).all()
        ]


def read_logged_data(source: FeatureSource, scene: str) -> LoggedData:
    logs = source.logs
    # The ranker orders no sorted list, and people who sort choose by that one figure.
    is_sorted = "coalesce(sort_by, '') != ''" if "sort_by" in logs.response_columns else "false"
    rows = logs.columns(
        f"""SELECT dense_rank() OVER (ORDER BY time_s, request_id) AS request, user_id, topic,
            time_s, position, channels, accepted,
            clicked::INT + accepted::INT + completed::INT AS grade, {source.selection}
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

    matrix = source.matrix(rows)
    everything = Examples(
        features=matrix,
        names=source.names,
        categorical=frozenset(CALENDAR),
        groups=rows["request"].astype(np.int64),
        grades=rows["grade"].astype(np.int64),
        labels=rows["accepted"],
        positions=rows["position"].astype(np.int64),
        # Many requests have no click, and an NDCG of 1 for each would flatter every ranker.
        counts_ungraded_groups=False,
    )
    train_features = everything.cut(TRAIN_SHARE)[0].features
    used = np.flatnonzero(np.fmax.reduce(train_features) > np.fmin.reduce(train_features))
    names = tuple(source.names[column] for column in used)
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
    if unused := [name for name in source.names if name not in names]:
        notes.append(
            f"These features never vary in the training set, and are left out: {', '.join(unused)}."
        )
    if not logs.one("SELECT bool_or(was_reported_shown) FROM reactions"):
        notes.append("No shown event was recorded, so every listed item counts as shown.")
    return LoggedData(
        split=Split(train, validation, test),
        names=source.names,
        test_features=matrix[-len(test) :],
        test_channels=rows["channels"][-len(test) :],
        times_s=rows["time_s"],
        notes=notes,
        leaks=suspected_leaks(train),
    )
