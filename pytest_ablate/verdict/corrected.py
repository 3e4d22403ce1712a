"""A comparison of a judge's scores, corrected by people's labels."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pytest_ablate.errors import InputError
from pytest_ablate.stats import correction
from pytest_ablate.stats.resample import EPSILON, Floats
from pytest_ablate.store.run import Label, LabelSheet
from pytest_ablate.verdict import details
from pytest_ablate.verdict.comparison import LabelCheck
from pytest_ablate.verdict.estimate import Estimate
from pytest_ablate.verdict.label_sample import Drawn, matched, require_outputs
from pytest_ablate.verdict.trial_index import TIE


@dataclass(frozen=True, eq=False, kw_only=True)
class Corrected(Estimate):
    """The gain, the values and the interval are corrected. What describes single cases is the judge's."""

    judged: Estimate
    correction: correction.Correction
    span: float
    """The size of the scale, of which the correction's figures are shares."""
    agreements: tuple[float, float]
    correlation: float

    @property
    def uncorrected(self) -> Estimate:
        return self.judged

    @property
    def identical(self) -> bool:
        return False

    def lower(self, alpha: float) -> float:
        return self._end([self.correction.lower(alpha) * self.span], self.gain, alpha)

    def upper(self, alpha: float) -> float:
        return -self._end([-self.correction.upper(alpha) * self.span], -self.gain, alpha)

    def p(self, sign: int = 1) -> float:
        return self.correction.p(sign)

    def cautious(self, alpha: float) -> float:
        return min(self.lower(alpha), self.gain - self.judged.gain + self.judged.cautious(alpha))

    def check(self, alpha: float) -> LabelCheck:
        judged = self.judged
        return LabelCheck(
            self.labels,
            *self.agreements,
            self.correlation,
            judged.values[0],
            judged.values[1],
            judged.measure.sign * judged.gain + 0.0,
            *details.as_measured(judged, alpha),
        )


def corrected(judged: Estimate, sheet: LabelSheet, of_score: Estimate) -> Corrected:
    """`of_score` is the same pair's estimate of the mean score, from whose cases the sheet was drawn."""
    measure = judged.measure
    require_outputs(of_score)
    rows = [(drawn, label) for drawn, label in matched(sheet, of_score) if judged.cases[drawn.case]]
    if len(rows) < correction.FEWEST_LABELS:
        raise InputError(
            f"{sheet.name} has {len(rows)} cases with a value of {measure.name}, and a correction takes "
            f"{correction.FEWEST_LABELS}. Label more."
        )
    if measure.scale is None:
        raise InputError("labels need to know the scale of the scores. Declare scale=(low, high) (--scale).")
    span = measure.scale[1] - measure.scale[0]
    judges = measure.values[np.array([drawn.trials for drawn, _ in rows])]
    people = np.array([_scores(drawn, label, measure.scale) for drawn, label in rows])
    _require_same_scale(sheet, judged, people)
    places = (np.cumsum(judged.cases) - 1)[[drawn.case for drawn, _ in rows]]
    sample = correction.Sample(places, *(measure.sign * (t[:, 1] - t[:, 0]) / span for t in (judges, people)))
    weights, group = measure.weights(judged.cases), measure.group[judged.cases]
    found = correction.correct(judged.gains / span, weights, group, sample)
    residuals = np.average(people - found.trust * judges, axis=0, weights=weights[places])
    fields = {field.name: getattr(judged, field.name) for field in dataclasses.fields(judged) if field.init}
    fields |= {
        "values": tuple((found.trust * np.array(judged.values) + residuals).tolist()),
        "gain": found.gain * span,
        "differing": max(judged.differing, len(np.unique(group[places][np.abs(sample.labelled) > EPSILON]))),
        "flipped": None,
        "ratios": (),
        "labels": len(rows),
    }
    before, after = (1 - np.abs(people - judges).mean(axis=0) / span).tolist()
    return Corrected(
        **fields,
        judged=judged,
        correction=found,
        span=span,
        agreements=(before, after),
        correlation=_correlation(sample.judged, sample.labelled),
    )


def _require_same_scale(sheet: LabelSheet, judged: Estimate, people: Floats) -> None:
    """Labels of pass and fail are 1 and 0, which may be neither the best score nor the worst."""
    measure = judged.measure
    assert measure.scale
    is_other_scale = measure.scale != (0, 1) and (sheet.has_words or np.isin(people, (0, 1)).all())
    if is_other_scale or (sheet.has_words and measure.lower_is_better):
        worst, best = measure.scale[:: measure.sign]
        raise InputError(
            f"{sheet.name} scores outputs as yes or no, and the judge's run from {worst:g}, the worst, "
            f"to {best:g}, the best. Write numbers on that scale."
        )


def _scores(drawn: Drawn, label: Label, scale: tuple[float, float]) -> Sequence[float]:
    """The baseline's and the candidate's. A pairwise task asks only which is higher."""
    before, after = (label.b, label.a) if drawn.is_swapped else (label.a, label.b)
    if drawn.trials[0] == TIE:
        return 0.5, 0.5 + 0.5 * float(np.sign(after - before))
    for score in (before, after):
        if not scale[0] <= score <= scale[1]:
            raise InputError(
                f"{label.where}: the score {score:g} is not on the judge's scale of {scale[0]:g} to "
                f"{scale[1]:g}. Use that scale, or declare another with scale=(low, high) (--scale)."
            )
    return before, after


def _correlation(one: Floats, other: Floats) -> float:
    return float(np.corrcoef(one, other)[0, 1]) if min(one.std(), other.std()) > EPSILON else math.nan
