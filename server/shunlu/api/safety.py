"""Trains the safety models, and runs them on tables. See docs/safety.md, watch.md and chat.md."""

import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, Unpack

from shunlu.api.destination import Destination
from shunlu.api.results import ModelLike, TableResult, TrainedModel, copying_reports, version_of
from shunlu.api.run import (
    Options,
    PathName,
    Run,
    TableLike,
    check_between,
    check_choice,
    check_map_page,
    names_of,
    path_of,
    source_of,
)
from shunlu.errors import InvalidInput, Unsupported
from shunlu.models.repository import Repository
from shunlu.safety.chat.extra import DEFAULT_ENCODER, missing_extra

if TYPE_CHECKING:
    from shunlu.models.distribution import Distribution
    from shunlu.roads.network import Roads
    from shunlu.safety.training.results import SafetyTrainResult
    from shunlu.safety.training.tables import SideFiles
    from shunlu.safety.watch.detector import AlertDetector
    from shunlu.safety.watch.trip import WatchedTrip
    from shunlu.tables import Column, ReadOptions, TableSource


def train_risk(
    bookings: TableLike,
    *,
    labels: "TableLike | None" = None,
    complete: bool = False,
    chat: "TableLike | None" = None,
    calls: "TableLike | None" = None,
    chat_model: ModelLike | None = None,
    features: Sequence[str] | None = None,
    categorical: Sequence[str] = (),
    self_training: bool = False,
    test_share: float = 0.25,
    out: PathName | None = None,
    models: PathName | None = None,
    promote: bool = False,
    **options: Unpack[Options],
) -> TrainedModel:
    """Learns the probabilities of a cancellation, complaint, incident, deal and detour.

    The outcomes are columns of `bookings`, or rows of `labels`. With `complete`, what has no label
    did not happen. `features` chooses among your own columns; the default is all but ids and times.
    The latest `test_share` of the bookings is the test set.
    """
    from shunlu.safety.training import risk
    from shunlu.safety.training.risk_data import read_risk_data

    run = Run(**options)
    to = Destination(run, out, models, promote)
    check_between(test_share, 0.01, 0.9, "--test-share")
    source, side = (
        source_of(bookings, "bookings"),
        _side(run, chat_model, to, labels=labels, chat=chat, calls=calls),
    )
    own, codes = None if features is None else names_of(features), names_of(categorical)
    with run.progress("Training"):
        data = read_risk_data(source, side, run.reading(""), test_share, own, codes, complete)
        result = risk.train_risk(data, self_training=self_training)
    return _finish(run, result, to)


def score_risk(
    bookings: TableLike,
    model: ModelLike,
    *,
    chat: "TableLike | None" = None,
    calls: "TableLike | None" = None,
    chat_model: ModelLike | None = None,
    out: PathName | None = None,
    skip_checks: bool = False,
    **options: Unpack[Options],
) -> TableResult:
    """Adds `<risk>_chance` to each booking, for each risk that the model has, and `error`.

    It stops if a column that the model learnt from is absent, mostly blank or far out of range,
    unless `skip_checks` is set.
    """
    from shunlu.safety.risk.model import RISK, RiskModel
    from shunlu.safety.training.scoring import score_bookings

    run = Run(**options)
    file, version = run.output(out), version_of(model, RISK)
    opened = RiskModel(version)
    reading = run.reading(opened.config.timezone, remembered=version.manifest.columns)
    source, side = source_of(bookings, "bookings"), _side(run, chat_model, chat=chat, calls=calls)
    notes, added = score_bookings(source, side, reading, opened, file, skip_checks=skip_checks)
    run.say_lines([*notes, f"Wrote {added} to {out}." if out else f"Added {added}."])
    return TableResult(run, file)


