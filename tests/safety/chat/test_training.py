import csv
import shlex
from contextlib import chdir
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest

from shunlu import api
from shunlu.errors import Unavailable
from shunlu.models.folder import open_model
from shunlu.models.repository import Repository, Version
from shunlu.safety.chat import extra
from shunlu.safety.chat.model import CUES, ChatModel
from shunlu.safety.chat.reader import correct_by
from shunlu.safety.cues import Cue, cues_in
from shunlu.safety.training.chat import messages, trainer
from shunlu.safety.training.chat.evaluation import Readings
from shunlu.safety.training.chat.messages import read_messages, shipped_examples
from shunlu.safety.training.chat.pretrained import read_pretrained
from shunlu.tables import ReadOptions
from tests.cli.run import shunlu
from tests.safety.chat.tiny import EXAMPLES, messages_with, write_encoder
from tests.test_docs import example

VALIDATION = Path(__file__).parents[3] / "benchmarks/safety/chat_validation.csv"


@pytest.fixture
def train(tmp_path, monkeypatch):
    """Runs the command in an empty folder, with the tiny encoder and its examples."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(messages, "shipped_examples", lambda: EXAMPLES)
    write_encoder(tmp_path / "tiny")
    return lambda *flags: shunlu("safety", "train", "chat", "--encoder", "tiny", *flags)


def write(name, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return name


def table_of(word, cues):
    return [(each.text, cues) for each in messages_with(word)]


def test_your_labels_override_the_examples_which_teach_the_cues_that_you_lack(train):
    rows = [*table_of("olive", "Distress"), *table_of("mango", ""), *table_of("lemon", "none")]
    own = write("own.csv", [("body", "labels"), *rows])
    ran = train(own, "--column", "text=body", "--out", "out")
    assert "never names payment, cancel, others" in ran.out
    model = ChatModel(open_model(Path("out"), "chat"))
    found = [model.classify(f"red {word} door") for word in ("olive", "mango", "lemon")]
    assert found == [Cue.DISTRESS, 0, Cue.PAYMENT]


def test_neither_the_model_nor_its_report_holds_your_messages(train):
    rows = [row for n in range(4) for row in table_of(f"olive Zebulon {n}", "cancel")]
    own = pd.DataFrame(rows, columns=["text", "cues"])
    with_own, without = (api.train_chat(each, encoder="tiny", quiet=True) for each in (own, None))
    assert "yours, cancel, model" in with_own.report
    said = with_own.report, repr(with_own), repr(with_own.figures), repr(with_own.artifact.manifest)
    assert "zebulon" not in "".join(said).lower()

    def shapes(trained):
        nodes = onnx.load_from_string(trained.artifact.onnx).graph.node
        return [list(node.attribute[0].t.dims) for node in nodes if node.op_type == "Constant"]

    # So the kernel's landmarks have gained no embedding.
    own = pd.DataFrame([("olive", "cancel")], columns=["text", "cues"])
    assert shapes(api.train_chat(own, encoder="tiny", quiet=True)) == shapes(without)


def test_the_gate_refuses_a_model_that_loses_to_the_promoted_one(train):
    assert "promoted chat/1" in train("--models", "models", "--promote").out
    assert "against 1.000 for chat/1" in train("--models", "models", "--promote").out
    own = write("own.csv", [("text", "cues"), *table_of("olive", "cancel"), *table_of("peach", "")])
    error = train(own, "--models", "models", "--promote").error
    assert "chat/3 in models is saved, but not promoted" in error
    assert "accuracy for cancel" in error
    assert Repository(Path("models")).state("chat").promoted == (1, 2)


def test_the_gate_refuses_a_model_that_loses_to_the_word_lists(train):
    # To the tiny encoder, these are all the same five unknown words.
    rows = [
        (f"{words} {n}", cues)
        for n in range(100)
        for words, cues in (("pay me in cash", "payment"), ("we are both late", ""))
    ]
    error = train(write("own.csv", [("text", "cues"), *rows]), "--models", "m", "--promote").error
    assert "1.000 for the word lists" in error


def test_test_figures_come_from_a_head_that_has_not_seen_the_test_set(train):
    # Only test messages have this word, so only a head that saw them gets them right.
    olives = (x for n in range(4) for x in messages_with(f"olive {n}", Cue.CANCEL))
    own = [message for message in olives if message.is_test]
    result = trainer.train_chat(read_pretrained("tiny"), EXAMPLES, own)
    caught = result.artifact.manifest.metrics["yours"]["cancel"]["model"]["caught"]["value"]
    served = Readings(own, ChatModel(Version("chat", 1, *result.artifact))).rates(Cue.CANCEL)
    assert caught < 0.5 < served.caught.value


def test_a_large_table_keeps_its_rare_cues(train, monkeypatch):
    monkeypatch.setattr(trainer, "MAX_OWN_MESSAGES", 20)
    own = [*messages_with("unknown"), *messages_with("olive", Cue.CANCEL)[:10]]
    result = trainer.train_chat(read_pretrained("tiny"), EXAMPLES, own)
    assert "Kept 20 of 74" in result.notes[0]
    assert Cue.CANCEL in ChatModel(Version("chat", 1, *result.artifact)).classify(own[-1].text)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([("Zebulon is here", "distress"), ("ok", "")], "needs the columns text and cues"),
        ([("text", "Zebulon"), ("ok", "")], "needs the columns text and cues"),
        ([("text", "cues"), ("ok", "Zebulon")], "none of distress, payment"),
        ([("text", "cues"), ("Zebulon", "")], "no message has any of distress"),
        ([("text", "cues"), ("Zebulon" * 3000, "cancel")], "the limit is 20,000"),
    ],
)
def test_a_bad_table_is_explained_and_not_quoted(train, rows, expected):
    ran = train(write("own.csv", rows), "--out", "out")
    assert expected in ran.error
    assert "zebulon" not in (ran.out + ran.error).lower()


def test_labels_are_read_as_people_type_them(tmp_path):
    both = Cue.DISTRESS | Cue.PAYMENT
    typed = {"Distress; PAYMENT ": both, '["distress", "payment"]': both}
    typed |= dict.fromkeys(("", "None", "normal ", "N/A", "0", "-"), 0)
    rows = [("text", "cues"), *(("hi", x) for x in (*typed, "?", "distress?", "no distress"))]
    found, notes = read_messages(write(tmp_path / "own.csv", rows), ReadOptions("UTC"))
    assert [each.cues for each in found] == list(typed.values())
    assert "Set aside 3 of 11 rows" in notes[0]


def test_without_the_extra_the_command_says_what_to_install(train, monkeypatch):
    monkeypatch.setattr(extra, "find_spec", lambda _: None)
    assert "make install-chat" in train("--out", "out").error


def test_commands_on_files_read_chat_with_the_model(train):
    train("--out", "chat", "--models", "models", "--promote")
    is_deal = np.random.default_rng(0).random(400) < 0.4
    bookings = ((id, 1_800_000_000 + id, int(deal)) for id, deal in enumerate(is_deal))
    write("bookings.csv", [("trip_id", "booked_time", "off_platform_deal"), *bookings])
    texts = np.where(is_deal, "red lemon door", "red blue")
    said = ((id, "2024-01-01 08:00", "driver", text) for id, text in enumerate(texts))
    write("chat.csv", [("trip_id", "time", "sender", "text"), *said])
    tables = "bookings.csv", "--chat", "chat.csv"
    ran = shunlu("safety", "train", "risk", *tables, "--out", "risk", "--models", "models")
    assert not ran.error
    assert "Text is read by chat/1." in ran.out
    flags = "--model", "risk", "--chat-model", "chat", "--out", "scored.csv"
    assert not shunlu("safety", "score", *tables, *flags).error
    chances = pd.read_csv("scored.csv")["off_platform_deal_chance"]
    assert ((chances > 0.5) == is_deal).all()


def test_the_shipped_examples_cover_each_cue_and_language():
    examples = shipped_examples()
    for cue in CUES.values():
        for language in ("en", "zh"):
            ours = [each for each in examples if each.language == language]
            assert min(sum(cue in x.cues for x in ours), sum(cue in x.near for x in ours)) >= 50
    assert not any(each.cues & each.near for each in examples)


def test_the_manuals_command_promotes_a_model_that_hears_distress(tmp_path):
    try:
        read_pretrained(extra.DEFAULT_ENCODER)
    except Unavailable as error:
        pytest.skip(str(error))
    with chdir(tmp_path):
        ran = shunlu(*shlex.split(example("docs/chat.md", "sh")[0].splitlines()[-1])[1:])
    assert not ran.error
    model = ChatModel(Repository(tmp_path / "models").load("chat", 1))
    seen = {each.key for each in shipped_examples()}
    unseen = [x for x in read_messages(VALIDATION, ReadOptions("UTC"))[0] if x.key not in seen]
    rates = Readings(unseen, model).rates(Cue.DISTRESS)
    assert rates.caught.value >= 0.9
    assert rates.near_misses_flagged.value <= 0.1
    text = "Thanks, see you soon at the north gate, I'm in the blue coat. He has a gun"
    assert Cue.DISTRESS in correct_by(model, text, cues_in(text))
    for text in ("I'm afraid I'll be late", "You can pay with PayPal in the app", "我害怕迟到"):
        assert not model.classify(text)
