"""The scores of a table that has only gold values and predictions: whether each prediction is right."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from pytest_ablate.errors import InputError
from pytest_ablate.study.metrics import MetricSpec
from pytest_ablate.text import YES_OR_NO_LABELS, some

_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,14})(?:\.\d+)?(?:e-?\d+)?")
_FEWEST_TO_A_CLASS = 5
"""With fewer cases to each gold value on average, the values are free answers and not classes."""


def score_predictions(
    gold: pa.Array, pred: pa.Array, strategies: pa.Array, metric: MetricSpec, where: Callable[[int], str]
) -> tuple[pa.Array, pa.Array]:
    """Each row's score, and its prediction as the metric takes it.

    A row without a prediction has no score. To count it as wrong would let a candidate pass because the
    baseline's results have gaps. Only for BLEU and chrF is an empty text a prediction like any other.
    """
    said, right = pred.dictionary_encode(), gold.dictionary_encode()
    texts = said.dictionary.to_pylist()
    likeliest = [_likeliest(text) for text in texts]
    golds = right.dictionary.to_pylist()
    is_yes_or_no = all(name.casefold() in YES_OR_NO_LABELS for name in golds)
    numbering: dict[str | float, int] = {}

    def numbered(names: list[str], indices: pa.Array) -> pa.Array:
        numbers = [numbering.setdefault(_as_class(name, is_yes_or_no), len(numbering)) for name in names]
        return pa.array(numbers, pa.int64()).take(indices)

    gold_class = numbered(golds, right.indices)
    classes = len(numbering)  # the gold classes have the lowest numbers
    pred_class = numbered(likeliest, said.indices)
    hits = pc.equal(gold_class, pred_class).cast(pa.float64())
    if metric.reads_texts:
        return hits.fill_null(0.0), pred
    if not metric.reads_classes:
        return hits, pred
    is_fraction = pa.array([isinstance(own, float) and own % 1 > 0 for own in numbering], pa.bool_())
    is_stray = pc.greater_equal(pred_class, classes)
    stray_fractions = pc.and_(is_stray, is_fraction.take(pred_class))
    if 2 * stray_fractions.true_count > len(pred):
        row = pc.index(stray_fractions, True).as_py()
        raise InputError(
            f"{where(row)}: the predictions are probabilities or other fractions, such as "
            f"{pred[row].as_py()!r:.40}, and not classes. Predict the class, or name a metric such as "
            "rmse, auc or log_loss."
        )
    if classes * _FEWEST_TO_A_CLASS <= len(gold) / len(strategies.unique()):
        _require_gold_classes(gold, pred, strategies, is_stray, where)
    if metric.kind not in ("labelled", "balanced_accuracy"):
        return hits, pred  # any probabilities stay, for the other metrics that a reader may ask for
    return hits, pa.array(likeliest, pa.string()).take(said.indices)


def _require_gold_classes(
    gold: pa.Array, pred: pa.Array, strategies: pa.Array, is_stray: pa.Array, where: Callable[[int], str]
) -> None:
    """A strategy that spells every class in another way would score 0, and any other would beat it."""
    matching = strategies.filter(pc.invert(is_stray)).unique()
    never_matches = pc.and_(is_stray, pc.invert(pc.is_in(strategies, matching))).fill_null(False)
    if never_matches.true_count:
        row = int(np.argmax(never_matches.to_numpy(zero_copy_only=False)))
        classes = some(sorted(gold.drop_null().unique().to_pylist()))
        name = strategies[row].as_py() or "this strategy"
        raise InputError(
            f"{where(row)}: {name:.60} predicts {pred[row].as_py()!r:.40}, and never one of the gold "
            f"classes ({classes}). Spell its classes as gold does."
        )


def _likeliest(text: str) -> str:
    """The text itself, unless it holds a probability for each class."""
    if text.startswith("{"):
        with suppress(ValueError):
            chances = orjson.loads(text)
            if all(type(chance) in (int, float) for chance in chances.values()):
                return str(max(chances, key=chances.__getitem__))
    return text


def _as_class(text: str, is_yes_or_no: bool) -> str | float:
    """The same for "3" and "3.0", and for "True", "yes" and "1", as the metrics on classes have it."""
    if is_yes_or_no and text.casefold() in YES_OR_NO_LABELS:
        return float(YES_OR_NO_LABELS[text.casefold()])
    return float(text) if _NUMBER.fullmatch(text) else text
