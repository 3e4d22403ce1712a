"""An ablation's components, or a grid's main effects and interactions, each with a finding."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow.compute as pc

from pytest_ablate import arrow_io
from pytest_ablate.stats.resample import ALPHA, FEWEST_GROUPS
from pytest_ablate.study.plan import Ablation
from pytest_ablate.text import count
from pytest_ablate.verdict import details
from pytest_ablate.verdict.comparer import Comparer
from pytest_ablate.verdict.estimate import Estimate, estimate
from pytest_ablate.verdict.figures import unit_of
from pytest_ablate.verdict.flags import Answers
from pytest_ablate.verdict.power import seed_noise
from pytest_ablate.verdict.result import Effect, Finding

CHURN = 0.05
"""The share of cases that must change, with at least a third of them each way, for a component to churn."""
MOSTLY_NOISE = 0.7


@dataclass(frozen=True)
class _Term:
    """One effect to estimate, as a contrast between arms."""

    name: str
    kind: Literal["component", "main", "interaction"]
    coefficients: dict[str, float]
    component: str | None = None
    """What `trial.touch` would call it, if it is something that is on or off."""
    twins: tuple[tuple[str, str], ...] = ()
    """The pairs of arms that differ in it alone."""


def effects(comparer: Comparer, answers: Answers) -> tuple[Effect, ...]:
    plan, completeness = comparer.plan, comparer.completeness
    assert plan.ablation
    terms = list(
        _components(plan.ablation) if plan.ablation.kind == "leave-one-out" else _grid_terms(plan.ablation)
    )
    contrasts = [[(completeness.baseline(arm), k) for arm, k in term.coefficients.items()] for term in terms]
    touched = _touched(comparer)

    def added(term: _Term, metric: str) -> float | None:
        means = [comparer.catalogue.mean(metric, completeness.arms[arm]) for arm in term.coefficients]
        if all(mean is None for mean in means):
            return None
        return sum(k * (mean or 0.0) for k, mean in zip(term.coefficients.values(), means, strict=True))

    found = []
    for term, each in zip(terms, estimate(comparer.catalogue[plan.metric], contrasts), strict=True):
        level = ALPHA / len(terms)
        found.append(
            Effect(
                term.name,
                term.kind,
                each.measure.sign * each.gain + 0.0,
                *details.as_measured(each, level),
                min(1.0, 2 * len(terms) * min(each.p(), each.p(-1))),
                each.wins,
                each.losses,
                added(term, "latency"),
                added(term, "cost"),
                *_finding(term, each, level, answers, touched),
            )
        )
    return tuple(found)


def _components(ablation: Ablation) -> Iterator[_Term]:
    full = next(iter(ablation.arms))
    for arm, levels in ablation.arms.items():
        for name in (name for name, level in levels.items() if level == "off"):
            yield _Term(name, "component", {arm: -1.0, full: 1.0}, name, ((arm, full),))


def _grid_terms(ablation: Ablation) -> Iterator[_Term]:
    """Each level is set against the first of its axis, averaged over all the other axes."""
    arms = ablation.arms
    first = next(iter(arms.values()))
    steps = [
        (axis, level)
        for axis in first
        for level in dict.fromkeys(levels[axis] for levels in arms.values())
        if level != first[axis]
    ]

    def coefficients(*chosen: tuple[str, str]) -> dict[str, float]:
        signs = {
            arm: np.prod([(levels[axis] == level) - (levels[axis] == first[axis]) for axis, level in chosen])
            for arm, levels in arms.items()
        }
        repeats = np.count_nonzero(list(signs.values())) / 2 ** len(chosen)
        return {arm: float(sign / repeats) for arm, sign in signs.items() if sign}

    for axis, level in steps:
        own = coefficients((axis, level))
        twins = zip((arm for arm in own if own[arm] < 0), (arm for arm in own if own[arm] > 0), strict=True)
        is_switch = {level.lower(), first[axis].lower()} in ({"true", "false"}, {"on", "off"})
        yield _Term(
            f"{axis}={level} vs {first[axis]}", "main", own, axis if is_switch else None, tuple(twins)
        )
    for one, other in itertools.combinations(steps, 2):
        if one[0] != other[0]:
            yield _Term(f"{'='.join(one)} × {'='.join(other)}", "interaction", coefficients(one, other))


def _touched(comparer: Comparer) -> set[str]:
    trial_index = comparer.completeness.trial_index
    if not trial_index.has("touched"):
        return set()
    column = trial_index.run.trials["touched"]
    codes, names = arrow_io.coded(pc.list_flatten(column))
    own = np.repeat(trial_index.case >= 0, np.maximum(arrow_io.integers(pc.list_value_length(column)), 0))
    return {names[code].as_py() for code in np.unique(codes[own]).tolist()}


def _finding(
    term: _Term, each: Estimate, level: float, answers: Answers, touched: set[str]
) -> tuple[Finding, str]:
    measure, wins, losses = each.measure, each.wins, each.losses
    record = f"it won {count(wins, 'case')} and lost {losses:,}"
    if each.differing >= FEWEST_GROUPS and each.lower(level) > 0:
        return "helps", record
    if each.differing >= FEWEST_GROUPS and each.upper(level) < 0:
        return "hurts", record
    if touched and term.component and term.component not in touched:
        return "bypassed", "trial.touch never saw it, so no trial reached it"
    if (
        term.twins
        and each.identical
        and all(answers.signature[a] == answers.signature[b] for a, b in term.twins)
    ):
        what = "output" if answers.has_outputs(term.twins[0][0]) else "score"
        if term.component in touched:
            return "dormant", f"it ran, and no {what} changed"
        return "dormant", f"no {what} changed" + (
            ". trial.touch would tell whether it ran" if bool(term.component) else ""
        )
    changed = wins + losses
    cancel = changed >= max(FEWEST_GROUPS, CHURN * len(each.gains)) and min(wins, losses) >= changed / 3
    noise = 0.0 if measure.trial_index.plan.max_seeds == 1 else seed_noise(each)
    if cancel and noise is None:
        return "not established", f"{record}. A second seed would tell whether that is churn or noise"
    if cancel and noise is not None and noise < MOSTLY_NOISE:
        return "churns", f"{record}, which cancel out"
    low, high = details.as_measured(each, level)
    if not np.isfinite([low, high]).all():
        return "not established", f"{count(each.groups, 'group')} cannot rule out an effect of any size"
    unit = unit_of(measure.trial_index.plan, measure.spec, *each.values)
    return "not established", f"an effect below {unit.delta(low)} or above {unit.delta(high)} is ruled out"
