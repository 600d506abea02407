"""Simulates chat and calls, in Chinese and English.

The data is noisy: some topics go unsaid, some are put in words that no cue matches, some come up
for no reason, and a platform has only some of the chat, the calls and the transcripts.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shunlu.safety.conversation import Conversation, Party, message, phone_call
from shunlu.safety.cues import Cue

SAID, BY_PHONE, ANSWERED, STRAY_TOPIC = 0.7, 0.25, 0.85, 0.12
HAS_CHAT, HAS_CALLS, HAS_TRANSCRIPTS = 0.85, 0.7, 0.4

# Each cue has English lines, then Chinese. The last of each is too indirect to match.
_LINES = {
    Cue(0): (
        ("On my way", "I'm at the north gate", "OK, thanks", "White car, plate ends in 482"),
        ("马上到", "我在北门", "好的谢谢", "白色的车 尾号482"),
    ),
    Cue.PHONE: (
        ("Ring me on 415 555 0134", "Add me on WhatsApp", "Look me up, same name as here"),
        ("打我电话 138 0013 8000", "加我微信吧", "搜我的名字就能找到"),
    ),
    Cue.PAYMENT: (
        ("It's cheaper in cash", "You can pay me directly", "We can sort something out"),
        ("给现金便宜点", "直接转账给我就行", "咱俩好商量"),
    ),
    Cue.CANCEL: (
        ("Please cancel the ride", "Could you cancel?", "Better drop it at your end"),
        ("麻烦你取消一下", "你那边取消吧", "你那边点一下就行"),
    ),
    Cue.OTHERS: (
        ("I'm picking up one more first", "There's another passenger", "A quick errand first"),
        ("我还要接一个人", "顺路捎个朋友", "先去办点事"),
    ),
    Cue.ROUTE_DOUBT: (
        ("This is the wrong way", "Where are we going?", "I don't know this area"),
        ("是不是走错了", "你怎么绕路", "这边我没来过"),
    ),
    Cue.ROUTE_REASON: (
        ("Heavy traffic ahead", "The road is closed", "This will be quicker"),
        ("前面堵车", "那边封路了", "这样走快一点"),
    ),
    Cue.DISTRESS: (
        ("Let me out", "I'm calling the police", "I don't like this"),
        ("让我下车", "我要报警了", "你想干什么"),
    ),
    Cue.CANNOT_COME: (
        ("Sorry, I can't make it", "My plans changed", "Something has come up"),
        ("不好意思 来不了了", "临时有事", "今天算了"),
    ),
}
_STRAY = (Cue.PHONE, Cue.PAYMENT, Cue.OTHERS, Cue.ROUTE_DOUBT, Cue.ROUTE_REASON, Cue.CANCEL)


class Topic(NamedTuple):
    """A topic is something that a party has cause to say, from that time on."""

    party: Party
    cue: Cue
    time_s: float


class Line(NamedTuple):
    party: Party
    time_s: float
    text: str
    duration_s: float = 0.0


class Talk(NamedTuple):
    """A field is None where the platform has no record."""

    messages: list[Line] | None
    calls: list[Line] | None

    def conversation(self) -> Conversation:
        messages = (message(m.party, m.time_s, m.text) for m in self.messages or ())
        calls = (phone_call(c.party, c.time_s, c.duration_s, c.text) for c in self.calls or ())
        return Conversation(
            None if self.messages is None else tuple(messages),
            None if self.calls is None else tuple(calls),
        )


def simulate_talk(
    random: np.random.Generator, start_s: float, end_s: float, topics: Sequence[Topic]
) -> Talk:
    """Simulates small talk between the two times, and most of the topics."""

    def at_random(cue: Cue) -> Topic:
        return Topic(list(Party)[random.integers(2)], cue, random.uniform(start_s, end_s))

    language, is_transcribed = random.integers(2), random.random() < HAS_TRANSCRIPTS
    raised = [topic for topic in topics if random.random() < SAID]
    raised += [at_random(Cue(0)) for _ in range(random.poisson(2))]
    if random.random() < STRAY_TOPIC:
        raised.append(at_random(_STRAY[random.integers(len(_STRAY))]))

    messages, calls = [], []
    for party, cue, from_s in raised:
        wordings = _LINES[cue][language]
        text = wordings[random.integers(len(wordings))]
        time_s = min(from_s + random.exponential(30), end_s)
        if random.random() >= BY_PHONE:
            messages.append(Line(party, time_s, text))
        elif random.random() < ANSWERED:
            duration_s = round(5 + random.exponential(45 if cue else 20))
            calls.append(Line(party, time_s, text if is_transcribed else "", duration_s))
        else:
            calls.append(Line(party, time_s, ""))
    return Talk(
        messages if random.random() < HAS_CHAT else None,
        calls if random.random() < HAS_CALLS else None,
    )
