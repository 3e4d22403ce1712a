"""Whether the labels that a judge was passed show that it favours the candidate."""

from __future__ import annotations

import numpy as np

from pytest_ablate.stats.resample import row_means, z_score
from pytest_ablate.store.record import METRIC
from pytest_ablate.verdict.estimate import Estimate
from pytest_ablate.verdict.trial_index import TIE

_FAVOURS = 1.645
"""The z at which a judge is taken to be more lenient with the candidate: one-sided, at 5%."""


def leniency(estimate: Estimate) -> float | None:
    """How much more the judge overrates the candidate than the baseline, by the labels that it was passed.

    None unless that is beyond chance.
    """
    trial_index = estimate.measure.trial_index
    if "judge_leniency" not in trial_index.logged:
        return None
    values = trial_index.column(METRIC + "judge_leniency").copy()
    values[TIE] = 0.0  # a preference is the candidate's lead already
    before, after = (row_means(values[arm.planned]) for arm, _ in estimate.contrast)
    before = np.where(trial_index.pairwise & np.isnan(after), np.nan, before)
    if np.isnan(before).all() or np.isnan(after).all():
        return None
    usual = np.nanmean([before, after])
    shares = [np.nan_to_num(side - usual) / np.count_nonzero(~np.isnan(side)) for side in (before, after)]
    sums = np.bincount(trial_index.group, shares[1] - shares[0]).astype(np.float64)
    # Where a lower score is better, nothing says which way the judge's grade counts.
    z = abs(z_score(sums)) if estimate.measure.lower_is_better else z_score(sums)
    return abs(float(sums.sum())) if z >= _FAVOURS else None
