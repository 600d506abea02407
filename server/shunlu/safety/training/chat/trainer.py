"""Trains the chat classifier, and tests it against the word lists."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

from shunlu.errors import InvalidInput
from shunlu.learning.bootstrap import Statistic, bootstrap, difference
from shunlu.learning.graph import GraphBuilder, rows_of
from shunlu.learning.promotion import MIN_UNITS, Holdout
from shunlu.learning.report import Report, interval_plot
from shunlu.models.repository import Artifact, Manifest, Version
from shunlu.models.runtime import Session
from shunlu.safety.chat import model as served
from shunlu.safety.chat.model import CHAT, CUES, ChatConfig, ChatModel
from shunlu.safety.chat.tokens import INPUT, TokenEmbedder
from shunlu.safety.cues import Cue
from shunlu.safety.training.chat.evaluation import HEADER, Rates, Readings
from shunlu.safety.training.chat.head import Head, KernelRidge, Labels
from shunlu.safety.training.chat.messages import LabelledMessage, distinct, run_on_examples
from shunlu.safety.training.chat.pretrained import Pretrained
from shunlu.safety.training.chat.transformer import Transformer, embedder_arrays
from shunlu.safety.training.export import with_manifest
from shunlu.safety.training.results import (
    BEATS,
    LOSES,
    UNTESTED,
    SafetyTrainResult,
    relation_to_rules,
)

MAX_OWN_MESSAGES = 10_000
# The last layer is trained for similarity of topic. Earlier ones keep who asks whom, and negation.
_POOLED_LAYERS = 4
_WORD_LISTS = "the word lists"
_EXAMPLES, _OWN = "examples", "yours"

Messages = Sequence[LabelledMessage]
Progress = Callable[[str, int | None], AbstractContextManager[Callable[[], None]]]


def train_chat(
    encoder: Pretrained,
    examples: Messages,
    own: Messages = (),
    progress: Progress = lambda *_: nullcontext(lambda: None),
) -> SafetyTrainResult:
    """Learns from the examples and the user's `own` messages together."""
    own, own_cues, notes = _usable(own)
    examples, own_keys = distinct(examples), {message.key for message in own}
    run_ons = run_on_examples([example for example in examples if example.key not in own_keys])
    messages, shipped = [*run_ons, *examples, *own], len(run_ons) + len(examples)
    is_original = np.arange(len(messages)) >= len(run_ons)
    labels = _labels(messages, shipped, own_cues, own_keys)
    network = _Network(encoder)
    with progress("Encoding messages", len(messages)) as advance:
        embeddings = network.embed(messages, advance)
    with progress("Training", None):
        ridge = KernelRidge(embeddings[:shipped], embeddings)
        is_test = is_original & np.array([message.is_test for message in messages])
        heads = {
            served.HOLDOUT_MARGINS: ridge.fit(labels, ~is_test, is_original),
            served.MARGINS: ridge.fit(labels, np.ones_like(is_test), is_original),
        }
        artifact = network.export(ridge, heads)
        tests = [
            _TestSet(source, [message for message in each if message.is_test], cues)
            for source, each, cues in ((_OWN, own, own_cues), (_EXAMPLES, examples, ~Cue(0)))
        ]
        counts = {"own_messages": len(own), "examples": len(examples)}
        data = {name: count for name, count in counts.items() if count}
        notes.append(
            f"Trained over {encoder.name}, on {len(examples):,} model-labelled examples"
            + (f" and {len(own):,} distinct messages of yours." if own else ".")
        )
        return _tested(with_manifest(artifact, data=data), tests, notes)


