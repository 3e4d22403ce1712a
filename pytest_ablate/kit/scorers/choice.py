"""Whether an answer to a multiple-choice question picks the right option, and no other."""

from __future__ import annotations

import re
import string
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_ablate.kit.scorers.inputs import as_python, is_missing, require_single
from pytest_ablate.kit.thinking import split_thinking

_USUAL_LETTERS = "ABCDEFGHJ"
"""Without the options, "I" is taken for the word."""
_MARKUP = re.compile(r"\\(?:boxed|text(?:bf)?|mathrm|mathbf)|[*_`${}\"“”]")
_LETTER = r"[(\[]?\b(?-i:([A-Z]))\b(?!['’]|-\w)[)\]]?"
_LETTERS = rf"(?P<letters>{_LETTER}(?:\s*(?:[,/&]|\bor\b|\band\b)+\s*(?:or |and )?(?:option )?{_LETTER})*)"
_TAGGED = re.compile(r"\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}|<answer>(.*?)</answer>", re.DOTALL)
_STATED = re.compile(
    r"(?:(?:\banswer|\b(?:correct|right|best) (?:option|choice))(?: is| would be| must be|\s*[:=]):?"
    r"|\bI(?: would|['’]d| will|['’]ll)? (?:choose|pick|select|go with)"
    r"|\b(?=option \(?\w\)? is (?:the )?(?:correct|right|best)\b))"
    rf"\s*(?:option |choice )?{_LETTERS}",
    re.IGNORECASE,
)
_LEADING = re.compile(
    rf"^\s*(?:option )?{_LETTERS}(?:[.:]|(?<=[)\]])|\s*$| [-–—] | is (?:the )?(?:correct|right)\b)",
    re.I | re.M,
)
_DOUBTED = re.compile(
    r"(?:\b(?:wrong|incorrect|false|tempting|if|whether)|(?:\bnot|n['’]t) \w+(?: that)?)(?: the)? $", re.I
)
_ALTERNATIVE = re.compile(rf"[^.\n]{{0,80}}?\bor (?:option )?{_LETTER}")
_ALONE = re.compile(r"(?:(?:the )?(?:final )?answer(?: is)?:? *)?[(\[]?([a-z])[)\]]?\.?", re.IGNORECASE)
_DENIED = re.compile(r"\s*(?:is|would be) (?:not|wrong|incorrect|false)\b|\s*isn['’]t\b", re.IGNORECASE)
_ARTICLE = re.compile(r" (?!because\b|since\b|as\b|is\b|which\b|and\b|or\b)[a-z]")


def choice_match(
    answer: str | None, expected: Any, choices: Sequence[Any] | Mapping[str, Any] | None = None
) -> bool:
    """Whether the answer picks the expected option. One that picks several, or none, is wrong.

    It reads what is in the last box or `<answer>` tag, if there is one, and never a `<think>` block. It takes
    the last letter that is stated as the answer, or else the one letter that starts a line.
    Given the `choices`, an answer that is just an option's text picks that option.

    Args:
        answer: The model's reply.
        expected: The right option's letter. Given the `choices`, its text or its index from 0 will do too.
        choices: The options' texts in the order A, B, C…, or a dict of them by letter.

    >>> choice_match("Not A, since it is too cold. The answer is **(C)**.", "C")
    True
    >>> choice_match("The answer is B or C.", "C")
    False
    """
    require_single(answer, "the answer")
    options = _options(as_python(choices))
    right = _letter_of(as_python(expected), options)
    text = split_thinking(unicodedata.normalize("NFKC", "" if is_missing(answer) else str(answer)))[1]
    if tagged := _TAGGED.findall(text):
        text = "".join(tagged[-1])
    return _picked(_MARKUP.sub("", text).strip(), options) == {right}


def _options(choices: Any) -> dict[str, str]:
    if choices is None:
        return {}
    if isinstance(choices, str) or not 2 <= len(choices) <= len(string.ascii_uppercase):
        raise ValueError(f"choices is a list of 2 to 26 options, not {choices!r:.60}")
    pairs = (
        choices.items()
        if isinstance(choices, Mapping)
        else zip(string.ascii_uppercase, choices, strict=False)
    )
    return {str(letter).upper(): _plain(text) for letter, text in pairs}


def _letter_of(expected: Any, options: Mapping[str, str]) -> str:
    by_text = {letter for letter, text in options.items() if text == _plain(expected)}
    by_place: set[str] = set()
    if hasattr(expected, "__index__") and not isinstance(expected, bool):
        by_place = set(list(options)[expected : expected + 1] if expected >= 0 else ())
    elif (letter := str(expected).strip(" ().").upper()) in (options or list(_USUAL_LETTERS)):
        return letter
    if len(found := by_text | by_place) != 1:
        raise ValueError(
            f"the expected answer {expected!r:.60} names no one option. Give its letter, such as 'B'"
        )
    return found.pop()


def _picked(text: str, options: Mapping[str, str]) -> set[str]:
    if (alone := _ALONE.fullmatch(text)) and alone[1].upper() in (options or _USUAL_LETTERS):
        return {alone[1].upper()}
    if by_text := {letter for letter, option in options.items() if option == _plain(text)}:
        return by_text
    known = set(options or _USUAL_LETTERS)
    stated = [letters for found in _STATED.finditer(text) if (letters := _letters(found, text) & known)]
    if stated:
        return stated[-1]
    return {letter for found in _LEADING.finditer(text) for letter in _letters(found, text)} & known


def _letters(found: re.Match[str], text: str) -> set[str]:
    """None where they are denied, or where "A" or "I" is the first word of a sentence."""
    end = found.end("letters")
    if _DENIED.match(text, end) or (found["letters"] in ("A", "I") and _ARTICLE.match(text, end)):
        return set()
    if _DOUBTED.search(text[max(found.start() - 40, 0) : found.start()]):
        return set()
    other = _ALTERNATIVE.match(text, end)
    return set(re.findall(r"\b[A-Z]\b", found["letters"])) | ({other[1]} if other else set())


def _plain(text: object) -> str:
    return " ".join(_MARKUP.sub("", unicodedata.normalize("NFKC", str(text))).casefold().split()).rstrip(".")
