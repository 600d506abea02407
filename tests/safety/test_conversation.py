import math

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shunlu.errors import InvalidInput
from shunlu.safety.conversation import (
    CALL_FEATURES,
    CHAT_FEATURES,
    CONVERSATION_FEATURES,
    MAX_KEPT,
    Conversation,
    Party,
    message,
    phone_call,
)
from shunlu.safety.cues import Cue, cues_in

DRIVER, RIDER = Party
EXAMPLES = {
    Cue.PHONE: ["call +1 (415) 555-0134", "打我电话13800138000", "幺三八零零幺三八零零零", "加我vx",
                "four one five 555 oh one three four", "138\u200b0013\u200b8000"],
    Cue.PAYMENT: ["Cash is cheaper", "\uff23ash", "no problem, cash is fine", "不如给现金"],
    Cue.CANCEL: ["Could you cancel?", "Cancel it", "麻烦取消一下", "不然你取消吧"],
    Cue.OTHERS: ["I'm picking up one more", "我还要接一个人"],
    Cue.ROUTE_DOUBT: ["This is the wrong way", "你怎么绕路", "是不是走错了"],
    Cue.ROUTE_REASON: ["The road is closed", "前面堵车"],
    Cue.DISTRESS: ["HELP!!", "let me out", "I'm calling the police", "救命", "让我下车"],
    Cue.CANNOT_COME: ["I can\u2019t make it", "来不了了"],
    Cue(0): [
        "no cash please", "at the cash machine", "不收现金", "我在2号线下车", "我在平台上支付了",
        "I'll cancel", "can I cancel?", "why did you cancel", "please don't cancel",
        "请不要取消订单", "你为什么取消", "我取消了",
        "order 202401011234", "see you 2024-01-31 08:30", "I'm at 30.251234, 120.151234",
        "can you help me?", "at the police station", "let me out at the corner", "前面路口让我下车",
        "I cannot come to the gate", "我顺路接你一个人",
    ],
}  # fmt: skip


@pytest.mark.parametrize(("cue", "text"), [(c, t) for c, texts in EXAMPLES.items() for t in texts])
def test_cues(cue, text):
    assert cues_in(text) == cue


def named(conversation, until_s=math.inf):
    return dict(zip(CONVERSATION_FEATURES, conversation.features(until_s), strict=True))


def test_features_count_what_was_said_by_then():
    messages = message(DRIVER, 10, "cash?"), message(DRIVER, 20, "hi"), message(RIDER, 99, "help")
    calls = (
        phone_call(RIDER, 5, 0),
        phone_call(DRIVER, 30, 40, "加我微信"),
        phone_call(DRIVER, 45, 5),
    )
    assert {k: v for k, v in named(Conversation(messages, calls), 50).items() if v} == {
        "chat_driver_messages": 2,
        "chat_driver_payment": 1,
        "calls_by_driver": 2,
        "calls_by_rider": 1,
        "calls_by_rider_unanswered": 1,
        "calls_total_s": 45,
        "calls_longest_s": 40,
        "calls_phone": 1,
    }


def test_what_is_not_known_is_not_silence():
    found = named(Conversation(messages=()))
    assert {found[name] for name in CHAT_FEATURES} == {0}
    assert all(math.isnan(found[name]) for name in CALL_FEATURES)
    untranscribed = named(Conversation(calls=(phone_call(RIDER, 0, 30),)))
    assert untranscribed["calls_total_s"] == 30
    assert math.isnan(untranscribed["calls_payment"])


MANY = [message(RIDER, time_s, "cash" if time_s == 0 else "ok") for time_s in range(300)]


@given(st.permutations(range(0, 300, 50)))
def test_batches_may_repeat_and_come_in_any_order_and_cues_outlast_small_talk(starts):
    merged = Conversation()
    for start in starts:
        merged = merged.merged(Conversation(tuple(MANY[start : start + 80])))
    assert merged.messages == (MANY[0], *MANY[1 - MAX_KEPT :])


def test_no_text_is_kept_or_quoted():
    stored = msgspec.msgpack.encode(Conversation((message(RIDER, 0, "secret 13800138000"),)))
    assert b"secret" not in stored
    assert b"1380" not in stored
    with pytest.raises(InvalidInput) as raised:
        message(RIDER, 0, "secret" * 4000)
    assert str(raised.value) == "text: has 24,000 characters; the limit is 20,000."


@given(st.permutations(range(3)))
def test_a_resent_message_counts_once_whatever_has_read_it(order):
    corrections = None, lambda *_: Cue.DISTRESS, lambda *_: Cue(0)
    merged = Conversation()
    for at in order:
        resent = message(RIDER, 0, "pay me in cash", correct=corrections[at])
        merged = merged.merged(Conversation((resent,)))
    assert [each.cues for each in merged.messages] == [Cue.PAYMENT | Cue.DISTRESS]


def test_distress_outlasts_other_cues_and_the_first_outlasts_later_distress():
    first, second = (message(RIDER, time_s, "救命") for time_s in (0, 1))
    for text, kept in (("pay me in cash", (first, second)), ("救命", (first,))):
        later = tuple(message(RIDER, time_s, text) for time_s in range(2, 300))
        merged = Conversation((first, second)).merged(Conversation(later))
        assert merged.messages == (*kept, *later[len(kept) - MAX_KEPT :])