def _usable(given: Messages) -> tuple[Messages, Cue, list[str]]:
    """Returns the messages to learn from, and the cues that they are labelled for."""
    own, notes = distinct(given), []
    if len(own) > MAX_OWN_MESSAGES:
        notes.append(f"Kept {MAX_OWN_MESSAGES:,} of {len(own):,} distinct messages, at random.")
        shuffled = [own[at] for at in np.random.default_rng(0).permutation(len(own))]
        marked = [message for message in shuffled if message.cues | message.near]
        ordinary = [message for message in shuffled if not message.cues | message.near]
        # The rare messages that name a cue may take half of the places.
        half = MAX_OWN_MESSAGES // 2
        own = [*marked[:half], *ordinary, *marked[half:]][:MAX_OWN_MESSAGES]
    named = {name: cue for name, cue in CUES.items() if any(cue in x.cues | x.near for x in own)}
    if own and not named:
        message = f"no message has any of {', '.join(CUES)} in its column cues or near."
        raise InvalidInput("TOO_FEW_LABELS", message)
    if own and (absent := [name for name in CUES if name not in named]):
        notes.append(f"Your table never names {', '.join(absent)}, which the examples alone teach.")
    return own, Cue(sum(named.values())), notes


def _labels(messages: Messages, shipped: int, own_cues: Cue, own_keys: set[str]) -> Labels:
    """A cue that the user's table never names is unlabelled there. Its labels override ours."""
    known = [~own_cues if x.key in own_keys else ~Cue(0) for x in messages[:shipped]]
    known += [own_cues] * (len(messages) - shipped)
    bits = np.array([[x.cues for x in messages], [x.near for x in messages], known], np.int64)
    return Labels(*(bits[:, :, None] & np.array([*CUES.values()]) > 0))


