"""What a plan is expected to cost, before any trial has run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pytest_ablate.runner.budget import per_trial
from pytest_ablate.study.blocks import Block
from pytest_ablate.study.gates import GainGate, NoRegression
from pytest_ablate.study.plan import StudyPlan
from pytest_ablate.study.planning import CollectedStudy
from pytest_ablate.study.schedule import fresh_seeds
from pytest_ablate.text import dollars

# These are fitted to the calibration benchmark's pass-or-fail studies, whose noise is large.
_TOP_UP_SEEDS, _TOP_UP_CASES, _TOP_UP_DECAY = 1.7, 10, 0.4
"""A noisy capability of this many cases gets this many more seeds. With more cases it gets fewer."""
_WHOLE_SEEDS = 4
"""The seeds that it takes to show that a gain is no lucky seed."""
_RACED = 0.45
"""The share of its planned trials that a race takes."""


@dataclass(frozen=True)
class Cost:
    """Some trials, with their tokens and dollars."""

    trials: int
    tokens: float | None
    dollars: float | None

    def __str__(self) -> str:
        tokens = "" if self.tokens is None else f", {self.tokens:,.0f} tokens"
        cost = "no cost declared" if self.dollars is None else dollars(self.dollars)
        return f"{self.trials:,} trials{tokens}, {cost}"


@dataclass(frozen=True)
class CostEstimate:
    """What a study costs as planned, if its scores are noisy, and at worst."""

    planned: Cost
    likely: Cost
    """With the usual top-ups and a promotion's fresh seeds, less what a race saves."""
    worst: Cost
    """With every top-up seed, every fresh seed and every retry."""
    fresh: Cost | None
    """The promotion's part of `likely`."""


def estimate_cost(
    study: CollectedStudy, blocks: Iterable[Block], *, promote: bool, past: Mapping[str, float] | None = None
) -> CostEstimate:
    """For these blocks of the study. A race's are those of its first look, and stand for all.

    `past` is what a trial of each strategy has cost before, for a study that declares no cost.
    """
    plan, seeds = study.plan, len(study.plan.seeds)
    price = past or study.study.cost
    if plan.races:
        blocks = (Block(t, "", range(len(t.cases)), t.strategies, plan.seeds) for t in study.tasks.values())
    sizes = Counter(name for task in study.tasks.values() for name in task.cases.capabilities)
    planned: Counter[tuple[str, str]] = Counter()  # trials, by strategy and capability
    retries: Counter[tuple[str, str]] = Counter()
    for block in blocks:
        capabilities = Counter(map(block.task.cases.capabilities.__getitem__, block.indices()))
        for name in block.strategies:
            for capability, cases in capabilities.items():
                planned[name, capability] += cases * len(block.seeds)
                retries[name, capability] += cases * len(block.seeds) * block.task.task.retries

    def total(trials: Mapping[tuple[str, str], float]) -> Cost:
        tokens, cost = (
            None if figure is None else sum(n * per_trial(figure, name) for (name, _), n in trials.items())
            for figure in (study.study.tokens, price)
        )
        return Cost(round(sum(trials.values())), tokens, cost)

    gated = [pair for pair in plan.pairs if plan.is_candidate(pair)]
    dearest = max((name for _, name in gated), key=lambda name: per_trial(price, name), default=None)
    # Under best(), only the leader and the baseline are topped up.
    topped_up = {name for pair in gated if pair[1] == dearest or not plan.best_gate for name in pair}
    likely, worst, fresh = {}, {}, {}
    for (name, capability), trials in planned.items():
        key, cases = (name, capability), trials // seeds
        is_stored = promote and name == dearest and plan.max_seeds > 1
        fresh[key] = cases * max(fresh_seeds(plan, sizes[capability]), seeds) if is_stored else 0
        extra = _likely_seeds(plan, sizes[capability]) - seeds if name in topped_up else 0
        is_cut = plan.races and len(gated) > 1 and name not in topped_up
        likely[key] = trials * (_RACED if is_cut else 1) + cases * extra + fresh[key]
        most = plan.max_seeds if plan.gates and name in topped_up else seeds
        worst[key] = (cases * most + fresh[key]) * (1 + retries[key] / trials)
    return CostEstimate(
        total(planned), total(likely), total(worst), total(fresh) if any(fresh.values()) else None
    )


def _likely_seeds(plan: StudyPlan, cases: int) -> float:
    """How many seeds a noisy capability of this many cases ends with, on average."""
    seeds = float(len(plan.seeds))
    if any(isinstance(gate, GainGate | NoRegression) for gate in plan.gates):
        seeds += _TOP_UP_SEEDS * min(1.0, (_TOP_UP_CASES / cases) ** _TOP_UP_DECAY)
    if plan.uses_seed and any(isinstance(gate, GainGate) for gate in plan.gates):
        seeds = max(seeds, _WHOLE_SEEDS)
    return min(seeds, plan.max_seeds)
