"""What a study's model calls came to, and on which cases two strategies made different ones."""

from __future__ import annotations

import numpy as np

from pytest_ablate.stats.resample import Ints
from pytest_ablate.verdict.comparison import Divergence
from pytest_ablate.verdict.completeness import Completeness
from pytest_ablate.verdict.result import CallCounts
from pytest_ablate.verdict.trial_index import NONE, TrialIndex


def count_calls(trial_index: TrialIndex) -> CallCounts:
    """Of every trial that ran, whether or not it takes part in the verdict."""
    ran = np.concatenate([trial_index.trials_of(name) for name in trial_index.plan.strategies])

    def values(column: str) -> np.ndarray:
        return (
            np.sort(np.nan_to_num(trial_index.column(column)[ran]))
            if trial_index.has(column)
            else np.zeros(0)
        )

    sent, shared, reused = (int(values(name).sum()) for name in ("sent", "shared", "reused"))
    return CallCounts(
        sent + shared + reused,
        sent,
        shared,
        reused,
        spent=None if values("unpriced").any() else float(values("spent").sum()),
        saved=float(values("saved").sum()),
        oldest=float(values("reply_age").max(initial=0.0)),
        refused=int(values("refused").sum()),
        failed=int(values("failed").sum()),
    )


def divergences(completeness: Completeness, pair: tuple[str, str]) -> tuple[Divergence, ...] | None:
    """None unless both sides ran here, and a call of either was seen."""
    trial_index, arms = completeness.trial_index, completeness.arms
    if not trial_index.has("requests") or not set(pair) <= set(trial_index.plan.strategies):
        return None
    old, new = (arms[name].index for name in pair)
    if old.shape != new.shape:
        return None
    codes, are_paired = trial_index.codes("requests"), (old >= 0) & (new >= 0)
    if not (are_paired & ((codes[old] != NONE) | (codes[new] != NONE))).any():
        return None
    found: dict[int, Divergence] = {}
    for case, column in np.argwhere(are_paired & (codes[old] != codes[new])).tolist():
        if case not in found:
            before, after = (_requests(trial_index, index, case, column) for index in (old, new))
            if places := [place for place in first_apart(before, after) if place is not None]:
                found[case] = Divergence(int(trial_index.rows[case]), completeness.seeds[column], places[-1])
    return tuple(found.values())


def first_apart(before: list[str], after: list[str]) -> tuple[int | None, int | None]:
    """On each side, the first request that the other lacks. Calls made side by side start in any order."""
    return _first_not_in(before, after), _first_not_in(after, before)


def _first_not_in(own: list[str], other: list[str]) -> int | None:
    left = other.copy()
    for place, request in enumerate(own):
        if request not in left:
            return place
        left.remove(request)
    return None


def _requests(trial_index: TrialIndex, index: Ints, case: int, column: int) -> list[str]:
    return str(trial_index.run.trials["requests"][int(index[case, column])].as_py() or "").split()
