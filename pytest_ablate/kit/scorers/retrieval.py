"""Scores for a ranked list of documents, as trec_eval defines them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Set
from typing import Any

from pytest_ablate.kit.scorers.inputs import as_python, is_missing


def recall_at_k(ranked: Iterable[Any], relevant: Any, k: int) -> float:
    """The share of the relevant documents that are among the first `k`.

    Args:
        ranked: The ids of the documents that were retrieved, best first.
        relevant: The id of the relevant document, a collection of ids, or a dict of grades by id.
        k: How many documents count.

    >>> recall_at_k(["d3", "d1", "d7"], ["d1", "d2"], k=2)
    0.5
    """
    grades = _grades(relevant)
    return sum(map(bool, _gains(ranked, grades, k))) / len(grades)


def reciprocal_rank(ranked: Iterable[Any], relevant: Any, k: int | None = None) -> float:
    """1 over the rank of the first relevant document, or 0 if there is none. Its mean is the MRR.

    Args:
        ranked: The ids of the documents that were retrieved, best first.
        relevant: The id of the relevant document, a collection of ids, or a dict of grades by id.
        k: How many documents count. The default is all of them.

    >>> reciprocal_rank(["d3", "d1", "d7"], "d1")
    0.5
    """
    gains = _gains(ranked, _grades(relevant), k)
    return next((1 / rank for rank, gain in enumerate(gains, 1) if gain), 0.0)


def ndcg(ranked: Iterable[Any], relevant: Any, k: int | None = None) -> float:
    """Normalised discounted cumulative gain, in which a document's gain is its grade.

    Args:
        ranked: The ids of the documents that were retrieved, best first.
        relevant: The id of the relevant document, a collection of ids, or a dict of grades by id.
        k: How many documents count. The default is all of them.

    >>> round(ndcg(["d3", "d1"], {"d1": 2, "d3": 1}), 3)
    0.86
    """
    grades = _grades(relevant)
    found, ideal = _gains(ranked, grades, k), sorted(grades.values(), reverse=True)[:k]
    return _discounted(found) / _discounted(ideal)


def _discounted(gains: Iterable[float]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))


def _gains(ranked: Any, grades: Mapping[str, float], k: int | None) -> list[float]:
    """At each rank. A document that comes again takes up its rank, and gains nothing."""
    if k is not None and (isinstance(k, bool) or not hasattr(k, "__index__") or k < 1):
        raise ValueError(f"k must be a whole number, at least 1, not {k!r}")
    if isinstance(ranked, str | bytes | Mapping | Set):
        raise ValueError(f"the ranking is a {type(ranked).__name__}, which has no order of ids. Pass a list")
    left = dict(grades)
    return [left.pop(_id(document), 0.0) for document in list(as_python(ranked) or ())[:k]]


def _grades(relevant: Any) -> dict[str, float]:
    """Those above 0. The others are not relevant."""
    given = as_python(relevant)
    if isinstance(given, str) and given.lstrip().startswith(("[", "{")):
        raise ValueError(f"the relevant documents are one text: {given!r:.60}. Parse it, as with json.loads")
    if not isinstance(given, Mapping):
        is_collection = isinstance(given, Iterable) and not isinstance(given, str)
        given = dict.fromkeys(map(_id, given if is_collection else () if is_missing(given) else [given]), 1)
    grades = {_id(name): float(g) for name, g in given.items() if not is_missing(g) and float(g) > 0}
    grades.pop("", None)  # as a split of "d1," gives
    if not grades:
        raise ValueError("no document is relevant, so no ranking can be scored. Take the case out")
    return grades


def _id(document: Any) -> str:
    """The id 7 is the id "7", as a CSV file has it."""
    document = as_python(document.item() if getattr(document, "ndim", None) == 0 else document)
    if isinstance(document, float) and document.is_integer():
        document = int(document)
    if not isinstance(document, str | int) and type(document).__name__ != "UUID":
        raise ValueError(
            f"a document's id is text or a whole number, not {document!r:.60}. Pass the ids alone"
        )
    return str(document).strip()
