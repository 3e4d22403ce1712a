"""Judging results that are all there will be: a stored run, a table, or another tool's log."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from pytest_ablate import arrow_io
from pytest_ablate.errors import InputError
from pytest_ablate.stats.resample import Method
from pytest_ablate.store.run import LabelSheet, Run
from pytest_ablate.study.gates import Gate, check_agreement, gate_v2
from pytest_ablate.study.metrics import MetricSpec, check_directions, check_metric
from pytest_ablate.study.plan import NO_BASELINE, StudyPlan
from pytest_ablate.study.user_metrics import with_definitions
from pytest_ablate.text import did_you_mean, some
from pytest_ablate.verdict.comparer import Comparer
from pytest_ablate.verdict.completeness import Completeness
from pytest_ablate.verdict.estimate import Estimate
from pytest_ablate.verdict.judging import judge
from pytest_ablate.verdict.label_sample import require_owners
from pytest_ablate.verdict.ranking import rank
from pytest_ablate.verdict.result import StudyResult, with_custom_gates
from pytest_ablate.verdict.trial_index import Coverage, TrialIndex


@dataclass(frozen=True)
class PlanOverrides:
    """What to ask of the results. Whatever is left out stays as a stored run's study declared it."""

    baseline: str | None = None
    candidates: Sequence[str] = ()
    controls: Sequence[str] = ()
    pairs: Sequence[tuple[str, str]] = ()
    exclude: Mapping[str, str] = field(default_factory=dict)
    gates: tuple[Gate, ...] | None = None
    metric: str | None = None
    method: Method | None = None
    scale: tuple[float, float] | None = None
    higher_is_better: Sequence[str] = ()
    lower_is_better: Sequence[str] = ()
    user_metrics: Mapping[str, MetricSpec] = field(default_factory=dict)
    slices: Sequence[str] = ()
    study: str | None = None
    common_cases: bool = False
    sheets: Sequence[LabelSheet] = ()
    first_is_baseline: bool = False
    """Whether results that name no baseline take their first strategy, in place of being refused."""

    @property
    def strategies(self) -> list[str]:
        """Those that it names, the baseline first."""
        named = [
            self.baseline,
            *self.candidates,
            *self.controls,
            *(name for pair in self.pairs for name in pair),
        ]
        return [name for name in dict.fromkeys([*named, *self.exclude]) if name is not None]


def judge_stored(run: Run, overrides: PlanOverrides | None = None) -> list[StudyResult]:
    """Each study of the run that the question fits. No more seeds can be had, so there is one last look."""
    overrides = overrides or PlanOverrides()
    run, coverage = _prepared(run, overrides)
    studies = _studies(run.manifest.studies, overrides)
    plans = [_asked(stored, overrides, coverage != "plan") for stored in studies]
    require_owners(overrides.sheets, plans)
    return [
        _judge(run, stored, plan, coverage, overrides.sheets)
        for stored, plan in zip(studies, plans, strict=True)
    ]


def score_of_one_pair(run: Run, overrides: PlanOverrides) -> Estimate:
    """The mean score of the one candidate that the question leaves, against its baseline."""
    run, coverage = _prepared(run, overrides)
    plan = _asked(_only_study(run, overrides), overrides, coverage != "plan")
    pairs = [pair for pair in plan.pairs if plan.is_candidate(pair) and pair[0] != NO_BASELINE]
    if len(pairs) != 1:
        raise InputError("A sheet compares two strategies. Name them with --baseline and --candidate.")
    return _of_complete(run, plan, coverage, "labelled").score(pairs[0])


def _only_study(run: Run, overrides: PlanOverrides) -> StudyPlan:
    stored, *others = _studies(run.manifest.studies, overrides)
    if others:
        names = some(plan.name for plan in (stored, *others))
        raise InputError(f"The run has several studies: {names}. Name one with --study.")
    return stored


def _of_complete(run: Run, plan: StudyPlan, coverage: Coverage, purpose: str) -> Comparer:
    comparer = Comparer(Completeness(TrialIndex(run, plan), coverage))
    if faults := comparer.completeness.faults():
        raise InputError(
            "\n  ".join([f"These results are incomplete, so they cannot be {purpose}:", *faults])
        )
    return comparer


def rank_stored(run: Run, overrides: PlanOverrides, cost: str | None) -> StudyResult:
    """One study's strategies in order: all of them, or those that the question names as candidates."""
    run, coverage = _prepared(run, overrides)
    stored = _only_study(run, overrides)
    plan = _asked(
        stored, replace(overrides, baseline=None, candidates=(), controls=(), pairs=(), gates=()), False
    )
    if overrides.candidates or overrides.pairs:
        named = overrides.strategies
        pairs = tuple(pair for pair in plan.pairs if {*pair} <= {*named})
        plan = replace(
            plan, strategies=tuple(n for n in plan.strategies if n in named), pairs=pairs, ablation=None
        )
    if _measures(plan) != _measures(stored):
        state = replace(run.manifest.state(plan.name), metrics={})
        run = replace(run, manifest=run.manifest.with_state(plan.name, state))
    comparer = _of_complete(run, plan, coverage, "ranked")
    ranking = rank(comparer, plan.metric, cost)
    counts, notes = (
        comparer.completeness.counts(),
        (*run.manifest.state(plan.name).notes, *comparer.completeness.notes()),
    )
    return StudyResult(
        plan, (), counts=counts, notes=notes, metrics=comparer.catalogue.specs, ranking=ranking
    )


