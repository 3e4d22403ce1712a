"""The capability guard: rules 2 and 3 for each capability, and whether noise could explain a breach."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pytest_ablate.errors import InputError
from pytest_ablate.stats import guard, resample
from pytest_ablate.stats.resample import EPSILON, Bools, Floats, row_means
from pytest_ablate.stats.sequential import BOUNDS
from pytest_ablate.store.run import Best
from pytest_ablate.study.gates import GateV2, GuardingGate, LiteralV2, NoRegression
from pytest_ablate.study.plan import INCUMBENT
from pytest_ablate.text import some
from pytest_ablate.verdict.comparison import Capability
from pytest_ablate.verdict.estimate import Estimate
from pytest_ablate.verdict.measure import contributions

EXACT_REPEATS = 30
_NO_BEST = Best(0.0, 0)


@dataclass(frozen=True)
class Suite:
    """The delta over all cases and every seed, top-ups included, as a share of the scale."""

    gain: float
    error: float
    """Its standard error from noise between seeds, with one more trial that lost all it could."""
    trials: int
    is_repeated: bool
    clearance: float
    """How many standard errors it must be away from the largest drop."""
    span: float
    """The scale's size. For a metric that has none, the baseline's value."""


@dataclass(frozen=True)
class Guard:
    """Rules 2 and 3 on each capability of one pair of strategies."""

    capabilities: tuple[Capability, ...] = ()
    exact: bool = False
    """Whether the scores are taken to have no noise: every repeat agrees, or none can be had."""
    unrepeatable: bool = False
    unseen: tuple[str, ...] = ()
    """After an early stop: capabilities whose remaining cases could still make a breach."""
    likely_unchanged: frozenset[str] = frozenset()
    """Capabilities that look more like an unchanged system's than like a drop, in breach or not."""
    suite: Suite | None = None

    def having(self, status: str) -> list[Capability]:
        return [capability for capability in self.capabilities if capability.status == status]


def repeats_agree(table: Floats) -> bool:
    return not (np.fmax.reduce(table, axis=1) - np.fmin.reduce(table, axis=1) > EPSILON).any()


def count_repeats(table: Floats) -> int:
    return int(np.maximum(guard.repeats(table) - 1, 0).sum())


def guard_capabilities(estimate: Estimate, gate: GuardingGate | None) -> Guard:
    """Without a gate it describes: the usual floors, and no status."""
    if not estimate.groups:
        return Guard()
    pair = _Pair(estimate)
    described = pair.describe(gate or GateV2())
    if gate is None:
        return Guard(described)
    measure, trial_index = estimate.measure, estimate.measure.trial_index
    stopped_at = trial_index.stopped_at
    trials = {arm.name: measure.values[arm.index[estimate.cases]] for arm, _ in estimate.contrast}
    repeated = sum(count_repeats(table) for name, table in trials.items() if name != INCUMBENT)
    unrepeatable = trial_index.plan.max_seeds == 1 and not repeated and not stopped_at
    agree = all(map(repeats_agree, [*trials.values(), *pair.whole]))
    exact = unrepeatable or (agree and repeated >= EXACT_REPEATS and not stopped_at)
    suite = pair.suite() if isinstance(gate, NoRegression) else None
    if measure.scale is None:
        return Guard(described, exact, unrepeatable, suite=suite)
    if pair.undefined.any():
        names = some(c.name for c, undefined in zip(described, pair.undefined, strict=True) if undefined)
        raise InputError(
            f"{gate} cannot be judged: {measure.name} has no value on the cases of the capability {names}. "
            "Merge it with another capability, or use no_worse_than, which judges the overall value alone."
        )
    breach = np.array([capability.breach for capability in described])
    if isinstance(gate, LiteralV2) or exact:
        confirmed = pair.confirm_exactly(gate)
        cleared = unchanged = ~confirmed
    else:
        confirmed, cleared = pair.test(breach, gate)
        unchanged = pair.fits_unchanged(gate)
        if agree:  # these scores may yet prove exact, and then any breach counts
            unchanged &= ~breach
    statuses = np.where(confirmed, "confirmed", np.where(cleared, "cleared", "unresolved")).tolist()
    judged = tuple(replace(c, status=status) for c, status in zip(described, statuses, strict=True))
    unseen = pair.unseen(gate, stopped_at) if stopped_at else ()
    return Guard(
        judged, exact, unrepeatable, unseen, frozenset(itertools.compress(pair.names, unchanged)), suite
    )


