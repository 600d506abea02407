"""A ranker for each of several scenes, each a task of its own."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shunlu.errors import InvalidInput, attempt
from shunlu.events.logs import LogReader
from shunlu.matching.ranking.rules import ScoringRule
from shunlu.matching.training.examples import FeatureSource, read_sample
from shunlu.matching.training.pipeline import RankerTrainResult, train
from shunlu.tasks import Tasks


class Job(NamedTuple):
    scene: str
    ranker: str
    rule: ScoringRule
    seed: int


class Outcome(NamedTuple):
    trained: RankerTrainResult
    notes: list[str]


def shown_scenes(logs: LogReader) -> list[str]:
    shown = logs.columns("SELECT DISTINCT scene FROM outcomes WHERE shown ORDER BY scene")
    return list(shown["scene"])


def train_scenes(
    source: FeatureSource, jobs: Sequence[Job], tasks: Tasks
) -> Iterator[Outcome | InvalidInput]:
    """In the jobs' order. A scene that cannot be trained does not stop the others."""
    return tasks(_train_scene, source)(jobs)


def _train_scene(source: FeatureSource, job: Job) -> Outcome | InvalidInput:
    def outcome() -> Outcome:
        sample = read_sample(source, job.scene)
        trained = train(source, sample, job.scene, job.ranker, job.rule, job.seed)
        return Outcome(trained, [*sample.notes, *sample.doubts_about(job.rule)])

    return attempt(outcome)