def _prepared(run: Run, overrides: PlanOverrides) -> tuple[Run, Coverage]:
    """A table or a log has no plan, so what each strategy owes follows from what the others have."""
    if run.manifest.id or any(plan.pairs for plan in run.manifest.studies):
        return run, "plan"
    return _ranked_repeats(run), "common" if overrides.common_cases else "table"


def _judge(
    run: Run, stored: StudyPlan, plan: StudyPlan, coverage: Coverage, sheets: Sequence[LabelSheet]
) -> StudyResult:
    state, faults = run.manifest.state(plan.name), list[str]()
    state = replace(state, sheets=tuple(sheets) or state.sheets)
    same_pairs = {*plan.pairs} <= {*stored.pairs}
    same_measures = (
        _measures(plan) == _measures(stored) and state.sheets == run.manifest.state(plan.name).sheets
    )
    same_field = {*filter(plan.is_candidate, plan.pairs)} == {*filter(stored.is_candidate, stored.pairs)}
    as_it_ran = same_pairs and same_measures and plan.gates == stored.gates and (same_field or not plan.races)
    if not same_measures or any(plan.user_metrics[n] != spec for n, spec in stored.user_metrics.items()):
        state = replace(state, metrics={})

    def judged(plan: StudyPlan) -> StudyResult:
        manifest = run.manifest.with_state(plan.name, replace(state, faults=(*state.faults, *faults)))
        strict = bool(sheets) or replace(plan, user_metrics=stored.user_metrics) != stored
        result = judge(replace(run, manifest=manifest), plan, coverage=coverage, strict=strict)
        return with_custom_gates(result, state.gate_results)

    if plan.custom_gates and not (state.gate_results and same_pairs and same_measures):
        faults.append(
            f"the gate {', '.join(plan.custom_gates)} is a test function, which only pytest can run. "
            "Use pytest --ablate (with --ablate-merge DIR for shards), or --gate none for the figures alone"
        )
    if (state.stopped_at or plan.races) and plan.gates and not as_it_ran:
        faults.append(
            "the run stopped early, once another question was settled, so it cannot settle this one"
        )
    result = judged(plan)
    if not result.top_up:
        return result
    # Format 1 measured some capabilities in another way, and so finished without top-ups that are now due.
    if as_it_ran and not (run.manifest.format == 1 and run.manifest.finished):
        faults.append("the run ended before its top-up seeds. Finish it with pytest --ablate --ablate-resume")
    return judged(replace(plan, max_seeds=len(plan.seeds)))


def _measures(plan: StudyPlan) -> tuple[object, ...]:
    """All that a comparison's figures depend on, beyond the trials."""
    return plan.metric, plan.method, plan.scale, {*plan.higher_is_better}, {*plan.lower_is_better}


def _strategies(plan: StudyPlan) -> list[str]:
    return list(dict.fromkeys([*plan.strategies, *(baseline for baseline, _ in plan.pairs if baseline)]))


def _studies(studies: Sequence[StudyPlan], overrides: PlanOverrides) -> list[StudyPlan]:
    if overrides.study is not None:
        _require(overrides.study, [plan.name for plan in studies], "study")
        studies = [plan for plan in studies if plan.name == overrides.study]
    for name in overrides.strategies:
        _require(name, [known for plan in studies for known in _strategies(plan)], "strategy")
    fitting = [plan for plan in studies if {*overrides.strategies} <= {*_strategies(plan)}]
    if not fitting:
        raise InputError(f"No one study of the run has all of {', '.join(overrides.strategies)}.")
    return fitting


def _require(name: str, known: Iterable[str], kind: str) -> None:
    names = list(dict.fromkeys(known))
    if name not in names:
        close = did_you_mean(str(name), names)
        raise InputError(
            f"There is no {kind} {name!r}.{close} There are: {', '.join(map(repr, names[:30]))}."
        )