def looks_of(gate: GuardingGate, planned: int, most: int) -> tuple[int, ...]:
    """The numbers of seeds at which this gate looks at a capability."""
    looks = guard.sequential_looks if isinstance(gate, NoRegression) else guard.doubling_looks
    return looks(planned, most)


class _Pair:
    """Two strategies on their shared cases, top-ups included. Tables hold shares of the scale, best at 1."""

    def __init__(self, estimate: Estimate) -> None:
        self.estimate, self.measure, self.trial_index = (
            estimate,
            estimate.measure,
            estimate.measure.trial_index,
        )
        arms = [arm for arm, _ in estimate.contrast]
        found = contributions(self.measure, arms, estimate.cases)
        self.layout, self.codes, self.by_case = found.layout, found.codes, found.by_case
        self.names = [self.trial_index.capabilities[code] for code in self.codes]
        capability = self.layout.capability
        has_no_value = np.isinf(np.hstack(found.tables)).any(axis=1)
        self.undefined: Bools = np.bincount(capability, has_no_value) > 0
        tables = [np.where(np.isinf(table), np.nan, table) for table in found.tables]
        self.worst, self.span = self._scales(self.layout.mean(row_means(tables[0])))
        self.whole = [
            (table - self.worst[capability, None]) / self.span[capability, None] for table in tables
        ]
        self.before, self.after = self.whole
        self.paired = estimate.paired
        if self.paired:
            lone = np.isnan(self.before + self.after)
            # A metric can be lacking on different seeds. Without a shared one, each side keeps its own.
            self.paired = not lone.all(axis=1).any()
            if self.paired:
                self.before, self.after = (np.where(lone, np.nan, table) for table in self.whole)
        self.sizes = np.bincount(capability)
        self.base, self.own = (self.layout.mean(row_means(table)) for table in (self.before, self.after))
        self.seeds = self._most_repeats(self.after)

        promoted = self.trial_index.state.best.get(self.measure.name, {}) if arms[0].name == INCUMBENT else {}
        self.promoted = [promoted.get(name, _NO_BEST) for name in self.names]
        self.best_error = np.array([best.error for best in self.promoted]) / np.abs(self.span)
        leads = np.array([best.lead - best.error * guard.expected_best(best.among) for best in self.promoted])
        self.best = self.base + np.maximum(leads, 0.0) / np.abs(self.span)
        """The best promoted score, less what luck adds to the best of many; and no lower than `base`."""

    def breaks(self, gate: GuardingGate, reference: Floats) -> tuple[Bools, Bools]:
        """Which capabilities break rule 2, and which rule 3, against these scores."""
        relative, absolute = _floors(gate, reference)
        return self.own < relative - EPSILON, self.own < absolute - EPSILON

    def describe(self, gate: GuardingGate) -> tuple[Capability, ...]:
        ruled = self.measure.scale is not None
        # A breach of the baseline's own floors is told as that. Any other floor is the best score's.
        from_best = (self.best > self.base + EPSILON) & ~np.logical_or(*self.breaks(gate, self.base))
        reference = np.where(from_best, self.best, self.base)
        second, third = self.breaks(gate, reference)
        base, own, best, floor = (
            (self.worst + self.span * share).tolist()
            for share in (self.base, self.own, self.best, np.maximum(*_floors(gate, reference)))
        )
        errors = guard.mean_error(self.layout, self.before) * np.abs(self.span)
        described = []
        for i, name in enumerate(self.names):
            rules = tuple(rule for rule, broken in ((2, second), (3, third)) if ruled and broken[i])
            described.append(
                Capability(
                    name,
                    base[i],
                    own[i],
                    delta=0.0 if abs(own[i] - base[i]) <= EPSILON else own[i] - base[i],
                    breach=bool(rules),
                    cases=int(self.sizes[i]),
                    seeds=int(self.seeds[i]),
                    floor=floor[i] if ruled else None,
                    rules=rules,
                    shortfall=abs(own[i] - floor[i]) if rules else 0.0,
                    best=best[i] if ruled and from_best[i] else None,
                    best_receipt=self.promoted[i].receipt if ruled and from_best[i] else None,
                    by_case=bool(self.by_case[i]),
                    baseline_error=float(errors[i]),
                )
            )
        return tuple(described)

    def confirm_exactly(self, gate: GuardingGate) -> Bools:
        """The breaches of scores that have no noise. An earlier best score may have had some."""
        margin = guard.z_of(guard.FALSE_ALARM_BEST / len(self.codes)) * self.best_error
        of_best = np.logical_or(*self.breaks(gate, self.best)) & (self.own <= self.best - margin)
        confirmed: Bools = np.logical_or(*self.breaks(gate, self.base)) | of_best
        return confirmed

    @cached_property
    def variance(self) -> Floats:
        return self._variance(self.layout, self.before, self.after)

    def test(self, breach: Bools, gate: GuardingGate) -> tuple[Bools, Bools]:
        """Which breaches are confirmed, and which capabilities are cleared."""
        plan = self.trial_index.plan
        looks = len(looks_of(gate, len(plan.seeds), max(plan.max_seeds, int(self.seeds.max()))))
        level = guard.confirming_level(len(self.codes), looks, paired=self.paired)
        confirmed = self._beyond_noise(gate, self.base, self.variance, level)
        if (self.best > self.base).any():
            level = guard.share_of(guard.FALSE_ALARM_BEST, len(self.codes), looks)
            # The incumbent's noise is in `variance`. That of a noisier best score takes its place.
            extra = np.maximum(self.best_error**2 - guard.mean_error(self.layout, self.before) ** 2, 0.0)
            confirmed |= self._beyond_noise(gate, self.best, self.variance + extra, level)
        # Hosted models are noisy even at temperature 0, so a breach is repeated before it is believed.
        can_repeat = (self.seeds == 1) & (plan.max_seeds > len(plan.seeds))
        error = np.sqrt(self.variance + (self.sizes * self.seeds) ** -2.0)
        is_clear = self.own - self.base - guard.CLEARANCE * error > -gate.max_drop
        return confirmed & ~can_repeat, ~breach & (
            is_clear | (self.seeds == 1) | self._cleared_at_first(gate)
        )

    def fits_unchanged(self, gate: GuardingGate) -> Bools:
        stored = None if self.paired else self._most_repeats(self.before)
        drop = np.minimum(gate.max_drop, 2 * gate.tolerance * np.abs(self.best))
        sampled, planned = guard.Sampled(self.sizes, self.seeds, stored), len(self.trial_index.plan.seeds)
        return guard.fits_unchanged(self.own - self.best, self.variance, sampled, drop, planned)

    def suite(self) -> Suite:
        """All cases as one capability. Where the metric is no mean, its value is the capabilities' mean."""
        before, after, span = self.before, self.after, float(np.abs(self.span).mean())
        if self.measure.scale is None:
            span = abs(self.estimate.values[0]) or abs(self.estimate.values[1]) or 1.0
            sizes = np.abs(self.span[self.layout.capability, None]) / span
            before, after = before * sizes, after * sizes
        known = ~np.isnan(row_means(before) + row_means(after))
        if not known.any():
            return Suite(0.0, math.inf, 0, False, guard.CLEARANCE, span)
        group = self.measure.group[self.estimate.cases][known]
        # A recomputed metric's noise is that of its bundles of cells.
        cell = self.layout.cell[known] if self.measure.build else group
        layout = guard.Layout(np.zeros_like(cell), cell, self.measure.weights(self.estimate.cases)[known])
        before, after = before[known], after[known]
        gain = float(layout.mean(row_means(after) - row_means(before))[0])
        trials = int(guard.repeats(after).sum())
        error = math.sqrt(self._variance(layout, before, after)[0] + trials**-2.0)
        clearance = guard.suite_clearance(self.seeds.min() / len(self.trial_index.plan.seeds))
        return Suite(gain, error, trials, bool(self.seeds.min() > 1), clearance, span)

    def _variance(self, layout: guard.Layout, before: Floats, after: Floats) -> Floats:
        if self.paired:
            return guard.paired_variance(layout, after - before)
        return guard.unpaired_variance(layout, before, after)

    def _most_repeats(self, table: Floats) -> Floats:
        most = np.zeros(len(self.codes))
        np.maximum.at(most, self.layout.capability, guard.repeats(table))
        return most

    def _cleared_at_first(self, gate: GuardingGate) -> Bools:
        """With one planned seed, no breach on it clears a capability, even if the whole suite runs again."""
        if len(self.trial_index.plan.seeds) > 1:
            return np.zeros(len(self.codes), np.bool_)
        reference = self.layout.mean(self.before[:, 0]) if self.paired else self.best
        cleared: Bools = self.layout.mean(self.after[:, 0]) >= np.maximum(*_floors(gate, reference)) - EPSILON
        return cleared

    def unseen(self, gate: GuardingGate, look: int) -> tuple[str, ...]:
        """Where the finite-population lower bound, at this look's level, is not above both floors."""
        total = np.bincount(self.trial_index.capability)
        left = np.bincount(self.trial_index.capability, self.trial_index.look > look)
        gains = row_means(self.after) - row_means(self.before)
        variance = self.layout.squares(gains[:, None]) + self.sizes**-2.0
        lowest = self.own - BOUNDS[look - 1] * np.sqrt(variance * (left / total)[self.codes])
        doubted = left > 0
        doubted[self.codes] &= lowest < np.maximum(*_floors(gate, self.best)) - EPSILON
        return tuple(self.trial_index.capabilities[code] for code in np.flatnonzero(doubted))

    def _scales(self, baseline: Floats) -> tuple[Floats, Floats]:
        """For each capability, the metric's worst value, and the way from there to its best."""
        low, high = self.measure.scale or (0.0, 1.0)
        worst, span = (high, low - high) if self.measure.lower_is_better else (low, high - low)
        # A ratio or an error has no scale, so its rules are shares of the baseline's own.
        relative = self.measure.is_relative & ~self.by_case & (np.abs(baseline) > 0)
        spans = np.where(relative, self.measure.sign * np.abs(baseline), span)
        return np.where(relative, baseline - spans, worst), spans

    def _beyond_noise(self, gate: GuardingGate, reference: Floats, variance: Floats, level: float) -> Bools:
        """The breaches against these scores that neither the cases' noise nor a run's can explain."""
        gain = self.own - reference
        found: Bools = np.logical_or(*self.breaks(gate, reference))
        found &= gain <= -guard.z_of(level) * np.sqrt(variance)
        for capability in np.flatnonzero(found).tolist():
            found[capability] = gain[capability] <= -self._run_noise(capability, level)
        return found

    def _run_noise(self, capability: int, level: float) -> float:
        """How far seeds that shift whole runs could move this capability, where there is a sign of them."""
        own = self.layout.capability == capability
        sides = [self.after - self.before] if self.paired else [self.before, self.after]
        tables = [resample.filled(table[own]) for table in sides]
        if not self.estimate.shift and not any(map(resample.shifts_runs, tables)):
            return 0.0
        shift = resample.shift([(table * self.layout.share[own, None]).sum(axis=0) for table in tables])
        return shift.half(level) if shift else 0.0


def _floors(gate: GuardingGate, reference: Floats) -> tuple[Floats, Floats]:
    """Of rule 2 and of rule 3. A reference below 0, as R² can be, has its floors below it too."""
    return reference - gate.tolerance * np.abs(reference), reference - gate.max_drop
