"""Cases that repeat each other, or the training data."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pytest_ablate.audit.findings import Finding, about_cases, excerpt
from pytest_ablate.audit.near import Shingles
from pytest_ablate.audit.suite import Suite, Training
from pytest_ablate.audit.templates import Links, first_alike, slot_links
from pytest_ablate.audit.tokens import NUMBER, Tokens
from pytest_ablate.words import normalised

_MESSAGES = {
    "duplicate": "the same text, but for letter case and spacing",
    "clone": "one template, filled in with other numbers, names or one other word",
    "near-duplicate": "nearly the same text",
}


def duplicates(suite: Suite) -> list[Finding]:
    """Sets of cases that are copies, clones or near-duplicates, and that do not share a group."""
    everyone = np.arange(len(suite.texts))
    tokens = Tokens.of(suite.texts)
    same = _first_equal(list(map(normalised, suite.texts)))
    # Bare numbers are data, and no template.
    is_text = np.bincount(tokens.owners()[tokens.ids != NUMBER], minlength=len(everyone)) > 0
    alike = np.where(is_text, first_alike(tokens), everyone)
    originals = tokens.only(is_text & (alike == everyone))
    steps: dict[str, list[Links]] = {
        "duplicate": [(everyone, same)],
        "clone": [(everyone, alike), slot_links(originals)],
        "near-duplicate": [Shingles(originals).alike()],
    }
    groups = _first_equal(suite.groups)
    findings, sets = [], everyone
    for kind, links in steps.items():
        sets, before = _joined(sets, links), sets
        for members in _mixed(sets, before, groups, has_text=tokens.sizes > 0):
            ids, texts = ([column[i] for i in members] for column in (suite.ids, suite.texts))
            findings.append(Finding(kind, _MESSAGES[kind], tuple(ids), tuple(map(excerpt, texts))))
    return findings


def overlap(suite: Suite, training: Training) -> list[Finding]:
    """Cases that occur in the training data: word for word, or nearly, or inside a longer text."""
    count, texts = len(suite.texts), [*suite.texts, *training.texts]
    rows = {normalised(text): row for row, text in reversed(list(enumerate(training.texts))) if text}
    exact = {case: rows[key] for case, text in enumerate(suite.texts) if (key := normalised(text)) in rows}
    cases, others = Shingles(Tokens.of(texts)).seen_later(count)
    near = {case: row - count for case, row in zip(cases.tolist(), others.tolist(), strict=True)}

    def evidence(found: dict[int, int], *, quote: bool) -> Iterator[tuple[str, str]]:
        for case, row in found.items():
            theirs = f": {excerpt(training.texts[row])}" * quote
            yield suite.ids[case], f"{excerpt(suite.texts[case])} ({training.where(row)}{theirs})"

    near = {case: row for case, row in near.items() if case not in exact}
    return [
        *about_cases("overlap", "also in the training data", evidence(exact, quote=False)),
        *about_cases("near-overlap", "nearly the same as a training text", evidence(near, quote=True)),
    ]


def _first_equal(keys: Sequence[str]) -> NDArray[np.intp]:
    first: dict[str, int] = {}
    return np.fromiter(map(first.setdefault, keys, range(len(keys))), np.intp, len(keys))


def _joined(sets: NDArray[np.intp], links: Sequence[Links]) -> NDArray[np.intp]:
    """For each case, the first case of its set, once the links have merged sets."""
    count = len(sets)
    one, other = (np.concatenate(side) for side in zip((np.arange(count), sets), *links, strict=True))
    graph = coo_array((np.ones(len(one), bool), (one, other)), shape=(count, count))
    labels = connected_components(graph, directed=False)[1]
    return np.unique(labels, return_index=True)[1][labels]


def _mixed(
    sets: NDArray[np.intp], before: NDArray[np.intp], groups: NDArray[np.intp], *, has_text: NDArray[np.bool_]
) -> list[list[int]]:
    """The sets that span several groups, and that are more than a set already reported."""
    spanning, grown = (sets[labels != labels[sets]] for labels in (groups, before))
    members = np.flatnonzero(np.isin(sets, np.intersect1d(spanning, grown)) & has_text)
    found: dict[int, list[int]] = {}
    for member, first in zip(members.tolist(), sets[members].tolist(), strict=True):
        found.setdefault(first, []).append(member)
    return sorted(found.values(), key=len, reverse=True)