def train_responsibility(
    cases: TableLike,
    *,
    positions: "TableLike | None" = None,
    labels: "TableLike | None" = None,
    chat: "TableLike | None" = None,
    calls: "TableLike | None" = None,
    chat_model: ModelLike | None = None,
    self_training: bool = False,
    test_share: float = 0.25,
    config: PathName | None = None,
    out: PathName | None = None,
    models: PathName | None = None,
    promote: bool = False,
    **options: Unpack[Options],
) -> TrainedModel:
    """Learns who is responsible for a cancellation or a dispute.

    The verdicts are the column `responsible` of `cases`, or rows of `labels`. The latest
    `test_share` of the cases is the test set. `config` is a TOML file of settings.
    """
    from shunlu.config import load_settings
    from shunlu.safety.training import responsibility
    from shunlu.safety.training.dispute_data import read_dispute_data
    from shunlu.settings import Settings

    run = Run(**options)
    to = Destination(run, out, models, promote)
    check_between(test_share, 0.01, 0.9, "--test-share")
    settings = load_settings(Settings, path_of(config), {}).safety.disputes
    side = _side(run, chat_model, to, labels=labels, chat=chat, calls=calls, positions=positions)
    with run.progress("Training"):
        data = read_dispute_data(source_of(cases, "cases"), side, run.reading(""))
        result = responsibility.train_responsibility(
            data, settings, test_share, self_training=self_training
        )
    return _finish(run, result, to)


def train_deviation(
    points: TableLike,
    *,
    labels: TableLike,
    roads: PathName | None = None,
    stops: "TableLike | None" = None,
    chat: "TableLike | None" = None,
    calls: "TableLike | None" = None,
    chat_model: ModelLike | None = None,
    generation: Literal["trees", "network"] = "trees",
    self_training: bool = False,
    alert_rate: float | None = None,
    config: PathName | None = None,
    out: PathName | None = None,
    models: PathName | None = None,
    promote: bool = False,
    **options: Unpack[Options],
) -> TrainedModel:
    """Learns to detect route deviations from GPS `points`, and `labels` of their trips.

    `roads` is a folder from `shunlu roads build`; without it, roads are straight lines. The model
    alerts on `alert_rate` of the trips, or by default on as many as the rules do.
    """
    from shunlu.learning.deep import require_torch
    from shunlu.safety.training.deviation import trainer
    from shunlu.safety.training.deviation.examples import example_of, with_labels
    from shunlu.safety.training.labels import LABEL_COLUMNS, read_labels

    run = Run(**options)
    to = Destination(run, out, models, promote)
    check_choice(generation, ("trees", "network"), "--generation")
    check_between(alert_rate, 1e-6, 1, "--alert-rate")
    if generation == "network":
        require_torch("the sequence network")
    watch = _watch(run, roads, config, {}, labels=LABEL_COLUMNS)
    given, notes = read_labels(source_of(labels, "labels"), watch.reading)
    run.say_lines(notes)
    side = _side(run, chat_model, to, chat=chat, calls=calls)
    tables = source_of(points, "points"), source_of(stops, "stops"), side
    trips, examples = _trips(run, watch, *tables), []
    if unknown := {label.trip_id for label in given} - {trip.id for trip in trips}:
        run.say(f"Labelled, but with no points: {len(unknown):,} trips, such as {min(unknown)!r}.")
    with run.progress("Watching trips", len(trips)) as advance:
        for trip in trips:
            examples.append(example_of(trip, watch.detector, watch.roads))
            advance()
    result = trainer.train_deviation(
        with_labels(examples, given), generation, self_training=self_training, alert_rate=alert_rate
    )
    return _finish(run, result, to)


def train_chat(
    messages: "TableLike | None" = None,
    *,
    encoder: PathName = DEFAULT_ENCODER,
    out: PathName | None = None,
    models: PathName | None = None,
    promote: bool = False,
    **options: Unpack[Options],
) -> TrainedModel:
    """Learns to find distress, paying outside the app, asking to cancel and fetching others.

    It learns from the shipped examples, and from any `messages`, with their `text` and `cues`.
    `encoder` is a pretrained sentence encoder: its name on the Hugging Face Hub, or its folder.
    """
    from shunlu.safety.training.chat import trainer
    from shunlu.safety.training.chat.messages import read_messages, shipped_examples
    from shunlu.safety.training.chat.pretrained import read_pretrained

    run = Run(**options)
    to = Destination(run, out, models, promote)
    if advice := missing_extra():
        raise Unsupported("NEEDS_CHAT_EXTRA", advice)
    source = source_of(messages, "messages")
    own, notes = read_messages(source, run.reading()) if source else ([], [])
    run.say_lines(notes)
    result = trainer.train_chat(read_pretrained(encoder), shipped_examples(), own, run.progress)
    return _finish(run, result, to)


