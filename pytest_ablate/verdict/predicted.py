"""The built-in metrics of predicted numbers, probabilities and texts, such as RMSE, log loss and BLEU."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pytest_ablate.errors import InputError
from pytest_ablate.stats import predictions as formulas
from pytest_ablate.stats.resample import Floats, Ints, Statistic
from pytest_ablate.study.metrics import MetricSpec
from pytest_ablate.verdict.labels import parsed
from pytest_ablate.verdict.measure import Measure, Sample
from pytest_ablate.verdict.predictions import Predictions

_FEW_CASES = 1_000
"""Beyond it, ranking every draw anew is slow."""


def predicted_measure(spec: MetricSpec, given: Predictions, column: Callable[[str], Floats]) -> Measure:
    if spec.reads_texts:
        return _of_texts(spec, given)
    if spec.of in ("log_loss", "brier", "ece"):
        return _of_probabilities(spec.of, given, column(spec.argument) if spec.argument else None)
    return _of_numbers(spec.of, given)


def error_measure(
    given: Predictions, errors: Floats, build: Callable[[Sample], Statistic] | None = None
) -> Measure:
    """An error has no worst value, so its rules are shares of the baseline's own."""
    largest = float(errors[given.used].max()) or 1.0
    return Measure(given.trial_index, errors, scale=(0.0, largest), build=build, is_relative=True)


def _of_numbers(name: str, given: Predictions) -> Measure:
    trial_index, (gold, pred) = given.trial_index, given.numbers()
    errors = np.abs(pred - gold)
    if name == "mae":
        return error_measure(given, errors)
    if name == "rmse":
        return error_measure(given, errors, lambda s: formulas.root_mean_square(s.rows, errors[s.trials]))
    formula = formulas.r2 if name == "r2" else formulas.spearman
    if name == "spearman":
        # Case by case, it is the two ranks that should be close, on whatever scale the predictions are.
        ranks = [given.ranks(values) for values in (gold, pred)]
        values = 1 - 6 * np.square(ranks[0] - ranks[1])
    else:
        values = 1 - np.square(errors) / (float(gold[given.used].var()) or 1.0)

    def varies(cases: Ints) -> bool:
        return len(np.unique(given.labels.case_gold[cases])) > 1

    return Measure(
        trial_index,
        values,
        scale=(0, 1),
        build=lambda s: formula(s.rows, gold[s.trials], pred[s.trials]),
        is_informative=varies,
        is_slow=name == "spearman" and len(trial_index) > _FEW_CASES,
    )


def _of_probabilities(name: str, given: Predictions, logged: Floats | None) -> Measure:
    found = given.probabilities(logged)
    if name == "brier":
        return error_measure(given, found.squared_error)
    if name == "log_loss":
        least = np.finfo(np.float64).eps  # as scikit-learn has it
        return error_measure(given, -np.log(np.clip(found.of_gold, least, 1 - least)).round(12))
    return error_measure(
        given,
        np.abs(found.happened - found.stated),
        lambda s: formulas.calibration_error(s.rows, found.stated[s.trials], found.happened[s.trials]),
    )


def _of_texts(spec: MetricSpec, given: Predictions) -> Measure:
    """sacrebleu counts each sentence's n-grams once. A draw only adds those counts up."""
    pairs, place = given.distinct()
    references = [_references(gold, given.labels.are_lists) for gold, _ in pairs]
    counts = np.array(_count(spec, references, [pred for _, pred in pairs]), np.float64)
    formula = formulas.bleu if spec.of == "bleu" else formulas.chrf

    def build(sample: Sample) -> Statistic:
        sums = np.stack([sample.rows.sums(column) for column in counts[place[sample.trials]].T], axis=1)
        sizes = sample.rows.sums()
        return lambda weights: np.where(weights @ sizes > 0, formula(weights @ sums), np.nan)

    return Measure(given.trial_index, np.append(formula(counts), np.nan)[place], scale=(0, 100), build=build)


def _references(gold: str, are_lists: bool) -> tuple[str, ...]:
    listed: Any = parsed(gold) if are_lists else None
    is_list = isinstance(listed, list) and listed and all(isinstance(text, str) for text in listed)
    return tuple(listed) if is_list else (gold,)


def _count(spec: MetricSpec, references: list[tuple[str, ...]], outputs: list[str]) -> list[list[int]]:
    try:
        from sacrebleu.metrics import BLEU, CHRF
    except ImportError:
        raise InputError(f'{spec.of} needs sacrebleu: pip install "pytest-ablate[text]".') from None
    # sacrebleu has no public way to a sentence's counts. Its own significance tests take them so.
    scorer: Any = BLEU(tokenize=spec.argument) if spec.of == "bleu" else CHRF()
    counts, last, counted = [], None, None
    for texts, output in zip(references, outputs, strict=True):
        if texts != last:  # the outputs of one reference come together
            last, counted = texts, scorer._extract_reference_info([*map(scorer._preprocess_segment, texts)])
        counts.append(scorer._compute_segment_statistics(scorer._preprocess_segment(output), counted))
    return counts
