"""One simulated study, through the product's looks and top-ups as in a session, and by other rules."""

import functools
from dataclasses import replace

import numpy as np

from benchmarks.calibration.world import BASELINE, PROMOTED, World
from pytest_ablate.ledger.best import carried
from pytest_ablate.stats import guard
from pytest_ablate.store.run import StudyState
from pytest_ablate.study.gates import gate_v2
from pytest_ablate.study.plan import INCUMBENT, LOOKS
from pytest_ablate.study.schedule import Schedule
from pytest_ablate.verdict.comparer import Comparer
from pytest_ablate.verdict.completeness import Completeness
from pytest_ablate.verdict.fresh_seeds import seeds_to_store
from pytest_ablate.verdict.gain import is_beyond_chance
from pytest_ablate.verdict.gates import apply
from pytest_ablate.verdict.judging import settled
from pytest_ablate.verdict.race import Race
from pytest_ablate.verdict.rounds import decide
from pytest_ablate.verdict.trial_index import TrialIndex

PEER_RESAMPLES = 999


def rates(scenario, studies):
    """The mean of each figure of `simulate` over this many studies. The same call gives the same figures."""
    results = [simulate(World(scenario, number)) for number in range(studies)]
    return {name: float(np.mean([result[name] for result in results])) for name in results[0]}


def simulate(world):
    plan, looks = world.scenario.plan, world.scenario.cases["look"].to_numpy()
    started = np.flatnonzero(looks <= (1 if plan.races else LOOKS))
    trials = [world.trials(plan.strategies, plan.seeds, started), *_incumbent(world)]
    state = StudyState(best=_best(world, trials[-1]))
    first = comparer = _pairing(world, trials, state)
    if plan.early_stop:
        run = world.run(trials, state)
        stopped_at = next((look for look in range(1, LOOKS) if settled(run, plan, look)), None)
        state = replace(state, stopped_at=stopped_at)
        comparer = _pairing(world, trials, state)
    while batch := (decision := _decide(comparer)).next_round:
        state = replace(state, rounds=(*state.rounds, batch))
        schedule = Schedule(plan, comparer.completeness.trial_index, state.rounds, state.stopped_at)
        cases = comparer.completeness.trial_index.rows[schedule.owed(batch).any(axis=0)]
        trials.append(world.trials(batch.strategies, batch.seeds, cases))
        comparer = _pairing(world, trials, state)
    verdicts = {name: outcome.verdict for (_, name), outcome in decision.outcomes.items()}
    found = {
        "pass": "pass" in verdicts.values(),
        "fail": "fail" in verdicts.values(),
        "red": "pass" not in verdicts.values(),
        "first passes": verdicts[plan.pairs[0][1]] == "pass",
        "trials": comparer.completeness.used.sum() / (len(looks) * len(plan.strategies) * len(plan.seeds)),
    }
    found["finds a change"] = found["red" if world.scenario.gate == "no-regression" else "pass"]
    if plan.best_gate:
        return found
    literal = [first.evidence(pair, gate_v2(literal=True)) for pair in plan.pairs]
    return {
        **found,
        "literal pass": any(apply(evidence).verdict == "pass" for evidence in literal),
        "literal breach": any(evidence.guard.having("confirmed") for evidence in literal),
        "beyond chance": any(map(is_beyond_chance, literal)),
        **_bootstraps(world),
    }


def _decide(comparer):
    gate = comparer.plan.best_gate
    return Race(comparer, gate).decide() if gate else decide(comparer, comparer.candidates)


def _pairing(world, trials, state):
    completeness = Completeness(TrialIndex(world.run(trials, state), world.scenario.plan))
    assert not completeness.faults()
    return Comparer(completeness)


def _incumbent(world):
    stored = world.scenario.stored_seeds
    if stored is None:
        return []
    if not stored:
        promoted = world.run([world.trials((BASELINE,), (0, 1))], StudyState())
        stored = max(seeds_to_store(promoted, world.scenario.plan, BASELINE).values(), default=1)
    return [world.trials((INCUMBENT,), range(100, 100 + stored))]


def _best(world, stored):
    """The best scores that the promotions up to the incumbent, with these `stored` trials, would leave."""
    scenario = world.scenario
    if scenario.promotions == 1:
        return {}
    layout = guard.Layout(scenario.capability, scenario.group, np.ones(len(scenario.group)))
    names = [*(f"{PROMOTED}{number}" for number in range(1, scenario.promotions)), INCUMBENT]
    best, before = [None] * scenario.capabilities, 0.0
    for number, name in enumerate(names, 1):
        table = np.array([world.draw(name, seed) for seed in stored["seed"].unique().to_pylist()]).T
        values, errors = layout.mean(table.mean(axis=1)), guard.mean_error(layout, table)
        best = [carried(b, gain, number, e) for b, gain, e in zip(best, values - before, errors, strict=True)]
        before = values
    return {"mean": {str(capability): each for capability, each in enumerate(best)}}


def _bootstraps(world):
    """Whether any candidate's 95% percentile interval, over rows or groups, clears the gate's bound."""
    scenario, plan = world.scenario, world.scenario.plan
    if scenario.metric != "mean" or scenario.stored_seeds is not None:
        return {}
    scores = np.array([[world.draw(name, seed) for seed in plan.seeds] for name in plan.strategies])
    deltas, group = (
        (scores[1:] - scores[0]).reshape(scenario.candidates, -1),
        np.tile(scenario.group, scenario.seeds),
    )
    sums = np.array([np.bincount(group, own) for own in deltas], np.float32)
    draws = {
        "rows": deltas.astype(np.float32) @ _counts(len(group)) / len(group),
        "groups": sums
        @ _counts(scenario.groups)
        / (np.bincount(group).astype(np.float32) @ _counts(scenario.groups)),
    }
    bound, found = -getattr(plan.gates[0], "margin", 0.0), {}
    for name, drawn in draws.items():
        ends = np.sort(drawn, axis=1)[:, [24, -25]]
        found |= {
            f"{name} pass": (ends[:, 0] > bound + 1e-6).any(),
            f"{name} fail": (ends[:, 1] < bound - 1e-6).any(),
        }
    return found


@functools.lru_cache(maxsize=2)
def _counts(items):
    picks = np.random.default_rng(0).multinomial(items, np.full(items, 1 / items), PEER_RESAMPLES)
    return np.ascontiguousarray(picks.T, np.float32)
