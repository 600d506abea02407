"""Compiles tables of phrases, and searches normalised text for them.

A table has one regular expression a line, and `#` starts a heading. A line in ASCII is English, and
matches whole words. `~` skips up to three words, or five characters of a Chinese clause. `<name>`
stands for one of `_CLASSES`. Every repeat is bounded or within a word, so a search takes
linear time.
"""

import re
import unicodedata

_CLASSES = {
    "start": r"(?<!\w )(?<![_一-鿿])",
    "end": r"(?! \w)(?![_一-鿿])",
    "he": "(hes?|shes?|they|theyre|drivers?|passengers?|riders?|man|men|guys?|dude|woman"
    "|someones?)",
    "not": "(no|not|dont|never|wont|cant)",
    "me": "(me|us|her|him|my (friend|wife|daughter|son|child|kid))",
    "wont": "(wont|wouldnt|doesnt|isnt|not|refus(es|ed|ing) to)",
    "body": "(legs?|thighs?|knees?|hair|neck|throat|arms?|wrists?|hands|chest|breasts?|face|head"
    "|body|butt|crotch|jaw|mouth|waist|skirt|shirt|dress)",
    "weapon": "(knife|knives|gun|pistol|handgun|rifle|firearm|weapon|machete|blade|taser"
    "|crowbar|axe|box ?cutter|pepper spray|razor|bomb)",
    "police": "(police|cops|ambulance|paramedics?|medic|emergency services|authorities)",
    "person": "(friends?|mates?|budd(y|ies)|pals?|colleagues?|co-?workers?|cousins?|brothers?|bro"
    "|sisters?|wife|husband|partner|(girl|boy)friend|m[ou]m|mother|dad|father|uncle|aunt|nephew"
    "|niece|son|daughter|kids?|neighbou?r|(room|class|team|work|flat)mates?|relatives?|grand[mp]a)",
    "rider": "(passengers?|riders?|people|persons?|customers?|guys?|m[ae]n|lady|girls?|pax|couple"
    "|students?|guests?)",
    "wallet": "(venmo|paypal|zelle|cash ?app|revolut|monzo|gpay|google pay|apple cash|alipay|upi"
    "|wechat pay|paytm|m-?pesa|gcash|paynow|pix|e-?transfer|crypto|bitcoin|iban)",
    "laugh": r"(\b(lol|lmao|haha|jk)|哈哈|笑死|😂|🤣|😅)",
    "他": "(他|她|司机|师傅|乘客|客人|男的|男人|有人|这人|那人|醉汉)",
    "身体": "(腿|胸|腰|脖子|头发|屁股|手腕|身上|身体|裙|衣服|脸|嘴|下面)",
    "凶器": "((?<![剪菜甲])刀(?![削具])|匕首|(?<![水电油])枪|钢管|铁棍|电棍"
    "|棍子|球棒|斧|锤子|扳手|凶器|炸药|针管)",
    "亲友": "(朋友|同事|同学|老乡|亲戚|哥们|兄弟|闺蜜|室友|邻居|老婆|媳妇|老公|对象|熟人"
    "|儿子|女儿|闺女|我[爸妈姐哥弟妹]|表[弟哥姐妹])",
    "几个": "([一两二三四几0-9]?[个位名]|俩|仨)",
}
_ENGLISH_GAP, _CHINESE_GAP = r"(?: \w+){0,3} ", r"[^ ,.!?;。]{0,5}"
_CLAUSE_END = re.compile(r"([,.!?;。]|(?<=[一-鿿]) )")

# Apostrophes go, since people leave them out. Traditional characters are those of the tables.
_TRADITIONAL = (
    "報機師車讓幫險殺槍搶綁脅騷擾鎖開門傷禍暈醫護氣攔蹤著對誰來嗎個們這載順還點單訂請"
    "煩銷現轉帳賬錢寶紅碼掃線經過給費資匯號電話繞錯臨時壞變沒別會說帶裡嚇聯繫從頭臉褲"
    "脫剛動進關為麼辦聽愛麵館後邊"
)
_SIMPLIFIED = (
    "报机师车让帮险杀枪抢绑胁骚扰锁开门伤祸晕医护气拦踪着对谁来吗个们这载顺还点单订请"
    "烦销现转账账钱宝红码扫线经过给费资汇号电话绕错临时坏变没别会说带里吓联系从头脸裤"
    "脱刚动进关为么办听爱面馆后边"
)
_CHARACTERS = str.maketrans(_TRADITIONAL, _SIMPLIFIED, "'\u2019\u200b\u200c\u200d\u2060\ufeff")
_SPELLINGS = {
    "i am": "im",
    "i have": "ive",
    "you are": "youre",
    "we are": "were",
    "cannot": "cant",
    "can not": "cant",
    "do not": "dont",
    "does not": "doesnt",
    "will not": "wont",
    "going to": "gonna",
    "u": "you",
    "ur": "your",
    "pls": "please",
    "plz": "please",
    "somebody": "someone",
}
_SPELLING = re.compile(rf"\b(?:{'|'.join(_SPELLINGS)})\b", re.ASCII)


def normalised(text: str) -> str:
    # NFKC expands a few rare characters into whole phrases.
    unfolded = unicodedata.normalize("NFKC", text)[: 3 * len(text)]
    plain = " ".join(unfolded.translate(_CHARACTERS).casefold().split())
    return _SPELLING.sub(lambda found: _SPELLINGS[found[0]], plain)


class Table:
    """The languages have a pattern each, so that a message is searched only in its own."""

    def __init__(self, table: str) -> None:
        lines = [line for line in map(str.strip, table.splitlines()) if line and line[0] != "#"]
        english = _alternatives([x.replace(" ~ ", _ENGLISH_GAP) for x in lines if x.isascii()])
        chinese = _alternatives([x.replace("~", _CHINESE_GAP) for x in lines if not x.isascii()])
        # Without the lookahead, every phrase would be tried at the end of each word too.
        self._english = re.compile(rf"\b(?=\w)(?:{english})\b", re.ASCII)
        self._chinese = re.compile(chinese, re.ASCII)

    def is_in(self, text: str) -> bool:
        return bool(
            self._english.search(text) or (not text.isascii() and self._chinese.search(text))
        )

    def blanked_in(self, text: str) -> str:
        return self._chinese.sub("_", self._english.sub("_", text))


class WordList:
    def __init__(self, phrases: str, look_alikes: str = "", asides: str = "") -> None:
        """A phrase counts unless it overlaps a look-alike, or shares a clause with an aside."""
        self._phrases, self._look_alikes, self._asides = map(Table, (phrases, look_alikes, asides))

    def is_in(self, text: str) -> bool:
        if not self._phrases.is_in(text):
            return False
        clauses = _CLAUSE_END.split(self._look_alikes.blanked_in(text))
        return self._phrases.is_in("".join("_" if self._asides.is_in(x) else x for x in clauses))


def _alternatives(lines: list[str]) -> str:
    pattern = re.sub(r"<(\w+)>", lambda name: _CLASSES[name[1]], "|".join(lines) or "(?!)")
    return re.sub(r"(?<!\\)\((?!\?)", "(?:", pattern)  # Groups that capture are slower.
