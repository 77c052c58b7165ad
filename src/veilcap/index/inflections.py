"""The regular forms of an English word: plurals, and verbs in -s, -ed and -ing.

A stemmer would join more, and so take "university" for "universe" and "animation" for "animal".
"""

import re
from functools import cache

from veilcap.models.keywords.terms import BUILT_IN_FILE

_SHORTEST_BASE = 3
_LONGEST_ENDING = 4  # as in run-ning
_ONLY_LOOK_INFLECTED = {"earring", "evening", "feed", "herring", "news", "seed", "united", "weed"}


def other_forms(word: str) -> list[str]:
    """Of a word in small letters. Not all of them exist, but no file holds those that do not."""
    if not _may_be_base(word):
        return []
    forms = set()
    for base in [word, *_bases(word)]:
        forms |= {base} | _inflections(base)
    return sorted(forms - {word})


def may_be_name(word: str) -> bool:
    """Whether it is a name if it has a capital, as Manning and Harding are, and Hiking is not."""
    return word.endswith("ing") and word not in _everyday_words()


@cache
def _everyday_words() -> set[str]:
    """The built-in keywords name the activities after which people name folders and albums."""
    return set(re.findall(r"\b[a-z]+ing\b", BUILT_IN_FILE.read_text("utf-8")))


def _bases(word: str) -> list[str]:
    stems = [word[:-count] for count in range(1, _LONGEST_ENDING + 1)]
    guesses = [stem + lost for stem in stems for lost in ("", "e", "y")]
    return [base for base in guesses if _may_be_base(base) and word in _inflections(base)]


def _may_be_base(word: str) -> bool:
    return len(word) >= _SHORTEST_BASE and word.isascii() and word.isalpha()


def _inflections(base: str) -> set[str]:
    return (_plurals(base) | _participles(base)) - _ONLY_LOOK_INFLECTED


def _plurals(base: str) -> set[str]:
    if re.search("[^aeiou]y$", base):
        return {base[:-1] + "ies"}
    if base.endswith(("s", "x", "z", "sh")):
        return {base + "es"}
    if base.endswith(("o", "ch")):  # photos and tomatoes, monarchs and beaches
        return {base + "s", base + "es"}
    return {base + "s"}


def _participles(base: str) -> set[str]:
    if not re.search("[aeiouy]", base.removesuffix("e")):  # "thing" is no form of "the"
        return set()
    if base.endswith(("ee", "oe")):
        return {base + "d", base + "ing"}
    if base.endswith("e"):
        return {base + "d", base[:-1] + "ing"}
    if re.search("[^aeiou]y$", base):
        return {base[:-1] + "ied", base + "ing"}
    plain = {base + "ed", base + "ing"}
    if not re.search("[^aeiou][aeiou][^aeiouwxy]$", base):
        return plain
    doubled = {base + base[-1] + "ed", base + base[-1] + "ing"}
    has_one_syllable = len(re.findall("[aeiouy]+", base)) == 1
    # "Caring" is no form of "car". In a longer word the stress decides: visiting, but beginning.
    return doubled if has_one_syllable else doubled | plain
