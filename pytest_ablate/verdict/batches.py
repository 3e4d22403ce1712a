"""Figures that were measured once for a whole batch, whose cases are then no independent evidence."""

from __future__ import annotations

from collections.abc import Collection, Iterable

import numpy as np

from pytest_ablate import arrow_io
from pytest_ablate.stats.resample import Ints
from pytest_ablate.verdict.trial_index import Arm, TrialIndex


def batch_groups(trial_index: TrialIndex, arms: Iterable[Arm], columns: Collection[str]) -> Ints | None:
    """For each case, a number that it shares with the cases that were in a batch with it.

    None unless one of these columns holds shares of a batch's figure. A case in no batch keeps its group.
    """
    if not trial_index.has("batch"):
        return None
    trials = trial_index.run.trials
    codes, texts = arrow_io.coded(trials["batch_figures"])
    wanted = [code for code, text in enumerate(texts.to_pylist()) if {*text.split("\n")} & {*columns}]
    planned = np.concatenate([arm.planned[arm.planned >= 0] for arm in arms])
    if not len(batched := planned[np.isin(codes[planned], wanted)]):
        return None
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    cases, size = trial_index.case[batched], len(trial_index)
    alone = np.setdiff1d(np.arange(size), cases)
    batches = np.unique(arrow_io.floats(trials["batch"])[batched], return_inverse=True)[1]
    # The nodes are the cases, then the groups, then the batches.
    ends = np.concatenate([size + trial_index.group[alone], 2 * size + batches])
    links = coo_array((np.ones(len(ends)), (np.concatenate([alone, cases]), ends)), shape=(3 * size,) * 2)
    groups: Ints = np.unique(connected_components(links, directed=False)[1][:size], return_inverse=True)[1]
    return groups
