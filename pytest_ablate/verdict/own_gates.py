"""The gates on a candidate's own results, which need no baseline."""

from __future__ import annotations

import math

import numpy as np

from pytest_ablate.errors import InputError
from pytest_ablate.stats.resample import EPSILON
from pytest_ablate.study.gates import AtLeast, AtMost, MustPass
from pytest_ablate.text import count, some
from pytest_ablate.verdict import details
from pytest_ablate.verdict.evidence import Evidence, GateOutcome
from pytest_ablate.verdict.figures import unit_of


def bound(evidence: Evidence, gate: AtMost | AtLeast) -> GateOutcome:
    measure, candidate = evidence.estimate.measure, evidence.estimate.contrast[-1][0]
    value = evidence.estimate.values[-1] if evidence.estimate.labels else measure.value(candidate)
    if math.isnan(value):
        raise InputError(f"{gate} cannot be judged: {candidate.name} has no value of {evidence.subject}")
    sign = 1 if isinstance(gate, AtMost) else -1
    if sign * (value - gate.bound) <= EPSILON * min(1.0, abs(gate.bound) or 1.0):
        return GateOutcome("pass")
    own = measure.by_case(candidate)
    beyond = np.flatnonzero(sign * (own - gate.bound) > 0)
    found, limit = map(unit_of(evidence.plan, measure.spec, value, gate.bound).value, (value, gate.bound))
    if found == limit:
        found = f"just {'over' if sign > 0 else 'under'} {limit}"
    return GateOutcome(
        "fail",
        (f"{evidence.subject} is {found}, and must be {gate.kind.replace('-', ' ')} {limit}",),
        cases=details.named_cases(evidence.estimate, beyond[np.argsort(-sign * own[beyond], kind="stable")]),
    )


def must_pass(evidence: Evidence, gate: MustPass) -> GateOutcome:
    measure, candidate = evidence.estimate.measure, evidence.estimate.contrast[-1][0]
    trial_index = measure.trial_index
    if measure.scale is None:
        raise InputError(
            f"{gate} needs to know the top score, and these scores are not between 0 and 1. "
            "Declare scale=(low, high) (--scale LOW HIGH)."
        )
    wanted = trial_index.marked(gate.field) & (trial_index.look <= trial_index.last_look)
    scores = measure.values[candidate.planned]
    top = measure.scale[0 if measure.lower_is_better else 1]
    falls_short = (np.abs(scores - top) > EPSILON).any(axis=1)
    if len(failed := np.flatnonzero(wanted & falls_short)):
        ids = some([trial_index.case_id(case) for case in failed[:5]], len(failed))
        when = " on every seed" if len(candidate.seeds) > 1 else ""
        why = f"{len(failed):,} of {count(int(wanted.sum()), f'{gate.field} case')} did not pass{when}: {ids}"
        return GateOutcome("fail", (why,), cases=details.named_cases(evidence.estimate, failed))
    if len(unscored := np.flatnonzero(wanted & np.isnan(scores).any(axis=1))):
        ids = some([trial_index.case_id(case) for case in unscored[:5]], len(unscored))
        raise InputError(
            f"{gate} cannot be judged: {candidate.name} lacks a score on {count(len(unscored), 'case')} that "
            f"must pass ({ids}). Such a case must run on every seed, and cannot be skipped or excluded."
        )
    return GateOutcome("pass")
