"""The spellings under which text is indexed and looked up, so that it matches as people type it."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterator

from anyascii import anyascii

# Characters for private use, which `fold` removes from all text, mark the index's own tokens.
BARRIER = "\ue000"  # no phrase reaches across it
_WHOLE_CODE, _MISREAD_CODE = "\ue001", "\ue002"
_NAME = "\ue004"

# Accents, and the vowel points of Hebrew and Arabic. The vowel signs of other scripts are letters.
_OPTIONAL_MARKS = re.compile(
    r"[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0610-\u061a\u0640"
    r"\u064b-\u065f\u0670\u06d6-\u06ed\u1ab0-\u1aff\u1dc0-\u1dff\ufe00-\ufe0f]"
)
# Alef wasla, alef maksura, teh marbuta, and the Persian yeh and kaf.
_ARABIC_VARIANTS = str.maketrans("\u0671\u0649\u0629\u06cc\u06a9", "\u0627\u064a\u0647\u064a\u0643")
# Thai, Lao, Burmese, Khmer, Japanese, Chinese and Korean, whose words no spaces set apart.
_UNSPACED = re.compile(
    r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"
)
_NUMBER = re.compile(r"[0-9]+")

_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "Ä": "Ae", "Ö": "Oe", "Ü": "Ue"})
LINE_BREAK_HYPHENS = "-\u00ad\u2010\u2011\u00ac"
_BROKEN_WORD = re.compile(rf"(?<=\w)[{LINE_BREAK_HYPHENS}] *\n *(\w+)")
_WITHIN_WORD = re.compile(r"(?<=[^\W\d_])[-\u2010\u2011'\u2019.](?=[^\W\d_])")
# As in 1,249.00, 1.249,00, 1 249 and India's 1,24,900.
_GROUPED = r"(?<!\d)(?<!\d[.,])[1-9]\d{0,2}(?:,\d\d(?=(?:,\d\d){0,5},\d{3})|[%s]\d{3}(?!\d))+"
_THOUSANDS = re.compile(_GROUPED % ",.'\u2019")
_SPACED_THOUSANDS = re.compile(_GROUPED % " \u00a0\u202f")  # or two numbers side by side
_CAMEL_CASE = re.compile(r"(?<=[a-z]{2})(?<!Mac)(?=[A-Z][a-z])")
_WORD_IN_ING = re.compile(r"(?<![^\W\d_])[^\W\d_]{3,}ing(?![^\W\d_])", re.IGNORECASE)

_GROUP = re.compile(r"[a-z0-9]+")
# 12.50 is not 1250, and no part of a code.
_AMOUNT = re.compile(r"(?<![\d.,])\d+(?:[.,]\d{3})*[.,]\d\d?(?![.,]?\d)")
_MOST_GROUPS, _LONGEST_CODE = 9, 34  # as in the longest IBAN
_SHORTEST_CODE, _SHORTEST_GROUPED_CODE = 4, 6
_LONGEST_LETTER_GROUP = 4
_OCR_SLIPS = str.maketrans("oilsbz", "011582")


class _Table(dict[int, str]):
    """For `str.translate`: it works out what becomes of a character when it first meets it."""

    def __init__(self, convert: Callable[[str], str]) -> None:
        self._convert = convert

    def __missing__(self, code: int) -> str:
        self[code] = self._convert(chr(code))
        return self[code]


def _fold_character(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Cf":  # soft hyphens, joiners and marks of direction
        return ""
    if category in ("Co", "Cs"):
        return " "
    if category == "Nd":
        return str(unicodedata.digit(character))
    if category[0] == "S":  # NFKD would make letters of ™, and join them to the word
        return character
    parts = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
    letters = _OPTIONAL_MARKS.sub("", parts).translate(_ARABIC_VARIANTS)
    return "".join(
        anyascii(x).lower() if "LATIN" in unicodedata.name(x, "") else x for x in letters
    )


def _space_character(character: str) -> str:
    if _UNSPACED.match(character) and unicodedata.category(character)[0] in "LM":
        return f" {character} "
    is_apostrophe = character in "\u02bb\u02bc"  # which Unicode counts as letters
    return character if unicodedata.category(character)[0] in "LMN" and not is_apostrophe else " "


_FOLDED, _SPACED = _Table(_fold_character), _Table(_space_character)


def fold(text: str) -> str:
    """Without case and accents. Only Latin letters become ASCII, so other scripts stay apart."""
    return unicodedata.normalize("NFC", text.translate(_FOLDED))


def folder_key(path: bytes) -> str:
    """The folded folder of a name or a path, with a slash on either side."""
    folder = path.decode(errors="replace").replace(os.sep, "/").rpartition("/")[0]
    return f"/{fold(folder)}/"


def tokens(text: str) -> str:
    """Folded words with one space between them. Numbers stand apart: OCR joins them to words."""
    folded = _THOUSANDS.sub(_digits_of, fold(text))  # so that 249.00 is no part of 1,249.00
    return " ".join(_NUMBER.sub(r" \g<0> ", folded.translate(_SPACED)).split())


def closed_up(text: str) -> str:
    """The other way to type it: refurbishment, email, OBrien, Mueller, and 1249 for 1 249.

    It has as many lines as `text`. A word that was broken ends the first of its two.
    """
    text = unicodedata.normalize("NFC", text).translate(_UMLAUTS)
    text = _WITHIN_WORD.sub("", _BROKEN_WORD.sub(r"\1\n", text))
    return _SPACED_THOUSANDS.sub(_digits_of, text)


def opened_up(name: str) -> str:
    """People join the words of a file's name, as in AnnaSmith.jpg."""
    return _CAMEL_CASE.sub(" ", name)


