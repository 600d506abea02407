"""Finds keyword cues in Chinese or English text. Only the cues are kept, never the text."""

import re
import unicodedata
from enum import IntFlag, auto


class Cue(IntFlag):
    """Cues are stored as numbers, so a new one must go at the end."""

    PHONE = auto()  # A phone number, or another app to talk in.
    PAYMENT = auto()  # Outside the platform.
    CANCEL = auto()  # A request that the other cancel.
    OTHERS = auto()  # Fetching someone else.
    ROUTE_DOUBT = auto()
    ROUTE_REASON = auto()  # A jam, a closure, or the rider's own wish.
    DISTRESS = auto()
    CANNOT_COME = auto()


# Each cue has an English pattern, which matches whole words, and a Chinese one. Every gap is
# bounded, so matching takes linear time.
_WORDS = {
    Cue.PHONE: (
        r"whats ?app|telegram|(add|message) me on \w+|my (wechat|number) is",
        r"加.{0,3}(微信|威信|薇信|vx|wx|v(?![a-z])|qq)|微信号|我的?(电话|手机号|号码)是",
    ),
    Cue.PAYMENT: (
        r"cash(?! (machine|point|desk))|venmo|paypal|zelle|alipay|wechat pay"
        r"|bank transfer|pay (me|you) (direct(ly)?|extra)"
        r"|pay direct(ly)?|(off|outside)( of)? the app|transfer (me|you|the money)",
        r"现金|現金|转账|轉賬|转给[我你]|支付宝|支付寶|红包|收款码|扫[我码].{0,3}[付码]|微信(支付|付|转)"
        r"|(?<![号號])[线線]下(?![车車])|私下|不走平台|直接[给付][我你钱]|加[点些]?钱",
    ),
    Cue.CANCEL: (
        r"(please|pls|plz|kindly|just) cancel|(?<!i )(?<!'ll )(?<!will )cancel (please|pls|plz)"
        r"|(?<!did )you ((should|must|can|could|have to|need to|to|please|pls) )?cancel"
        r"|(^|(?<=[.,!?;] ))cancel(?!\?)",
        r"[你您请請烦煩](?:(?![我不别为怎])[^,.!?。]){0,6}(取消|退单|撤单)(?!了)|帮[我忙].{0,2}取消"
        r"|(?<!我)(?<!我先)取消(一下|吧|订单吧|掉吧)|^取消(订单)?($|,)",
    ),
    Cue.OTHERS: (
        r"(pick(ing)? up|fetch(ing)?|collect(ing)?) (another|one more|someone else|a friend"
        r"|my friend|(other|more|two more) (people|riders|passengers))"
        r"|(another|one more) (passenger|rider|pickup)",
        r"(再|还要|还得|顺便|顺路|先去?)[接拉捎带](?![你您])[^,.!?。]{0,4}(人|乘客|朋友|一位|一个)",
    ),
    Cue.ROUTE_DOUBT: (
        r"wrong (way|road|direction|route)|where are (we|you) (going|taking)|not the (way|route)"
        r"|why (are|did|have) (we|you) (stop\w*|turn\w*|going)|long way round",
        r"绕路|繞路|走错|走錯|(路线|方向|路)不对|这是[去往]哪|带我去哪|(怎么|为什么)停|偏航",
    ),
    Cue.ROUTE_REASON: (
        r"traffic|jam(med)?|road ?works?|(road|street|bridge) (is )?(closed|blocked)|accident ahead"
        r"|(can|could) (we|you) (stop|go by|take the)|(petrol|gas) station",
        r"堵车|堵車|[太很有点]堵|封路|修路|施工|前面.{0,2}事故|换条路|加个?油站?|(麻烦|能不能|可以).{0,6}停一下",
    ),
    Cue.DISTRESS: (
        r"(?<!you )help me(?! \w)|^help(?=\W*$)|let me (out|go)(?! (at|by|near|to|and|get))"
        r"|police(?! station)"
        r"|stop the car|i('m| am) (scared|afraid|frightened)|don'?t touch|sos",
        r"救命|救我|报警|報警|(?<![口边里儿])[让放讓]我下[车車]|害怕|别碰我",
    ),
    Cue.CANNOT_COME: (
        r"(can'?t|cannot|can not|won'?t) (make it|come(?! (to|in|down)))|not coming|broke down"
        r"|flat t[iy]re|changed my (mind|plans?)|plans? (have |has )?changed|found another ride",
        r"[来去过來]不了|过不[来去]|不[去来來]了|车坏了|爆胎|临时有事|不用车了|行程有变",
    ),
}
_PATTERNS = {
    cue: re.compile(rf"\b(?:{english})\b|{chinese}", re.ASCII)
    for cue, (english, chinese) in _WORDS.items()
}
# Just before a cue, these words negate it: "no cash", "不要取消".
_NEGATION = re.compile(
    r"(\b(no|not|don'?t|never|won'?t) (\w+ ){0,2}"
    r"|(不要|不用|不能|不收|不想|别|別|没有?|不(?![如然]|好意)).?)$"
)
_NEGATABLE = Cue.PAYMENT | Cue.CANCEL | Cue.OTHERS | Cue.ROUTE_DOUBT | Cue.ROUTE_REASON
_LOOK_BACK = 24

# People spell numbers out, or space them, to get past filters.
_ENGLISH_DIGIT = re.compile(r"\b(zero|oh|one|two|three|four|five|six|seven|eight|nine)\b", re.ASCII)
_CHINESE_DIGITS = str.maketrans(dict.fromkeys("零〇一幺二两三四五六七八九壹贰叁肆伍陆柒捌玖", "0"))
# Dates, times and coordinates are not phone numbers.
_NO_PHONE = re.compile(
    r"(?<!\d)(20\d\d[-.]\d\d?[-.]\d\d?|\d\d?[-.]\d\d?[-.]20\d\d|\d\d?:\d\d|\d{1,3}\.\d{5,})(?!\d)"
)
_DIGIT_RUN = re.compile(r"\d(?:[ ().-]{0,2}\d)*")
_REFERENCE = re.compile(r"(order|booking|trip|ref\w*|订单|单号)\D{0,10}$")
# Shorter runs are prices and house numbers, and longer ones are the numbers of orders.
_PHONE_DIGITS = range(9, 14)
_INVISIBLE = dict.fromkeys((0x200B, 0x200C, 0x200D, 0x2060, 0xFEFF)) | {0x2019: "'"}


def cues_in(text: str) -> Cue:
    # NFKC expands a few rare characters into whole phrases.
    unfolded = unicodedata.normalize("NFKC", text)[: 3 * len(text)]
    plain = " ".join(unfolded.translate(_INVISIBLE).casefold().split())
    found = Cue.PHONE if _has_phone_number(plain) else Cue(0)
    for cue, pattern in _PATTERNS.items():
        starts = (match.start() for match in pattern.finditer(plain))
        if any(cue not in _NEGATABLE or not _follows(_NEGATION, plain, at) for at in starts):
            found |= cue
    return found


def _has_phone_number(text: str) -> bool:
    text = _ENGLISH_DIGIT.sub("0", _NO_PHONE.sub("/", text)).translate(_CHINESE_DIGITS)
    return any(
        sum(map(str.isdigit, run[0])) in _PHONE_DIGITS
        and not _follows(_REFERENCE, text, run.start())
        for run in _DIGIT_RUN.finditer(text)
    )


def _follows(pattern: re.Pattern[str], text: str, at: int) -> bool:
    return bool(pattern.search(text, max(0, at - _LOOK_BACK), at))
