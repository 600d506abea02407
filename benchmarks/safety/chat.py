"""The chat classifier against the word lists, and what reading chat costs a server.

It trains on the shipped examples, less the duplicates of the messages that it is measured on. All
messages are model-labelled. With the folder of real data, it also times calls.
"""

import argparse
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count, cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import FORMAT, Served, against_empty, served, timed_ms
from benchmarks.workload import Workload
from shunlu.model_kinds import model_registry
from shunlu.models.repository import Artifact, Version
from shunlu.safety.chat.extra import DEFAULT_ENCODER
from shunlu.safety.chat.model import CHAT, CUES, ChatModel
from shunlu.safety.training.chat.evaluation import HEADER, Readings
from shunlu.safety.training.chat.messages import LabelledMessage, read_messages, shipped_examples
from shunlu.safety.training.chat.pretrained import read_pretrained
from shunlu.safety.training.chat.trainer import train_chat
from shunlu.tables import ReadOptions
from shunlu.terminal import print_table
from shunlu.v1 import matching_pb2, safety_watch_pb2
from shunlu.v1.safety_pb2_grpc import SafetyServiceStub

ORDERS, SEARCHES, MESSAGES_PER_S = 100_000, 5000, 20
PLACE = {"lat": 40.75, "lng": -73.98}


def trained_without(messages: Sequence[LabelledMessage], encoder: str) -> Artifact:
    examples, keys = shipped_examples(), {message.key for message in messages}
    kept = [example for example in examples if example.key not in keys]
    print(
        f"Dropped {len(examples) - len(kept)} of {len(examples):,} examples, which equal one of "
        f"the {len(messages)} messages but for case, spaces and punctuation."
    )
    training_ms, result = timed_ms(train_chat, read_pretrained(encoder), kept)
    print(f"Training took {training_ms / 1000:.0f} s.")
    return result.artifact


def print_accuracy(messages: Sequence[LabelledMessage], model: ChatModel) -> None:
    groups = {"both": messages} | {
        language: [message for message in messages if message.language == language]
        for language in sorted({message.language for message in messages})
    }
    readings = {
        (language, name): Readings(group, reader)
        for language, group in groups.items()
        for name, reader in (("model", model), ("word lists", None))
    }
    rows = [
        [name, *key, *each.rates(cue).cells()]
        for name, cue in CUES.items()
        for key, each in readings.items()
    ]
    print_table([["cue", "language", "reader", *HEADER], *rows])


class Chatter:
    """Reports one message a call. Each is made new, so that the server's cache never has it."""

    def __init__(self, server: Served, messages: Sequence[LabelledMessage]) -> None:
        self._stub = SafetyServiceStub(server.channel)
        self._texts = zip(count(), cycle(message.text for message in messages))

    def send(self) -> tuple[float, bool]:
        """Returns the milliseconds, and whether the word lists answered."""
        number, text = next(self._texts)
        trip_id = f"chat-{number // 10}"
        if number % 10 == 0:
            start = safety_watch_pb2.StartWatchRequest(trip_id=trip_id, stops=[{"place": PLACE}])
            self._stub.StartWatch(start)
        request = safety_watch_pb2.ReportPointsRequest(trip_id=trip_id)
        sent = request.conversation.chat.messages.add(sender="PARTY_RIDER", text=f"{text} {number}")
        sent.time.GetCurrentTime()
        call_ms, reply = timed_ms(self._stub.ReportPoints, request)
        assert not reply.rejected
        return call_ms, bool(reply.fallbacks)

    @contextmanager
    def flowing(self) -> Iterator[None]:
        sent: list[tuple[float, bool]] = []
        stop, start_s = threading.Event(), time.perf_counter()

        def flow() -> None:
            while not stop.wait(start_s + len(sent) / MESSAGES_PER_S - time.perf_counter()):
                sent.append(self.send())

        thread = threading.Thread(target=flow)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
        print_messages("  the messages meanwhile", sent)


def print_messages(title: str, sent: Sequence[tuple[float, bool]]) -> None:
    times_ms, fallbacks = zip(*sent, strict=True)
    median, tail = np.percentile(times_ms, [50, 99])
    print(
        f"{title}: p50 {median:.1f} ms, p99 {tail:.1f} ms, of {len(sent):,}; "
        f"{sum(fallbacks)} fell back to the word lists"
    )


def print_latency(data: Path, artifact: Artifact, messages: Sequence[LabelledMessage]) -> None:
    workload = Workload(data)
    trips = map(FORMAT.trip, workload.trips(SEARCHES))
    searches = [matching_pb2.MatchOrdersRequest(trip=trip) for trip in trips]
    with TemporaryDirectory() as models:
        registry = model_registry(Path(models))
        registry.promote(CHAT, registry.repository.add(CHAT, artifact))
        with served("--roads", workload.folder, "--models", models) as server:
            chatter = Chatter(server, messages)
            print_messages("ReportPoints with a new message", [chatter.send() for _ in messages])
            server.push_orders(workload.orders(ORDERS))
            for search in searches[: SEARCHES // 5]:
                server.stub.MatchOrders(search)
            for _ in range(2):  # In turns, so that a drift of the machine shows.
                against_empty("MatchOrders with no chat", server.stub.MatchOrders, searches)
                with chatter.flowing():
                    title = f"MatchOrders beside {MESSAGES_PER_S} new messages a second"
                    against_empty(title, server.stub.MatchOrders, searches)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="see docs/performance.md")
    parser.add_argument("--validation", action="store_true", help="in place of the test set")
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    flags = parser.parse_args()
    file = Path(__file__).with_name("chat_validation.csv" if flags.validation else "chat_test.csv")
    labelled, notes = read_messages(file, ReadOptions("UTC"))
    print(f"Measured on {file.name}.", *notes)
    trained = trained_without(labelled, flags.encoder)
    print_accuracy(labelled, ChatModel(Version(CHAT, 0, *trained)))
    if flags.data:
        print_latency(flags.data, trained, labelled)
