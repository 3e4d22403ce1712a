"""From each gate's outcome to a candidate's verdict, and to the next round of trials that could change it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from pytest_ablate.study.plan import Batch
from pytest_ablate.text import some
from pytest_ablate.verdict.comparer import Comparer, Pair
from pytest_ablate.verdict.comparison import Verdict
from pytest_ablate.verdict.evidence import GateOutcome
from pytest_ablate.verdict.gates import apply

Needs = dict[tuple[str, str], tuple[int, int]]
"""For a capability and a strategy: the seeds that it has, and the seeds that its next look takes."""


@dataclass(frozen=True)
class Decision:
    """The outcome of each gated pair so far, and the round that must run next."""

    outcomes: Mapping[Pair, GateOutcome]
    next_round: Batch | None = None


def decide(comparer: Comparer, pairs: Sequence[Pair]) -> Decision:
    """Apply every gate to each of these pairs. None passes while it waits for a round."""
    outcomes: dict[Pair, GateOutcome] = {}
    needs: Needs = {}
    for pair in pairs:
        outcome = outcome_of(comparer, pair)
        own = _needs(comparer, pair, outcome)
        if own and outcome.verdict == "pass":
            waiting = f"more seeds of {some(sorted({name for name, _ in own}))} have yet to run"
            outcome = replace(outcome, verdict="inconclusive", reasons=(waiting, *outcome.reasons))
        outcomes[pair] = outcome
        needs |= {key: min(need, needs.get(key, need)) for key, need in own.items()}
    return Decision(outcomes, _next_round(comparer, needs))


def outcome_of(comparer: Comparer, pair: Pair) -> GateOutcome:
    """The worst of the gates' outcomes, with the reasons of all."""
    outcomes = [apply(comparer.evidence(pair, gate)) for gate in comparer.plan.gates]
    ordered = sorted(outcomes, key=lambda outcome: get_args(Verdict).index(outcome.verdict))
    reasons = tuple(dict.fromkeys(reason for outcome in ordered for reason in outcome.reasons))
    doubts = () if ordered[0].verdict == "fail" else tuple(d for outcome in ordered for d in outcome.doubts)
    return replace(ordered[0], reasons=reasons, doubts=doubts)


def _needs(comparer: Comparer, pair: Pair, outcome: GateOutcome) -> Needs:
    needs: Needs = {}
    for doubt in outcome.doubts:
        seeds = {name: own for name, own in comparer.seeds_run(pair).items() if name in doubt.capabilities}
        fewest = min((min(own.values()) for own in seeds.values()), default=0)
        for capability, own in seeds.items():
            shared = fewest if doubt.together else min(own.values())
            look = next((number for number in doubt.looks if number > shared), 0)
            for strategy, has in own.items():
                if has < look:
                    needs[capability, strategy] = min(
                        (has, look), needs.get((capability, strategy), (has, look))
                    )
    return needs


def _next_round(comparer: Comparer, needs: Needs) -> Batch | None:
    """The earliest look first. All who need a capability run it together, and no trial runs twice."""
    if not needs:
        return None
    has, look = min(needs.values())
    wanting: dict[str, list[str]] = defaultdict(list)
    for (capability, strategy), need in sorted(needs.items()):
        if need == (has, look):
            wanting[capability].append(strategy)
    first = next(iter(wanting.values()))
    return Batch(
        tuple(name for name in comparer.plan.strategies if name in first),
        tuple(capability for capability, strategies in wanting.items() if strategies == first),
        comparer.plan.first_seeds(look)[has:],
    )
