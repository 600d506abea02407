"""The timed calls that operators make: status, maps, traffic, models and experiments."""

from collections.abc import Iterator

from benchmarks.interfaces.calls_timer import Timer
from shunlu.v1 import admin_pb2, experiments_pb2, models_pb2, roads_pb2

CALLS = 20
RANKER = "one_off"


def time_status(timer: Timer, book: str) -> None:
    timer.time(book, [admin_pb2.GetStatusRequest()] * CALLS)
    timer.time(book, [admin_pb2.ReloadRoadsRequest()], lambda reply: reply.book.roads)


def time_traffic(timer: Timer, ways: list[roads_pb2.WaySpeed]) -> None:
    for input, some in (("1 way", ways[:1]), (f"{len(ways):,} ways", ways)):
        requests = (
            roads_pb2.UpdateTrafficRequest(
                ways=[{"way_id": way.way_id, "speed_kmh": way.speed_kmh + n} for way in some]
            )
            for n in range(3)
        )
        timer.time(input, requests, lambda reply: reply.applied_count)


def time_models(timer: Timer) -> None:
    """The ranker has two versions, and every call changes the role of the second."""
    promote = models_pb2.PromoteModelRequest(name=RANKER, version=2)
    roll_back = models_pb2.RollBackModelRequest(name=RANKER)
    shadow = models_pb2.ShadowModelRequest(name=RANKER, version=2)
    end_shadow = models_pb2.ShadowModelRequest(name=RANKER, stop=True)

    def each_undone(request: object, undo: object) -> Iterator[object]:
        for _ in range(CALLS):
            yield request
            timer.call(undo)

    timer.time("every kind of model", [models_pb2.ListModelsRequest()] * CALLS)
    timer.time("a ranker", each_undone(shadow, end_shadow))
    timer.time("a ranker", each_undone(promote, roll_back))
    timer.call(promote)
    timer.time("a ranker", each_undone(roll_back, promote))


def time_experiments(timer: Timer) -> None:
    for count in (2, 16):
        input, names = f"{count} arms", [f"arms-{count}-{n}" for n in range(CALLS)]
        arms = [{"name": f"arm-{n}"} for n in range(count)]
        new = ({"name": name, "layer": name, "arms": arms} for name in names)
        timer.time(input, (experiments_pb2.StartExperimentRequest(experiment=each) for each in new))
        timer.time(input, (experiments_pb2.RampExperimentRequest(name=n, share=0.5) for n in names))
        timer.time(input, (experiments_pb2.StopExperimentRequest(name=n) for n in names))
        listing = experiments_pb2.ListExperimentsRequest()
        timer.time(f"{len(timer.call(listing).experiments)} experiments", [listing] * CALLS)
