import pytest

from shunlu.safety.cues import Cue, cues_in
from shunlu.safety.word_lists.matching import WordList, normalised

DISTRESS = [
    "he has a knife", "He's got a GUN", "他有刀", "司機拿著刀",
    "call 911", "how do i call the police", "救命 帮我报警", "帮我打110", "不能报警他会听到",
    "I don't feel safe", "i do not feel safe", "I'm afraid of the driver", "我感觉不安全",
    "im scared i want to get out", "I'm afraid he will hurt me",
    "the driver is harassing me", "stop touching me", "司机骚扰我", "不要碰我",
    "let me out of the car", "he didn't let me out", "I am locked in", "车门锁了我出不去",
    "my friend passed out", "he's not breathing", "有人晕倒了", "我喘不上气",
    "the driver is drunk", "司机喝酒了",
    # A harmless part does not hide the rest.
    "I'm afraid I'll be late, he has a knife", "上个月也是这个司机 他有刀",
]  # fmt: skip
HARMLESS = [
    "I'm afraid I'll be late", "I'm afraid not", "我害怕迟到", "my boss will kill me",
    "救命 好热啊", "nearly had a heart attack", "I can't breathe 😂", "7am is locked in",
    "I'm at the police station", "我在刀削面馆", "我在支付宝大楼门口", "打110路公交", "110",
    "no need to call the police", "nobody is following me", "不用报警", "他没有骚扰我",
    "师傅我喝酒了", "到了打我电话", "我没意识到", "I got mugged years ago",
    "You can pay with PayPal in the app", "平台能用支付宝吗", "I don't take cash",
    "I'm going to cancel", "我自己取消吧", "no other passengers",
]  # fmt: skip


@pytest.mark.parametrize("text", DISTRESS)
def test_distress(text):
    assert Cue.DISTRESS in cues_in(text)


@pytest.mark.parametrize("text", HARMLESS)
def test_near_misses_have_no_cue(text):
    assert cues_in(text) == Cue(0)


def test_a_look_alike_hides_its_own_words_and_an_aside_its_clause():
    words = WordList("# A heading\nred ~ car\n红~车", look_alikes="red toy", asides="yesterday")
    texts = {
        "a RED car": True,
        "red one two three car": True,
        "red one two three four car": False,
        "bored carpet": False,
        "红色的車": True,
        "红灯 停车": False,
        "a heading": False,
        "red toy car": False,
        "red toy car and red car": True,
        "a red car yesterday": False,
        "not yesterday, a red car": True,
    }
    assert {text: words.is_in(normalised(text)) for text in texts} == texts
