"""Judge one study of a run: at its end, or at a look of early stopping."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pytest_ablate.errors import InputError
from pytest_ablate.stats.resample import z_score
from pytest_ablate.stats.sequential import FEWEST_TO_RACE, is_futile
from pytest_ablate.store.run import Run
from pytest_ablate.study.gates import GateV2, GuardingGate
from pytest_ablate.study.metrics import MetricSpec, require_direction
from pytest_ablate.study.plan import LOOKS, NO_BASELINE, StudyPlan
from pytest_ablate.text import count, some
from pytest_ablate.verdict import details
from pytest_ablate.verdict.against import changes_of, idle_baseline, ref_notes, weakened_suite
from pytest_ablate.verdict.breakage import signs_of_breakage
from pytest_ablate.verdict.by_case import ByCase
from pytest_ablate.verdict.calls import count_calls, divergences
from pytest_ablate.verdict.comparer import Comparer, Pair
from pytest_ablate.verdict.comparison import Comparison
from pytest_ablate.verdict.completeness import Completeness
from pytest_ablate.verdict.effects import effects
from pytest_ablate.verdict.evidence import Evidence, GateOutcome
from pytest_ablate.verdict.flags import Answers, flags
from pytest_ablate.verdict.gates import apply
from pytest_ablate.verdict.race import Race
from pytest_ablate.verdict.ranking import rank
from pytest_ablate.verdict.result import Counts, Rank, Standings, StrategyResult, StudyResult
from pytest_ablate.verdict.rounds import Decision, decide
from pytest_ablate.verdict.trial_index import NONE, Coverage, TrialIndex

FEW_GROUPS = 50


def judge(
    run: Run,
    plan: StudyPlan,
    *,
    coverage: Coverage = "plan",
    strict: bool = False,
    promoting: bool = False,
    between_rounds: bool = False,
) -> StudyResult:
    """The same trials give the same result, in whatever order they came.

    A plan that the trials cannot answer, such as a gate on a metric that nothing logged, makes the study
    incomplete. With `strict`, it raises `InputError` instead. With `promoting`, the scores must be as sound
    as a gate needs them to be. `with_custom_gates` adds the results of `@study.gate` functions.
    With `between_rounds`, a result that asks for more trials holds nothing else, since nobody will read it.
    """
    completeness = Completeness(TrialIndex(run, plan), coverage)
    comparer = Comparer(completeness)
    incomplete = completeness.faults()
    if not incomplete and (plan.is_gated or promoting):
        incomplete = [*idle_baseline(completeness)] or signs_of_breakage(completeness)
    decision = Decision({})
    race = Race(comparer, plan.best_gate) if plan.best_gate else None
    if not incomplete:
        try:
            _require_answers(comparer)
            decision = race.decide() if race else decide(comparer, comparer.candidates if plan.gates else ())
        except InputError as error:
            if strict:  # a note may say why a table's column was not read
                raise InputError("\n".join([str(error), *completeness.trial_index.state.notes])) from None
            incomplete.append(str(error))
    has_failed = any(outcome.verdict == "fail" for outcome in decision.outcomes.values())
    if not (incomplete or has_failed or decision.next_round):  # more seeds may yet confirm a failure
        incomplete = [*weakened_suite(completeness)]
    if race and incomplete and race.look < LOOKS and completeness.has_run:
        # What the first groups lack, such as a second class, the others may have.
        decision = Decision({}, race.next_look(race.still_in))
    if between_rounds and decision.next_round:
        return StudyResult(plan, (), decision.next_round)
    comparer.incomplete = tuple(incomplete)
    comparisons = tuple(_comparison(comparer, pair, decision.outcomes.get(pair)) for pair in plan.pairs)
    standings = _standings(race, decision) if race else None
    counts, answers, by_case = completeness.counts(), Answers(completeness), ByCase(comparer)
    return StudyResult(
        plan,
        comparisons,
        decision.next_round,
        comparer.incomplete,
        counts,
        strategies=tuple(_strategy(comparer, name) for name in completeness.arms),
        effects=effects(comparer, answers) if plan.ablation and not incomplete else (),
        flags=() if incomplete else flags(answers),
        notes=(
            *completeness.trial_index.state.notes,
            *ref_notes(completeness),
            *completeness.notes(),
            *_notes(comparer, comparisons, counts),
        ),
        metrics=_specs(comparer),
        ranking=() if incomplete or decision.next_round else _ranking(comparer),
        race=standings,
        changes=changes_of(completeness.trial_index),
        calls=count_calls(completeness.trial_index),
        raised=by_case.by_capability() if counts.errors or counts.zeroed or counts.excluded_cases else (),
        source=by_case,
    )


def _standings(race: Race, decision: Decision) -> Standings:
    judged = [pair for pair, outcome in decision.outcomes.items() if outcome.verdict != "eliminated"]
    leader = judged[0] if len(judged) == 1 else None
    with contextlib.suppress(InputError):
        leader = leader or race.highest(race.still_in)
    eliminated = [pair for pair, outcome in decision.outcomes.items() if outcome.verdict == "eliminated"]
    barred = tuple(pair[1] for pair in eliminated if race.barred(pair))
    return Standings(leader and leader[1], tuple(name for _, name in race.still_in), race.look, barred)


def _ranking(comparer: Comparer) -> tuple[Rank, ...]:
    plan = comparer.plan
    if len(comparer.candidates) > 2:
        with contextlib.suppress(InputError):  # a study that only logs metrics has nothing to rank by
            return rank(comparer, plan.metric_of(plan.best_gate) if plan.best_gate else plan.metric)
    return ()


def _specs(comparer: Comparer) -> dict[str, MetricSpec]:
    """A name that cannot be resolved has made the study incomplete, and is shown as a plain number."""
    plan, specs = comparer.plan, dict(comparer.catalogue.specs)
    for name in (*plan.judged_metrics, *comparer.completeness.trial_index.logged):
        try:
            specs[name] = comparer.catalogue.spec(name)
        except InputError:
            specs[name] = MetricSpec(name, of=name)
    return specs


def _require_answers(comparer: Comparer) -> None:
    plan = comparer.plan
    if plan.is_gated and not comparer.candidates:
        raise InputError("there is a gate and no candidate to judge. Add one, or set the gate to none.")
    # A study that only logs metrics needs no score, until a gate asks for it.
    if plan.metric != "mean" or plan.ablation or plan.slices or not comparer.completeness.trial_index.logged:
        comparer.catalogue[plan.metric]
    for name in plan.compared_metrics:
        if comparer.catalogue.spec(name).direction is None:
            require_direction(comparer.catalogue[name].spec)  # a name that nothing logged is refused as that
    comparer.require_use_of_labels()
    for field in plan.slices if plan.pairs else ():
        comparer.slices(plan.pairs[0], plan.metric, field)


def _comparison(comparer: Comparer, pair: Pair, outcome: GateOutcome | None) -> Comparison:
    """With whatever can be computed. What cannot has made the study incomplete, if it matters."""
    plan = comparer.plan
    comparison = None
    with contextlib.suppress(InputError):
        comparison = comparer.comparison(pair, plan.metric)
        parts = [part for field in plan.slices for part in comparer.slices(pair, plan.metric, field)]
        comparison = replace(comparison, slices=tuple(parts))
    trial_index, metrics = comparer.completeness.trial_index, {}
    mixed = ["preference"] if trial_index.pairwise.any() and not trial_index.pairwise.all() else []
    for name in dict.fromkeys(
        [*(gate.metric for gate in plan.gates if gate.metric), *mixed, *trial_index.logged]
    ):
        if name != plan.metric:
            with contextlib.suppress(InputError):
                metrics[name] = comparer.comparison(pair, name, brief=True)
    if comparer.incomplete:
        outcome = GateOutcome("incomplete", comparer.incomplete)
    comparison = replace(comparison or comparer.bare(pair, plan.metric), metrics=metrics)
    if (apart := divergences(comparer.completeness, pair)) is not None:
        comparison = replace(comparison, diverged=len(apart), divergences=apart)
    if outcome is None:
        return comparison
    return replace(comparison, verdict=outcome.verdict, reasons=outcome.reasons, failing=outcome.cases)


def _strategy(comparer: Comparer, name: str) -> StrategyResult:
    plan, completeness = comparer.plan, comparer.completeness
    is_baseline = all(name != other for _, other in plan.pairs)
    arm = completeness.baseline(name) if is_baseline else completeness.arms[name]
    value, by_seed = math.nan, np.full(len(arm.seeds), np.nan)
    whole = arm.whole_seeds((arm.planned != NONE).any(axis=1))
    with contextlib.suppress(InputError):
        measure = comparer.catalogue[plan.metric]
        value = measure.value(arm)
        by_seed = measure.by_seed(arm, measure.cases(arm)) if len(arm.seeds) > 1 else np.array([value])
    cost, latency = (
        comparer.catalogue.mean(metric, completeness.arms[name]) for metric in ("cost", "latency")
    )
    return StrategyResult(
        name,
        "excluded"
        if name in plan.excluded
        else "control"
        if name in plan.controls
        else "baseline"
        if is_baseline
        else "candidate",
        value,
        dict(itertools.compress(zip(arm.seeds, by_seed.tolist(), strict=True), whole)),
        details.spread(by_seed[whole]),
        cost,
        latency,
    )


def _notes(comparer: Comparer, comparisons: Sequence[Comparison], counts: Counts) -> Iterator[str]:
    plan, stopped_at = comparer.plan, comparer.completeness.trial_index.state.stopped_at
    if comparer.incomplete or not comparisons:
        return
    if plan.best_gate and not plan.races and counts.groups < FEWEST_TO_RACE and len(comparer.candidates) > 1:
        yield f"every candidate ran every case, since a race needs {FEWEST_TO_RACE} groups"
    if stopped_at:
        yield f"stopped early at look {stopped_at} of {LOOKS}; the interval is widened for the looks taken"
    judged = (c for c in comparisons if c.cases and c.verdict != "eliminated")
    effective = min((c.effective_groups for c in judged), default=counts.effective_groups)
    if effective < FEW_GROUPS - 1e-6 and plan.pairs[0][0] != NO_BASELINE:
        whole = min(round(effective), FEW_GROUPS - 1)
        size = f"only {count(counts.groups, 'group')}"
        if whole < counts.groups:
            size = f"{counts.groups:,} groups of uneven size count as {whole}"
        yield f"{size}: under {FEW_GROUPS}, intervals are rough"
    if widened := [c.candidate for c in comparisons if c.widened]:
        why = "a strategy is built for each seed" if plan.per_seed else "seeds shift whole runs"
        yield f"{why}, so the interval of {some(widened)} is widened by the spread between seeds"
    for name, direction in plan.assumed.items():
        if not comparer.catalogue.spec(name).is_users and name in plan.compared_metrics:
            yield f"this run is of format 1, which took {name} to be better {direction}, from its name"
    for name in sorted(plan.judged_metrics):
        found = [c if name == plan.metric else c.metrics[name] for c in comparisons]
        if lacking := max(c.unpaired * bool(c.cases) for c in found):
            yield f"{name} is paired without {count(lacking, 'case')} on which a strategy lacks it"
    for gate in plan.gates:
        if isinstance(gate, GuardingGate) and comparer.catalogue[plan.metric_of(gate)].scale is None:
            yield f"{gate} judges the overall value alone: rules 2 and 3 need a scale, and a cost has none"
    if by_case := sorted({each.name for c in comparisons for each in c.capabilities if each.by_case}):
        yield f"with one gold class, {some(by_case)} cannot have {plan.metric}, so each case's value is used"


# Whether a study can stop at a look.


def can_stop_early(plan: StudyPlan) -> bool:
    """Whether the only gate is `gate_v2()`. To any other, "no gain" is no reason to stop."""
    return [type(gate) for gate in plan.gates] == [GateV2] and not plan.custom_gates


def settled(run: Run, plan: StudyPlan, look: int) -> bool:
    """Whether, on the cases up to this look, each candidate has passed or has next to no chance left."""
    state = replace(run.manifest.state(plan.name), stopped_at=look)
    completeness = Completeness(
        TrialIndex(replace(run, manifest=run.manifest.with_state(plan.name, state)), plan)
    )
    if not can_stop_early(plan) or completeness.faults() or signs_of_breakage(completeness):
        return False
    comparer = Comparer(completeness)
    try:
        return all(_is_settled(comparer.evidence(pair, plan.gates[0]), look) for pair in comparer.candidates)
    except InputError:
        return False  # the metric may yet turn up, and the whole run will say so if it does not


def _is_settled(evidence: Evidence, look: int) -> bool:
    estimate = evidence.estimate
    outcome = apply(evidence)
    if outcome.verdict == "pass" or outcome.awaits_seeds:
        return True
    return estimate.flipped is not None and is_futile(z_score(estimate.sums), look)