def _asked(stored: StudyPlan, overrides: PlanOverrides, is_table: bool) -> StudyPlan:
    if overrides.metric is not None:
        check_metric(overrides.metric)
    if overrides.scale and not -np.inf < overrides.scale[0] < overrides.scale[1] < np.inf:
        raise InputError(f"The scale is the lowest score, then the highest, not {overrides.scale}.")
    check_directions(overrides.higher_is_better, overrides.lower_is_better)
    asked = {*overrides.higher_is_better, *overrides.lower_is_better}
    gates = overrides.gates if overrides.gates is not None else (gate_v2(),) if is_table else stored.gates
    plan = replace(
        stored,
        controls=(
            *(name for name in stored.controls if name not in overrides.candidates),
            *overrides.controls,
        ),
        excluded={**stored.excluded, **overrides.exclude},
        gates=gates,
        custom_gates=() if overrides.gates == () else stored.custom_gates,
        metric=str(overrides.metric or stored.metric),
        method=overrides.method or stored.method,
        scale=overrides.scale or stored.scale,
        higher_is_better=(
            *(n for n in stored.higher_is_better if n not in asked),
            *overrides.higher_is_better,
        ),
        lower_is_better=(*(n for n in stored.lower_is_better if n not in asked), *overrides.lower_is_better),
        assumed={name: direction for name, direction in stored.assumed.items() if name not in asked},
        user_metrics=_user_metrics(stored, overrides),
        slices=tuple(dict.fromkeys([*stored.slices, *overrides.slices])),
    )
    check_agreement(plan.gates, plan.metric)
    pairs = _pairs(stored, overrides, needed=is_table and bool(gates))
    if any(task.pairwise for task in plan.tasks) and not {*pairs} <= {*stored.pairs}:
        raise InputError(
            f"The study {plan.name!r} has pairwise tasks, which hold only for the pairs that ran."
        )
    plan = replace(plan, pairs=tuple(sorted(pairs, key=lambda pair: not plan.is_candidate(pair))))
    plan = plan.with_gated_pairs()
    if plan.gates and not any(map(plan.is_candidate, plan.pairs)):
        raise InputError(
            "There is no candidate to judge. Give results of a second strategy, or pass --gate none."
        )
    compared = {name for pair in pairs for name in pair}
    if not pairs or {*pairs} == {*stored.pairs}:
        return plan
    return replace(
        plan, strategies=tuple(name for name in plan.strategies if name in compared), ablation=None
    )


def _user_metrics(stored: StudyPlan, overrides: PlanOverrides) -> dict[str, MetricSpec]:
    """The study's own. Another function of the same name replaces one only where the question names it."""
    named = {overrides.metric, *(gate.metric for gate in overrides.gates or ())}
    asked = {name: spec for name, spec in overrides.user_metrics.items() if name in named}
    return {**overrides.user_metrics, **with_definitions(stored.user_metrics), **asked}


def _pairs(stored: StudyPlan, overrides: PlanOverrides, *, needed: bool) -> list[tuple[str, str]]:
    baseline, names = overrides.baseline, _strategies(stored)
    named = [*overrides.candidates, *overrides.controls]
    has_own = overrides.pairs or (stored.pairs and stored.pairs[0][0] != NO_BASELINE)
    if baseline is None and overrides.first_is_baseline and not has_own and len(names) > 1:
        baseline = next((name for name in names if name not in (*named, *overrides.exclude)), None)
    if overrides.pairs and (baseline or overrides.candidates):
        raise InputError("Give either --pair, or --baseline and --candidate.")
    if overrides.pairs:
        pairs = [(before, after) for before, after in overrides.pairs]
    elif baseline is not None:
        others = [] if overrides.candidates else [name for name in stored.strategies if name != baseline]
        pairs = [(baseline, name) for name in (*others, *named)]
    elif stored.pairs and stored.pairs[0][0] != NO_BASELINE:
        pairs = [pair for pair in stored.pairs if not overrides.candidates or pair[1] in named]
    elif (needed and len(names) > 1) or overrides.candidates:
        raise InputError(
            f"Name the baseline with --baseline. The strategies are: {', '.join(map(repr, names[:30]))}."
        )
    else:
        pairs = []
    if same := [before for before, after in pairs if before == after]:
        raise InputError(f"{same[0]!r} cannot be compared with itself. Name another strategy.")
    return list(dict.fromkeys(pairs))


def _ranked_repeats(run: Run) -> Run:
    """Where a table's seeds are ids that cases do not share, number each case's repeats from 0 instead."""
    (plan,), trials = run.manifest.studies, run.trials
    if run.cases.num_rows * len(plan.seeds) <= 10 * trials.num_rows + 1_000:
        return run
    owner = (
        arrow_io.integers(trials["case_row"]) * len(plan.strategies) + arrow_io.coded(trials["strategy"])[0]
    )
    order = np.lexsort((arrow_io.integers(trials["seed"]), owner))
    rank = np.empty(len(order), np.int64)
    rank[order] = np.arange(len(order)) - np.searchsorted(owner[order], owner[order])
    seeds = tuple(range(int(rank.max()) + 1))
    manifest = replace(run.manifest, studies=(replace(plan, seeds=seeds, max_seeds=len(seeds)),))
    return Run(
        manifest, run.cases, trials.set_column(trials.column_names.index("seed"), "seed", pa.array(rank))
    )
