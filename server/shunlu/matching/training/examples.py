"""From the logs to what a ranker learns from. A row has only what was known when it was served."""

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
from shunlu.matching.ranking.features import CALENDAR, CONTEXT, HABITS, REAL_TIME, Matrix
from shunlu.matching.ranking.learned import HABITS_NAME, PROFILES_NAME, promoted_profiles
from shunlu.matching.ranking.rules import Scores, ScoringRule
from shunlu.matching.training.habits import habits_by_day
from shunlu.models.repository import Repository

MIN_REQUESTS = 50

Rows = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class FeatureSource:
    """The features that a server with this repository has, as they were at the time of each row."""

    logs: LogReader
    profiles: Sequence[Profiles]

    @classmethod
    def of(cls, logs: LogReader, repository: Repository | None) -> "FeatureSource":
        has_habits = repository is None or promoted_profiles(repository, HABITS_NAME)
        habits = habits_by_day(logs) if has_habits else None
        own = promoted_profiles(repository, PROFILES_NAME) if repository else None
        return cls(logs, [each for each in (habits, own) if each])

    @property
    def names(self) -> list[str]:
        return [*CONTEXT, *REAL_TIME, *CALENDAR, *(n for each in self.profiles for n in each.names)]

    @property
    def selection(self) -> str:
        """SQL for the logged values, as f0, f1 and so on."""
        logged = {*self.logs.response_columns} - {*HABITS}
        cells = (
            '"' + name.replace('"', '""') + '"' if name in logged else "NULL" for name in self.names
        )
        return ", ".join(f"{cell}::FLOAT AS f{i}" for i, cell in enumerate(cells))

    def matrix(self, rows: Rows) -> Matrix:
        """The rows have `selection`, and `request`, `user_id`, `topic` and `time_s`."""
        matrix = np.column_stack([rows[f"f{i}"] for i in range(len(self.names))])
        _, firsts, request = np.unique(rows["request"], return_index=True, return_inverse=True)
        askers = list(
            zip(
                *(rows[name][firsts].tolist() for name in ("user_id", "topic", "time_s")),
                strict=True,
            )
        )
        for profiles in self.profiles:
            is_habits = profiles.names[0] in HABITS
            known = [
                profiles.at(id if topic == "order" or not is_habits else "", time_s)
                for id, topic, time_s in askers
            ]
            columns = [self.names.index(name) for name in profiles.names]
            joined = np.array(known, np.float32).reshape(-1, len(columns))[request]
            matrix[:, columns] = np.where(np.isnan(joined), matrix[:, columns], joined)
        return matrix


@dataclass(frozen=True)
class Sample:
    split: Split
    context: Matrix
    """Of the testing rows, for a rule to score."""
    channels: NDArray[np.object_]
    """Of the testing rows."""
    testing_from_s: float
    notes: list[str]

    def scores_of(self, rule: ScoringRule) -> Scores:
        # An imported log may lack what the rule reads.
        return rule.score(np.nan_to_num(self.context))

    def doubts_about(self, rule: ScoringRule) -> list[str]:
        return [
            f"The logs lack {name}, so the rule is weaker here than on a server."
            for name in rule.slopes
            if np.isnan(self.context[:, CONTEXT.index(name)]).all()
        ]


def read_sample(source: FeatureSource, scene: str) -> Sample:
    logs = source.logs
    rows = logs.columns(
        f"""SELECT dense_rank() OVER (ORDER BY time_s, request_id) AS request, user_id, topic,
            time_s, position, channels, accepted,
            clicked::INT + accepted::INT + completed::INT AS grade, {source.selection}
        FROM outcomes WHERE scene = $scene AND shown AND due_s <= $end_s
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
    if requests < MIN_REQUESTS:
        hint = (
            f" {waiting:,} more are not yet due; if nothing more will be reported, pass --complete."
            if waiting
            else ""
        )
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
        matrix,
        tuple(source.names),
        frozenset(CALENDAR),
        rows["request"].astype(np.int64),
        rows["grade"].astype(np.int64),
        rows["accepted"],
        rows["position"].astype(np.int64),
        # Many requests have no click, and a 1 for each would flatter every ranker.
        counts_ungraded_groups=False,
    )
    parts = everything.cut(TRAIN_SHARE, VALIDATION_SHARE)
    # A feature that never varied while the model learnt can teach it nothing.
    used = np.flatnonzero(np.fmax.reduce(parts[0].features) > np.fmin.reduce(parts[0].features))
    names = tuple(source.names[column] for column in used)
    split = Split(
        *(
            replace(
                p,
                features=p.features.take(used, axis=1),
                names=names,
                categorical=p.categorical & {*names},
            )
            for p in parts
        )
    )
    testing = slice(len(everything) - len(split.test), None)
    notes = [
        f"{len(everything):,} shown items in {requests:,} "
        f"{'simulated ' * logs.simulated}requests, split by time; "
        f"{waiting:,} requests are not yet due.",
    ]
    if unused := [name for name in source.names if name not in names]:
        notes.append(
            f"These features never vary in the fitting part, and are left out: {', '.join(unused)}."
        )
    if not logs.one("SELECT bool_or(was_reported_shown) FROM reactions"):
        notes.append("No shown event was recorded, so all that was listed counts as shown.")
    return Sample(
        split,
        matrix[testing, : len(CONTEXT)],
        rows["channels"][testing],
        rows["time_s"][testing][0],
        notes,
    )