class _Network:
    """Builds the graph: first the encoder, which embeds the messages, and then the heads."""

    def __init__(self, encoder: Pretrained) -> None:
        self._graph = graph = GraphBuilder()
        layers = Transformer(graph, encoder).hidden_states()
        pooled = layers[:: -max(len(layers) // _POOLED_LAYERS, 1)][:_POOLED_LAYERS]
        tokens = graph.add("Concat", *pooled, axis=1)
        self._embedding = graph.add("ReduceMean", tokens, graph.constant([0], np.int64), keepdims=0)
        self._inputs = [rows_of(INPUT, TensorProto.FLOAT, encoder.architecture.hidden_size)]
        self._arrays = embedder_arrays(encoder)
        self._config = ChatConfig(
            served.LAYOUT_VERSION, encoder.name, encoder.architecture.max_tokens
        )

    def embed(self, messages: Messages, advance: Callable[[], None]) -> NDArray[np.float32]:
        name, outputs = self._config.encoder, [self._embedding]
        embedder = TokenEmbedder(name, self._arrays, self._config.max_tokens)
        session, embeddings = Session(name, self._onnx(outputs)), []
        for message in messages:
            sequences = embedder.sequences(" ".join(message.text.split()))
            parts = [session.run(outputs, {INPUT: sequence})[0] for sequence in sequences]
            embeddings.append(np.mean(parts, axis=0))
            advance()
        if not np.isfinite(stacked := np.array(embeddings, np.float32)).all():
            raise InvalidInput("BAD_MODEL", f"{name} gives embeddings that are not finite.")
        return stacked

    def export(self, ridge: KernelRidge, heads: dict[str, Head]) -> Artifact:
        ridge.add_to(self._graph, self._embedding, heads)
        manifest = Manifest(kind=CHAT, parameters={CHAT: msgspec.to_builtins(self._config)})
        return Artifact(manifest, self._onnx(list(heads)), self._arrays)

    def _onnx(self, names: Sequence[str]) -> bytes:
        outputs = [helper.make_tensor_value_info(x, TensorProto.FLOAT, [None]) for x in names]
        return self._graph.model(CHAT, self._inputs, outputs).SerializeToString()


class _TestSet(NamedTuple):
    source: str
    messages: Messages
    labelled: Cue


def _tested(artifact: Artifact, tests: Sequence[_TestSet], notes: list[str]) -> SafetyTrainResult:
    model = ChatModel(Version(CHAT, 0, *artifact), served.HOLDOUT_MARGINS)
    rates: dict[tuple[str, str, str], Rates] = {}
    holdouts: list[Holdout] = []
    for test in tests:
        if len(test.messages) < MIN_UNITS:
            if test.messages:
                held_out = f"{len(test.messages)}, where a test needs {MIN_UNITS}"
                notes.append(f"Too few of your messages are held out: {held_out}.")
            continue
        ours, theirs = Readings(test.messages, model), Readings(test.messages, None)
        holdouts += _holdouts(test, ours, theirs)
        for name, cue in CUES.items():
            if cue in test.labelled:
                rates[test.source, name, "model"] = ours.rates(cue)
                rates[test.source, name, "word lists"] = theirs.rates(cue)
    metrics: dict[str, dict[str, dict[str, object]]] = {}
    for (source, name, reader), each in rates.items():
        metrics.setdefault(source, {}).setdefault(name, {})[reader] = each._asdict()
    caveat = "The word lists were written with the examples in view, and do worse on new text."
    caption = "On the held-out fifth, before the refit on all, with 95% confidence intervals:"
    return SafetyTrainResult(
        artifact=with_manifest(artifact, metrics=msgspec.to_builtins(metrics)),
        baseline_name=_WORD_LISTS,
        verdict=_verdict(holdouts),
        notes=[*notes, caveat, caption],
        table=[
            ["messages", "cue", "reader", *HEADER],
            *([*key, *each.cells()] for key, each in rates.items()),
        ],
        importance={},
        add_details=partial(_add_plots, rates),
        holdouts=holdouts,
    )


def _holdouts(test: _TestSet, ours: Readings, theirs: Readings) -> Iterator[Holdout]:
    readings: dict[str, Readings] = {}

    def score(cue: Cue, version: Version) -> Statistic:
        if str(version) not in readings:
            model = ChatModel(version, served.HOLDOUT_MARGINS)
            readings[str(version)] = Readings(test.messages, model)
        return readings[str(version)].balanced_accuracy(cue)

    for name, cue in CUES.items():
        if cue in test.labelled:
            yield Holdout(
                metric=f"The balanced accuracy for {name}",
                higher_is_better=True,
                units="messages of yours" if test.source == _OWN else "examples",
                # Every version keeps a head that has trained on no test message, of any time.
                times_s=np.full(len(test.messages), np.inf),
                model=ours.balanced_accuracy(cue),
                baseline_name=_WORD_LISTS,
                baseline=theirs.balanced_accuracy(cue),
                score=partial(score, cue),
            )


def _verdict(holdouts: Sequence[Holdout]) -> str:
    gains = (bootstrap(difference(x.model, x.baseline), np.ones(len(x.times_s))) for x in holdouts)
    relations = [each for each in map(relation_to_rules, gains) if each != UNTESTED]
    wins, losses = relations.count(BEATS), relations.count(LOSES)
    found = (
        f"Of {len(relations)} comparisons with {_WORD_LISTS} by balanced accuracy, the model "
        f"clearly wins {wins}, ties {len(relations) - wins - losses} and clearly loses {losses}."
    )
    if losses:
        return f"{found} Check the labels and the encoder before you prefer it."
    return f"{found} Promote it, and train it again as you label your own messages."


def _add_plots(rates: Mapping[tuple[str, str, str], Rates], report: Report) -> None:
    for title, estimates in (
        ("Messages with the cue that were caught", {k: x.caught for k, x in rates.items()}),
        ("Near misses that were flagged", {k: x.near_misses_flagged for k, x in rates.items()}),
    ):
        known = {", ".join(key): x for key, x in estimates.items() if not np.isnan(x.value)}
        report.heading(title)
        plot = interval_plot(list(known), list(known.values()), "share")
        report.figure(plot, "On the test set, with 95% confidence intervals.")