def scan_trips(
    points: TableLike,
    model: ModelLike | None = None,
    *,
    roads: PathName | None = None,
    stops: "TableLike | None" = None,
    chat: "TableLike | None" = None,
    calls: "TableLike | None" = None,
    chat_model: ModelLike | None = None,
    config: PathName | None = None,
    out: PathName | None = None,
    map: PathName | None = None,
    skip_checks: bool = False,
    **options: Unpack[Options],
) -> TableResult:
    """Watches the trips in a table of GPS points. The table is their alerts, and the report a map.

    Without a deviation `model`, the rules alert. `map` names the page, which by default lies beside
    `out`. It stops if the model was trained with chat or calls that are not given, unless
    `skip_checks` is set.
    """
    from shunlu.safety.watch.detector import MODEL_FAILED
    from shunlu.safety.watch.deviation import DEVIATION, DeviationModel
    from shunlu.safety.watch.files import alert_counts, write_alerts
    from shunlu.safety.watch.map_page import write_map
    from shunlu.zones import time_zone

    run = Run(**options)
    source, planned = source_of(points, "points"), source_of(stops, "stops")
    side, file = _side(run, chat_model, chat=chat, calls=calls), run.output(out)
    page = _map_page(file, path_of(map), [source, planned, side.chat, side.calls])
    version = None if model is None else version_of(model, DEVIATION)
    learned = DeviationModel(version) if version else None
    watch = _watch(run, roads, config, version.manifest.columns if version else {})
    trained = version.manifest.inputs if version else {}
    trips, failures = _trips(run, watch, source, planned, side, trained, skip_checks), 0
    with run.progress("Watching trips", len(trips)) as advance:
        for trip in trips:
            detection = watch.detector.detect(trip, watch.roads, learned, may_wait=False)
            failures += MODEL_FAILED in detection.fallbacks
            advance()
    write_alerts(file, [alert for trip in trips for alert in trip.alerts], watch.reading.datum)
    zone = time_zone(watch.reading.timezone, "--timezone")
    count = write_map(page, source.name, trips, watch.roads, zone)

    run.say_table(alert_counts(trips))
    if not watch.roads:
        run.say("With no --roads, straight lines stood in for roads.")
    if failures:
        run.say(f"The model failed on {failures:,} trips, for which the rules stood in.")
    drawn = f"{count:,} flagged {'trip' if count == 1 else 'trips'}"
    drawn += f" in {page}" if out or map else ""
    run.say(f"Wrote {out}, and drew {drawn}." if out else f"Drew {drawn}.")
    return TableResult(run, file, copying_reports(page))


def merge_labels(
    tickets: "TableLike | None" = None,
    *,
    state: PathName | None = None,
    store: str | None = None,
    out: PathName | None = None,
    **options: Unpack[Options],
) -> TableResult:
    """Merges tickets, reviews and riders' answers into weighted labels for training.

    A server's labels come from its `state` folder, or from the URL of its replicas' `store`.
    """
    from shunlu.safety.labels import Invitation, stored_labels
    from shunlu.safety.training import labels
    from shunlu.store.redis import RedisStore
    from shunlu.store.snapshot import snapshot

    run, source = Run(**options), source_of(tickets, "tickets")
    if not (state or store or source):
        message = "Give --state DIR or --store URL, --tickets FILE, or both."
        raise InvalidInput("BAD_SETTING", message)
    file = run.output(out)
    renames = {f"labels.{ours.removeprefix('labels.')}": n for ours, n in run.columns.items()}
    reading = replace(run.reading(), renames=renames)
    reading.check_renames(labels=labels.LABEL_COLUMNS)
    found, notes = labels.read_labels(source, reading) if source else ([], [])
    invitations: list[Invitation] = []
    # It only reads, so the store's durability settings do not matter.
    if state or store:
        with (
            snapshot(path_of(state)) if state else closing(RedisStore(store or "", is_trusted=True))
        ) as opened:
            stored, invitations = stored_labels(opened, time.time())
        found += stored
        notes += labels.reply_rates(found, invitations)
    merged = labels.weighted(found, invitations)
    labels.write_labels(file, merged)
    counts = Counter(label.source for label in merged)
    sources = "".join(f"; {count:,} from {kind}s" for kind, count in counts.most_common())
    done = f"Wrote {len(merged):,} labels to {out}" if out else f"Merged {len(merged):,} labels"
    run.say_lines([*notes, f"{done}{sources}."])
    return TableResult(run, file)