def _digits_of(number: re.Match[str]) -> str:
    return re.sub(r"\D", "", number[0])


def name_token(word: str) -> str:
    """Says of a folded word that the file has it only as a name would be written."""
    return word + _NAME


def name_tokens(text: str) -> list[str]:
    """For the words in -ing that always have a capital there: Manning may be no form of "man"."""
    words = _WORD_IN_ING.findall(text)
    in_small_letters = {fold(word) for word in words if word.islower()}
    return [name_token(word) for word in sorted(set(map(fold, words)) - in_small_letters)]


def code_token(text: str, forgiving: bool) -> str | None:
    """One token for a code, however it is grouped. If `forgiving`, O is 0, l is 1 and so on."""
    folded = fold(text)
    code = "".join(_GROUP.findall(folded))
    if len(code) < _SHORTEST_CODE or code.isalpha() or _AMOUNT.search(folded):
        return None
    return _marked(code, forgiving)


def code_tokens(line: str, forgiving: bool) -> Iterator[str]:
    """A token for each run of groups that could be a code, since nothing tells where one ends."""
    if not any(map(str.isdigit, line)):
        return
    for stretch in _AMOUNT.split(fold(line)):
        groups = _GROUP.findall(stretch)
        for first, group in enumerate(groups):
            if len(group) >= _SHORTEST_CODE and not group.isalpha():
                yield _marked(group, forgiving)
            for code in _runs(groups[first : first + _MOST_GROUPS]):
                yield _marked(code, forgiving)


def _runs(groups: list[str]) -> Iterator[str]:
    """The first two groups joined, the first three, and so on up to a word."""
    code = ""
    for count, group in enumerate(groups, 1):
        code += group
        if len(code) > _LONGEST_CODE or (group.isalpha() and len(group) > _LONGEST_LETTER_GROUP):
            return
        if count > 1 and len(code) >= _SHORTEST_GROUPED_CODE and not code.isalpha():
            yield code


def _marked(code: str, forgiving: bool) -> str:
    return code.translate(_OCR_SLIPS) + _MISREAD_CODE if forgiving else code + _WHOLE_CODE
