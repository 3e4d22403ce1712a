"""Text as words, for scorers and for audits, so that both see the same terms in it."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import chain

NUMBER = (
    r"(?:(?<![\w)])-[$€£]?)?"
    r"(?:\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?|(?<![\w.])\.\d+)(?:e[-+]?\d+)?"
)
_TOKEN = re.compile(rf"({NUMBER})|([^\s\d-]+)")
_SUFFIX = re.compile(r"(?<=\w{3})(?:ing|ed|(?<!s)es|(?<!s)s|(?<=ss)es|e)$")


def words(text: str) -> list[str]:
    """Lower-case words and numbers. Punctuation goes, but not a sign or a symbol: -5, 3.14 and C++ stay."""
    return list(chain.from_iterable(map(_words_of, plain(text).split())))


@lru_cache(maxsize=1 << 16)
def _words_of(chunk: str) -> tuple[str, ...]:
    tokens: list[str] = []
    for number, run in _TOKEN.findall(chunk):
        tokens += [number.replace(",", "")] if number else "".join(map(_spaced, run)).split()
    return tuple(tokens)


def plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("−", "-")


@cache
def _spaced(character: str) -> str:
    if character in "'’":
        return ""
    if character == "`" or (unicodedata.category(character)[0] in "PC" and character != "#"):
        return " "
    # Chinese and Japanese put no spaces between words, so each character counts as one.
    return f" {character} " if "\u3040" <= character <= "\u9fff" else character


def normalised(text: str) -> str:
    """The text but for letter case, spacing and Unicode form."""
    return " ".join((text.lower() if text.isascii() else plain(text)).split())


@lru_cache(maxsize=1 << 16)
def stem(word: str) -> str:
    """Enough for "stop" to find "stops", "stopped" and "stopping", and "retry" to find "retries"."""
    return re.sub(r"([b-df-hj-np-tv-z])\1$", r"\1", re.sub(r"(?<=\w\w)y$", "i", _SUFFIX.sub("", word)))


def stemmed(tokens: Iterable[str]) -> str:
    return " ".join(map(stem, tokens))


@lru_cache(maxsize=1 << 14)
def stems(text: str) -> str:
    return stemmed(words(text))


def holds(text: str, phrase: str) -> bool:
    """Whether the phrase stands in the text, in whole words. Both are words with one space between them."""
    return f" {phrase} " in f" {text} "
