"""Signs that a gated study ran to its end and still measured nothing, as when a model was unreachable."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from pytest_ablate.arrow_io import to_arrow
from pytest_ablate.stats.resample import Ints
from pytest_ablate.study.metrics import SCORE
from pytest_ablate.study.plan import INCUMBENT
from pytest_ablate.text import clip, count
from pytest_ablate.verdict.completeness import Completeness
from pytest_ablate.verdict.trial_index import NONE, Status

FEWEST_CASES = 10
NEARLY_EVERY = 0.9
"""The share of a strategy's trials that must have one output."""
NEAR_THE_FLOOR = 0.2
"""A share of the scale."""
_COMPARISON = re.compile(r"assert ([^(].*?) (?:==|in|is) (.*)")


def signs_of_breakage(completeness: Completeness) -> list[str]:
    """Why no gate can be trusted on these scores."""
    if np.count_nonzero(completeness.kept & ~completeness.trial_index.pairwise) < FEWEST_CASES:
        return []
    return [*_dead_baselines(completeness), *_one_output(completeness)]


def _trials(completeness: Completeness, strategy: str) -> Ints:
    index = completeness.baseline(strategy).planned[~completeness.trial_index.pairwise]
    trials: Ints = index[index != NONE]
    return trials


def _dead_baselines(completeness: Completeness) -> Iterator[str]:
    trial_index = completeness.trial_index
    for name in dict.fromkeys(
        pair[0] for pair in trial_index.plan.pairs if trial_index.plan.is_candidate(pair)
    ):
        if not len(trials := _trials(completeness, name)):
            continue
        # An error that on_error scored 0 hides a dead baseline just as well.
        column = "error" if (trial_index.status[trials] == Status.zeroed.value).all() else "assertion"
        messages = trial_index.codes(column)[trials]
        if (messages != NONE).all() and (not np.ptp(messages) or _one_side_repeats(completeness, name)):
            said = (
                clip(trial_index.run.trials[column][int(trials[0])].as_py(), 300)
                or "an assert with no message"
            )
            yield (
                f"the baseline {name} failed every case in the same words, so it probably did not work at "
                f"all: {said}. If it really is wrong on every case, return the score in place of asserting."
            )


def _one_side_repeats(completeness: Completeness, baseline: str) -> bool:
    """Whether each of the baseline's failed comparisons has the same value on one side, as its output.

    A value that another strategy's failures also repeat is the expected one, and no sign of anything.
    """
    said = completeness.trial_index.run.trials["assertion"]

    def repeated(strategy: str) -> set[tuple[int, str]]:
        messages = (
            said.take(to_arrow(_trials(completeness, strategy), pa.int64())).drop_null().unique().to_pylist()
        )
        found = map(_COMPARISON.fullmatch, messages)
        sides = [set(enumerate(match.groups())) if match else set() for match in found]
        return set.intersection(*sides) if sides else set()

    others = (repeated(name) for name in completeness.arms if name != baseline)
    return bool(repeated(baseline).difference(*others))


def _one_output(completeness: Completeness) -> Iterator[str]:
    trial_index, plan = completeness.trial_index, completeness.trial_index.plan
    if not (trial_index.has("output_hash") or trial_index.has("pred")):
        return
    low, high = plan.scale or (0.0, 1.0)
    outputs = trial_index.codes("output_hash" if trial_index.has("output_hash") else "pred")
    for name in completeness.arms:
        trials = _trials(completeness, name)
        if name in plan.controls or name in plan.excluded or (name == INCUMBENT and not len(trials)):
            continue
        scores = trial_index.column(SCORE)[trials]
        if np.isnan(scores).all():
            return
        share = (np.nanmean(scores) - low) / (high - low)
        if (1 - share if completeness.lower_is_better else share) > NEAR_THE_FLOOR:
            return
        commonest = np.bincount(outputs[trials] + 1, minlength=2)[1:].max()
        if name != INCUMBENT and commonest < NEARLY_EVERY * len(trials):  # the ledger keeps no outputs
            return
    yield (
        f"every strategy gave one output to nearly all {count(int(completeness.kept.sum()), 'case')}, "
        "and scored near the floor. That is what an outage looks like when the application catches it: "
        "see the output with --ablate-case or `ablate show`."
    )
