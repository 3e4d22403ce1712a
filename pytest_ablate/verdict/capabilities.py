"""The capability guard: rules 2 and 3 for each capability, and whether noise could explain a breach."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pytest_ablate.stats import guard, seeds
from pytest_ablate.stats.resample import EPSILON, Bools, Floats, row_means
from pytest_ablate.stats.sequential import BOUNDS
from pytest_ablate.study.gates import Gate
from pytest_ablate.study.plan import INCUMBENT
from pytest_ablate.verdict.comparison import Capability
from pytest_ablate.verdict.estimate import Estimate

EXACT_REPEATS = 30


@dataclass(frozen=True)
class Guard:
    capabilities: tuple[Capability, ...] = ()
    exact: bool = False
    """Whether the scores are taken to have no noise: every repeat agrees, or none can be had."""
    unrepeatable: bool = False
    unseen: tuple[str, ...] = ()
    """After an early stop: capabilities whose remaining cases could still make a breach."""

    def having(self, status: str) -> list[Capability]:
        return [capability for capability in self.capabilities if capability.status == status]


def repeats_agree(table: Floats) -> bool:
    return not (np.fmax.reduce(table, axis=1) - np.fmin.reduce(table, axis=1) > EPSILON).any()


def count_repeats(table: Floats) -> int:
    return int(np.maximum(guard.repeats(table) - 1, 0).sum())


def guard_capabilities(estimate: Estimate, gate: Gate | None) -> Guard:
    """Without a gate it describes: the usual floors, and no status."""
    if not estimate.groups:
        return Guard()
    pair = _Pair(estimate)
    described = pair.describe(gate or Gate("v2"))
    if gate is None:
        return Guard(described)
    plan, stopped_at = estimate.measure.grid.plan, estimate.measure.grid.state.stopped_at
    repeated = sum(map(count_repeats, pair.live))
    unrepeatable = plan.max_seeds == 1 and not repeated and not stopped_at
    agreed = repeated >= EXACT_REPEATS and all(map(repeats_agree, pair.whole)) and not stopped_at
    exact = unrepeatable or agreed
    if estimate.measure.scale is None:
        return Guard(described, exact, unrepeatable)
    breach = np.array([capability.breach for capability in described])
    confirmed, cleared = (breach, ~breach) if exact or gate.kind == "v2-literal" else pair.test(breach, gate)
    statuses = np.where(confirmed, "confirmed", np.where(cleared, "cleared", "unresolved")).tolist()
    judged = tuple(replace(c, status=status) for c, status in zip(described, statuses, strict=True))
    return Guard(judged, exact, unrepeatable, pair.unseen(gate, stopped_at) if stopped_at else ())


class _Pair:
    """Two strategies on their shared cases, top-ups included. Tables hold shares of the scale, best at 1."""

    def __init__(self, estimate: Estimate) -> None:
        self.estimate, self.measure, self.grid = estimate, estimate.measure, estimate.measure.grid
        arms, cases = [arm for arm, _ in estimate.contrast], estimate.cases
        low, high = self.measure.scale or (0.0, 1.0)
        self.worst, self.span = (high, low - high) if self.measure.lower_is_better else (low, high - low)
        self.whole = [(self.measure.values[arm.index[cases]] - self.worst) / self.span for arm in arms]
        self.live = [table for arm, table in zip(arms, self.whole, strict=True) if arm.name != INCUMBENT]
        self.before, self.after = self.whole
        self.paired = estimate.paired
        if self.paired:
            lone = np.isnan(self.before + self.after)
            # A metric can be lacking on different seeds. Without a shared one, each side keeps its own.
            self.paired = not lone.all(axis=1).any()
            if self.paired:
                self.before, self.after = (np.where(lone, np.nan, table) for table in self.whole)
        present = np.bincount(self.grid.capability[cases], minlength=len(self.grid.capabilities)) > 0
        self.codes = np.flatnonzero(present)
        self.layout = guard.Layout(
            (np.cumsum(present) - 1)[self.grid.capability[cases]],
            self.grid.cell[cases],
            self.measure.weights(cases),
        )
        self.sizes = np.bincount(self.layout.capability)
        self.base, self.own = (self.layout.mean(row_means(table)) for table in (self.before, self.after))
        self.seeds = np.zeros(len(self.codes))
        np.maximum.at(self.seeds, self.layout.capability, guard.repeats(self.after))

    def floors(self, gate: Gate) -> tuple[Floats, Floats]:
        return (1 - gate.tolerance) * self.base, self.base - gate.max_drop

    def describe(self, gate: Gate) -> tuple[Capability, ...]:
        relative, absolute = self.floors(gate)
        floor = np.maximum(relative, absolute)
        base, own, bound = (
            (self.worst + self.span * share).tolist() for share in (self.base, self.own, floor)
        )
        broken = zip(
            (self.own < relative - EPSILON).tolist(), (self.own < absolute - EPSILON).tolist(), strict=True
        )
        ruled = self.measure.scale is not None
        described = []
        for i, (second, third) in enumerate(broken):
            rules = (2,) * second + (3,) * third if ruled else ()
            described.append(
                Capability(
                    self.grid.capabilities[self.codes[i]],
                    base[i],
                    own[i],
                    delta=own[i] - base[i] if abs(own[i] - base[i]) > EPSILON else 0.0,
                    breach=bool(rules),
                    cases=int(self.sizes[i]),
                    seeds=int(self.seeds[i]),
                    floor=bound[i] if ruled else None,
                    rules=rules,
                    shortfall=abs(own[i] - bound[i]) if rules else 0.0,
                )
            )
        return tuple(described)

    def test(self, breach: Bools, gate: Gate) -> tuple[Bools, Bools]:
        """Which breaches are confirmed, and which capabilities are cleared."""
        plan = self.grid.plan
        if self.paired:
            variance = guard.paired_variance(self.layout, self.after - self.before)
        else:
            variance = guard.unpaired_variance(self.layout, self.before, self.after)
        looks = guard.seed_looks(len(plan.seeds), max(plan.max_seeds, int(self.seeds.max())))
        level = guard.confirming_level(len(self.codes), len(looks), paired=self.paired)
        gain, once = self.own - self.base, self.seeds == 1
        # Hosted models are noisy even at temperature 0, so a breach is repeated before it is believed.
        can_repeat = once & (plan.max_seeds > len(plan.seeds))
        confirmed = breach & ~can_repeat & (gain <= -guard.z_of(level) * np.sqrt(variance))
        for capability in np.flatnonzero(confirmed).tolist():
            confirmed[capability] = gain[capability] <= -self._run_noise(capability, level)
        error = np.sqrt(variance + (self.sizes * self.seeds) ** -2.0)
        return confirmed, ~breach & (once | (gain - guard.CLEARANCE * error > -gate.max_drop))

    def unseen(self, gate: Gate, look: int) -> tuple[str, ...]:
        """Where the finite-population lower bound, at this look's level, is not above both floors."""
        total = np.bincount(self.grid.capability)
        left = np.bincount(self.grid.capability, self.grid.look > look)
        gains = row_means(self.after) - row_means(self.before)
        variance = self.layout.squares(gains[:, None]) + self.sizes**-2.0
        lowest = self.own - BOUNDS[look - 1] * np.sqrt(variance * (left / total)[self.codes])
        doubted = left > 0
        doubted[self.codes] &= lowest < np.maximum(*self.floors(gate)) - EPSILON
        return tuple(self.grid.capabilities[code] for code in np.flatnonzero(doubted))

    def _run_noise(self, capability: int, level: float) -> float:
        """How far seeds that shift whole runs could move this capability, where there is a sign of them."""
        own = self.layout.capability == capability
        sides = [self.after - self.before] if self.paired else [self.before, self.after]
        tables = [seeds.filled(table[own]) for table in sides]
        if not self.estimate.shift and not any(map(seeds.shifts_runs, tables)):
            return 0.0
        shift = seeds.shift([(table * self.layout.share[own, None]).sum(axis=0) for table in tables])
        return shift.half(level) if shift else 0.0