def _side(
    run: Run,
    chat_model: ModelLike | None,
    to: Destination | None = None,
    **tables: "TableLike | None",
) -> "SideFiles":
    from shunlu.safety.chat.model import CHAT, ChatModel
    from shunlu.safety.training.tables import SideFiles

    given = {name: source_of(table, name) for name, table in tables.items()}
    version = None if chat_model is None else version_of(chat_model, CHAT)
    if not (given["chat"] or given["calls"]):
        version = None
    elif not version and to and to.models:
        # A model learns from the cues that its server will give it.
        repository = Repository(to.models)
        for number in repository.state(CHAT).promoted[-1:]:
            version = repository.load(CHAT, number)
    if version:
        run.say(f"Text is read by {version}.")
    return SideFiles(**given, chat_model=ChatModel(version) if version else None)


def _finish(run: Run, result: "SafetyTrainResult", to: Destination) -> TrainedModel:
    from shunlu.learning.importance import importance_line

    result = result.completed(run.columns)
    run.say_lines(result.notes)
    run.say_table(result.table)
    if result.importance:
        run.say(importance_line(result.importance))
    run.say_lines([*result.objections, result.verdict])
    artifact, write_reports = result.artifact, result.write_reports
    to.save(artifact, write_reports, holdouts=result.holdouts, objections=result.objections)
    return TrainedModel(run, artifact, write_reports)


class _Watch(NamedTuple):
    """What replays a table of GPS points as the server would watch them."""

    detector: "AlertDetector"
    roads: "Roads | None"
    reading: "ReadOptions"


def _watch(
    run: Run,
    roads: PathName | None,
    config: PathName | None,
    remembered: Mapping[str, str],
    **other_tables: Sequence["Column"],
) -> _Watch:
    from shunlu.config import load_settings
    from shunlu.roads.network import Roads
    from shunlu.safety.training.conversations import CALL_COLUMNS, CHAT_COLUMNS
    from shunlu.safety.watch.detector import AlertDetector
    from shunlu.safety.watch.files import POINT_COLUMNS, STOP_COLUMNS
    from shunlu.settings import Settings

    settings = load_settings(Settings, path_of(config), {"datum": run.datum})
    network = Roads.load(path_of(roads)) if roads else None
    reading = run.reading(network.zone.key if network else "UTC", settings.datum, remembered)
    tables = {"points": POINT_COLUMNS, "stops": STOP_COLUMNS, **other_tables}
    reading.check_renames(**tables, chat=CHAT_COLUMNS, calls=CALL_COLUMNS)
    return _Watch(AlertDetector(settings.safety.watch), network, reading)


def _trips(
    run: Run,
    watch: _Watch,
    points: "TableSource",
    stops: "TableSource | None",
    side: "SideFiles",
    trained: Mapping[str, "Distribution"] = {},
    skip_checks: bool = False,
) -> list["WatchedTrip"]:
    from shunlu.models.input_checks import check_inputs
    from shunlu.safety.training.conversations import Conversations
    from shunlu.safety.watch.files import check_on_map, read_trips
    from shunlu.tables.columns import listed

    trips, notes = read_trips(points, stops, watch.reading)
    run.say_lines(notes)
    run.say_lines(check_on_map(trips, watch.roads) if watch.roads else [])
    conversations = Conversations(side, watch.reading)
    conversations.check_shares_ids([trip.id for trip in trips])
    run.say_lines(conversations.notes)
    if unwatched := conversations.in_distress() - {trip.id for trip in trips}:
        named = listed(sorted(unwatched))
        run.say(f"Someone asked for help in trips that have no points, and so no alert: {named}.")
    run.say_lines(check_inputs(conversations.differences(trained), points, skip_checks=skip_checks))
    for trip in trips:
        trip.add_conversation(conversations.of(trip.id, math.inf))
    return trips


def _map_page(out: Path, page: Path | None, inputs: Sequence["TableSource | None"]) -> Path:
    """Checks the scan's outputs, and returns the path of its map."""
    check_map_page(page)
    if out.resolve() in {path.resolve() for path in inputs if isinstance(path, Path)}:
        raise InvalidInput("BAD_OUTPUT", "must not be one of the input files.", "--out")
    unzipped = out.with_suffix("") if out.suffix.lower() == ".gz" else out
    return page or unzipped.with_suffix(".html")
