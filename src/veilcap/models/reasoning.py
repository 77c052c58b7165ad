"""Telling a chat model's answer from the reasoning that it writes first."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

# The marks around reasoning. The first pair is the usual one. Mistral, Kimi and Gemma have others.
_MARKS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel>": "<channel|>",
}
_CLOSING = re.compile("|".join(map(re.escape, _MARKS.values())))
_AROUND_ANSWER = re.compile(r"</?answer>|<\|(?:begin|end)_of_box\|>")  # GLM writes these


def opens_reasoning(prompt: str) -> bool:
    """Whether a chat template has left the model in the middle of its reasoning."""
    return prompt.rstrip().endswith(tuple(_MARKS))


def without_reasoning(text: str, is_open: bool = False) -> str:
    """The answer, which is empty if the reasoning never ended. `is_open` if the prompt began it."""
    return _AROUND_ANSWER.sub("", text[_answer_start(text, is_open) :])


def count_reasoning(tokens: Sequence[str], is_open: bool = False) -> int:
    """How many of the first `tokens` are reasoning."""
    starts = [0, *accumulate(map(len, tokens))]
    return bisect_left(starts, _answer_start("".join(tokens), is_open))


def _answer_start(text: str, is_open: bool) -> int:
    # The opening mark is often in the prompt, so the closing one counts without it.
    if closing := _CLOSING.search(text):
        return closing.end()
    if is_open or text.lstrip().startswith(tuple(_MARKS)):
        return len(text)
    return 0
