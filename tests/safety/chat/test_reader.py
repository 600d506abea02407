import json
import logging

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shunlu.errors import InvalidInput
from shunlu.models.repository import Version
from shunlu.models.runtime import Session
from shunlu.safety.chat import extra
from shunlu.safety.chat.cache import CueCache
from shunlu.safety.chat.model import ChatModel
from shunlu.safety.chat.passages import MAX_PASSAGE_BYTES, passages_of
from shunlu.safety.chat.reader import CallReader, correct_by
from shunlu.safety.cues import Cue, cues_in
from tests.safety.chat.tiny import tiny_artifact


@pytest.fixture
def model():
    return ChatModel(Version("chat", 1, *tiny_artifact()))


def read(model, *texts, encode=True):
    reader = CallReader(model)
    for step in reader.plan(texts):
        if encode:
            step()
    return [reader.correct(text, cues_in(text)) for text in texts], reader.fallbacks


def test_the_model_decides_its_cues_and_the_word_lists_the_rest(model):
    assert cues_in("pay me in cash 13800138000") == Cue.PAYMENT | Cue.PHONE
    found = read(model, "red MANGO door", "pay me in cash 13800138000", " ", "")
    assert found == ([Cue.DISTRESS, Cue.PHONE, 0, 0], [])


@pytest.mark.parametrize(
    "cry", ["救命", "help!!", "See you soon at the gate. He has a gun", "他有刀"]
)
def test_no_model_overrules_the_word_lists_on_distress(model, cry):
    assert not model.classify(cry)
    assert read(model, cry) == ([Cue.DISTRESS], [])


def test_a_long_text_hides_no_distress(model):
    small_talk = "Blue gate soon. " * 500
    texts = small_talk, f"{small_talk} Red mango door", f"{small_talk} He has a knife"
    assert read(model, *texts) == ([0, Cue.DISTRESS, Cue.DISTRESS], [])
    assert correct_by(model, texts[1], Cue(0)) == Cue.DISTRESS


@given(st.integers(0, 200), st.sampled_from([("so then ", "he has a knife "), ("然后", "他有刀")]))
def test_some_window_of_a_run_on_text_has_each_phrase_whole(before, words):
    filler, phrase = words
    passages = passages_of(filler * before + phrase + filler * 30)
    assert any(phrase.strip() in passage for passage in passages)
    assert max(len(passage.encode()) for passage in passages) <= MAX_PASSAGE_BYTES


def test_a_resent_text_is_not_encoded_again(model):
    read(model, "red mango door")
    assert not CallReader(model).plan(["red  mango door"])
    assert "mango" not in repr(vars(model.cache))


def test_the_cache_forgets_what_was_least_recently_used():
    cache = CueCache(capacity=2)
    cache.put("a", Cue(0))
    cache.put("b", Cue.CANCEL)
    cache.get("a")
    cache.put("c", Cue.OTHERS)
    assert [cache.get(key) for key in "abc"] == [0, None, Cue.OTHERS]


def test_text_past_the_bound_falls_to_the_word_lists_until_it_is_resent(model):
    # Each costs 40 of the 8,000 bytes.
    texts = [*(f"blue {n} gate" for n in range(200)), "red mango door", "he has a knife"]
    found, fallbacks = read(model, *texts)
    assert (found[200:], fallbacks) == ([0, Cue.DISTRESS], ["CHAT_WORD_LISTS", "CHAT_TOO_LONG"])
    found, fallbacks = read(model, *texts)
    assert (found[200], fallbacks) == (Cue.DISTRESS, [])


def test_the_end_of_a_long_transcript_is_read_first(model):
    small_talk = " ".join(f"Blue {n} gate." for n in range(500))
    found = read(model, f"{small_talk} Red mango door")
    assert found == ([Cue.DISTRESS], ["CHAT_WORD_LISTS", "CHAT_TOO_LONG"])


def test_a_text_on_which_the_tokenizer_fails_costs_only_its_own_reading(caplog):
    manifest, onnx, arrays = tiny_artifact()
    definition = json.loads(arrays["tokenizer"].tobytes())
    # It knows the words of the warm-up, and has no token for unknown ones.
    vocabulary = definition["model"]["vocab"]
    for old, new in (("?", "a"), ("melon", "first"), ("olive", "message")):
        vocabulary[new] = vocabulary.pop(old)
    arrays = {**arrays, "tokenizer": np.frombuffer(json.dumps(definition).encode(), np.uint8)}
    model = ChatModel(Version("chat", 1, manifest, onnx, arrays))
    found = read(model, "Zebulon has a knife", "Zebulon is late", "red mango door")
    assert found == ([Cue.DISTRESS, 0, Cue.DISTRESS], ["CHAT_WORD_LISTS", "CHAT_MODEL_FAILED"])
    assert caplog.messages == ["chat model failed"]


def test_the_word_lists_answer_for_a_model_that_is_absent_busy_or_failing(
    model, monkeypatch, caplog
):
    def fail(*_):
        raise InvalidInput("BAD_MODEL", "it failed on: he has a knife")

    monkeypatch.setattr(Session, "run", fail)
    heard, lists = [Cue.DISTRESS], "CHAT_WORD_LISTS"
    assert read(None, "he has a knife") == (heard, [lists])
    assert read(model, "he has a knife", encode=False) == (heard, [lists, "CHAT_MODEL_BUSY"])
    with caplog.at_level(logging.ERROR):
        assert read(model, "he has a knife") == (heard, [lists, "CHAT_MODEL_FAILED"])
    assert "chat model failed" in caplog.text
    assert "knife" not in caplog.text


def test_without_the_extra_a_model_says_what_to_install(monkeypatch):
    version = Version("chat", 1, *tiny_artifact())
    monkeypatch.setattr(extra, "find_spec", lambda _: None)
    with pytest.raises(InvalidInput, match=r"chat/1 cannot be loaded.*make install-chat"):
        ChatModel(version)
