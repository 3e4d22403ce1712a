"""A study's pairs of strategies: the evidence for each, and the comparison that it gives."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from pytest_ablate.errors import InputError
from pytest_ablate.stats.power import PowerEstimate
from pytest_ablate.stats.resample import ALPHA, Bools
from pytest_ablate.stats.sequential import look_alpha
from pytest_ablate.store.run import LabelSheet
from pytest_ablate.study.gates import Gate, GuardingGate, OwnGate
from pytest_ablate.study.plan import INCUMBENT, LOOKS, NO_BASELINE
from pytest_ablate.text import count, some
from pytest_ablate.verdict import details
from pytest_ablate.verdict.against import old_cases
from pytest_ablate.verdict.capabilities import Guard, guard_capabilities
from pytest_ablate.verdict.comparison import Companion, Comparison, Slice
from pytest_ablate.verdict.completeness import Completeness
from pytest_ablate.verdict.estimate import Contrast, Estimate, adjusted, estimate
from pytest_ablate.verdict.evidence import Evidence
from pytest_ablate.verdict.leniency import leniency
from pytest_ablate.verdict.measure import Measure
from pytest_ablate.verdict.metrics import Catalogue
from pytest_ablate.verdict.power import estimate_power
from pytest_ablate.verdict.trial_index import NONE

if TYPE_CHECKING:
    import pyarrow as pa

# A gated metric that one side lacks. Pairing it on the rest would let a strategy shed its worst cases.


def require_on_both_sides(estimate: Estimate, gate: Gate, new: Bools) -> None:
    """Refuse unless the gate says what to do. The `new` cases have no baseline, and take no part."""
    if gate.missing == "skip":
        return
    measure, trial_index = estimate.measure, estimate.measure.trial_index
    arms = [arm for arm, _ in estimate.contrast]
    has = [~np.isnan(measure.values[arm.index]) for arm in arms]
    lacks = [(arm.index >= 0) & ~own for arm, own in zip(arms, has, strict=True)]
    # A bound is on the candidate's own value, whatever the baseline has.
    for side in (1,) if isinstance(gate, OwnGate) else (1, 0):
        if estimate.paired:
            gaps = (lacks[side] & has[1 - side]).any(axis=1)
        else:
            gaps = lacks[side].any(axis=1) & has[1 - side].any(axis=1)
        if len(cases := np.flatnonzero(gaps & ~new)):
            ids = some([trial_index.case_id(case) for case in cases[:3]], len(cases))
            raise InputError(
                f"{gate} cannot be judged: {arms[side].name} lacks {measure.name} on "
                f"{count(len(cases), 'case')} where {arms[1 - side].name} has it ({ids}). Log it on every "
                'path, or give the gate missing="zero" to count those as 0, or missing="skip" to leave them '
                "out (on the command line, :missing=zero after the gate)."
            )


# A study's pairs of strategies: the evidence for each, and the comparison that shows it.

Pair = tuple[str, str]


class Comparer:
    """Each metric is estimated on first use, for all pairs at once, because they share their draws."""

    def __init__(self, completeness: Completeness) -> None:
        self.completeness, self.plan = completeness, completeness.trial_index.plan
        self.catalogue = Catalogue(completeness)
        self.candidates = list(filter(self.plan.is_candidate, self.plan.pairs))
        stopped_at = completeness.trial_index.state.stopped_at
        self.alpha = look_alpha(stopped_at or LOOKS) if self.plan.early_stop or stopped_at else ALPHA
        self.incomplete: tuple[str, ...] = ()
        self._estimates: dict[str, dict[Pair, tuple[Estimate, float]]] = {}
        self._levels: dict[str, float] = {}
        self._seeds_run: dict[Pair, dict[str, dict[str, int]]] = {}
        self._guards: dict[tuple[Pair, str, GuardingGate | None], Guard] = {}
        self._slices: dict[tuple[str, str], dict[Pair, tuple[Slice, ...]]] = {}

    def contrast(self, pair: Pair) -> Contrast:
        return (self.completeness.baseline(pair[0]), -1.0), (self.completeness.arms[pair[1]], 1.0)

    def estimate(self, pair: Pair, metric: str) -> tuple[Estimate, float]:
        """With its adjusted p-value."""
        measure = self.catalogue[metric]
        if metric not in self._estimates:
            pairs = self.plan.pairs
            found = dict(zip(pairs, estimate(measure, [*map(self.contrast, pairs)]), strict=True))
            p_values, self._levels[metric] = adjusted([found[each] for each in self.candidates], self.alpha)
            family = dict(zip(self.candidates, p_values, strict=True))
            for each, sheet in self.sheets.items() if measure.spec.is_mean_score else ():
                from pytest_ablate.verdict.corrected import corrected

                found[each] = corrected(found[each], sheet, self.score(each))
                family[each] = min(1.0, found[each].p() * max(1, len(self.candidates)))
            self._estimates[metric] = {
                each: (found[each], family.get(each) or found[each].p()) for each in pairs
            }
        return self._estimates[metric][pair]

    def score(self, pair: Pair) -> Estimate:
        """The mean score, uncorrected."""
        return estimate(self.catalogue["mean"], [self.contrast(pair)])[0]

    @functools.cached_property
    def sheets(self) -> dict[Pair, LabelSheet]:
        """People's labels, for the pairs that have some."""
        if not (given := self.completeness.trial_index.state.sheets):
            return {}
        from pytest_ablate.verdict.label_sample import sheet_for

        return {pair: sheet for pair in self.plan.pairs if (sheet := sheet_for(given, self.plan, pair))}

    def require_use_of_labels(self) -> None:
        """Refuse labels that would leave the judge's word uncorrected in a verdict."""
        if not self.sheets:
            return
        from pytest_ablate.verdict.label_sample import require_no_race

        require_no_race(self.plan)
        specs = [spec for spec in map(self.catalogue.spec, self.plan.judged_metrics) if spec.reads_score]
        if not specs or not all(spec.is_mean_score for spec in specs):
            name = next((spec.name for spec in specs if not spec.is_mean_score), self.plan.metric)
            raise InputError(f"labels correct the mean score, and this study is judged on {name}.")
        for pair in self.sheets:
            self.estimate(pair, specs[0].name)

    def evidence(self, pair: Pair, gate: Gate) -> Evidence:
        metric = self.plan.metric_of(gate)
        found, p_adjusted = self.estimate(pair, metric)
        require_on_both_sides(found, gate, self.completeness.new)
        guard = Guard()
        if isinstance(gate, GuardingGate):
            self._require_scale(found.measure, gate)
            guard = self._guard(pair, metric, gate)
        return Evidence(
            gate,
            found,
            guard,
            p_adjusted,
            self.alpha,
            self._levels[metric],
            rivals=len(self.candidates),
            whole_seeds=min((min(own.values()) for own in self.seeds_run(pair).values()), default=0),
            over_seeds=functools.partial(self._over_seeds, found),
            on_old_cases=functools.partial(self._on_old_cases, pair, gate),
            objection=self._objection(found, gate),
        )

    @functools.cached_property
    def _old_cases(self) -> Bools | None:
        return old_cases(self.completeness.trial_index)

    def _on_old_cases(self, pair: Pair, gate: Gate) -> Evidence | None:
        if (is_old := self._old_cases) is None:
            return None
        whole = self.evidence(pair, gate)
        if whole.estimate.labels:
            return None
        (old,) = estimate(whole.estimate.measure, [whole.estimate.contrast], is_old)
        if not old.groups or math.isnan(old.gain):
            return None
        guard = guard_capabilities(old, gate) if isinstance(gate, GuardingGate) else Guard()
        return replace(whole, estimate=old, guard=guard)

    def _objection(self, found: Estimate, gate: Gate) -> str | None:
        """Why the judge's scores cannot pass this gate."""
        if found.labels or found.measure.spec.is_cost:
            return None
        name = found.contrast[-1][0].name
        remedy = "Have a random sample labelled with `ablate label`, which corrects the verdict"
        if self.sheets and found.measure.spec.reads_score:
            return f"other candidates have labels, and {name} has only the judge's word. {remedy}"
        if not isinstance(gate, OwnGate) and (lead := leniency(found)):
            more = f"{lead * 100:.1f}pp more than the baseline"
            return f"the judge favours {name}, which its labels show it to overrate by {more}. {remedy}"
        return None

    def seeds_run(self, pair: Pair) -> dict[str, dict[str, int]]:
        """For each capability, how many seeds each strategy of the pair has been given there, if any."""
        if pair not in self._seeds_run:
            depths = {name: self.completeness.depth(name) for name in pair if name in self.plan.strategies}
            found = {
                capability: {name: int(depth[code]) for name, depth in depths.items() if depth[code]}
                for code, capability in enumerate(self.completeness.trial_index.capabilities)
            }
            self._seeds_run[pair] = {capability: own for capability, own in found.items() if own}
        return self._seeds_run[pair]

    def _over_seeds(self, planned: Estimate, seeds: int) -> Estimate:
        if seeds == len(self.plan.seeds):
            return planned
        contrast = [
            (arm if arm.name == INCUMBENT else replace(arm, seeds=self.completeness.seeds[:seeds]), k)
            for arm, k in planned.contrast
        ]
        return estimate(planned.measure, [contrast], planned.cases)[0]

    def bare(self, pair: Pair, metric: str) -> Comparison:
        """What is known of a comparison before any metric is."""
        trials, errors = self.completeness.tally(pair)
        is_excluded = any(name in self.plan.excluded for name in pair)
        return Comparison(
            self.plan.name,
            *pair,
            metric,
            trials=trials,
            errors=errors,
            role="excluded" if is_excluded else "candidate" if pair in self.candidates else "control",
            source=_Source(self, pair, metric),
        )

    def comparison(self, pair: Pair, metric: str, *, brief: bool = False) -> Comparison:
        """A `brief` one describes single cases and capabilities only where a gate judges them."""
        found, p_adjusted = self.estimate(pair, metric)
        measure, arms = found.measure, [arm for arm, _ in found.contrast]
        either = (measure.cases(arms[0]) | measure.cases(arms[1])) & ~self.completeness.new
        if self.plan.races or pair[0] == NO_BASELINE:  # one side did not run some cases, and lacks nothing
            either &= np.logical_and.reduce([(arm.planned != NONE).any(axis=1) for arm in arms])
        comparison = replace(
            self.bare(pair, metric),
            direction=measure.spec.direction,
            lower_is_better=measure.lower_is_better,
            unpaired=int(np.count_nonzero(either & ~found.cases)),
        )
        if not found.groups:
            return replace(
                comparison, baseline_value=measure.value(arms[0]), candidate_value=measure.value(arms[1])
            )
        gates = self.plan.gates if pair in self.candidates else ()
        guarding = (g for g in gates if isinstance(g, GuardingGate) and self.plan.metric_of(g) == metric)
        gate = next(guarding, None)
        capabilities = self._guard(pair, metric, gate).capabilities if gate or not brief else ()
        low, high = details.as_measured(found, self.alpha)
        ratio, ratio_low, ratio_high = found.ratio(self.alpha)
        whole = [arm.whole_seeds(found.cases) for arm in arms]
        comparison = replace(
            comparison,
            cases=len(found.gains),
            groups=found.groups,
            baseline_value=found.values[0],
            candidate_value=found.values[1],
            delta=measure.sign * found.gain + 0.0,
            low=low,
            high=high,
            p=found.p(),
            p_adjusted=p_adjusted,
            wins=found.wins,
            losses=found.losses,
            capabilities=capabilities,
            effective_groups=found.effective_groups,
            ratio=ratio,
            ratio_low=ratio_low,
            ratio_high=ratio_high,
            baseline_seeds=tuple(found.by_seed[0][whole[0]].tolist()),
            candidate_seeds=tuple(found.by_seed[1][whole[1]].tolist()),
            seed_spread=details.spread(found.seed_gains()[-1][whole[1]]),
            widened=found.shift is not None,
            aside=_aside(found),
            labels=found.check(self.alpha),
        )
        if brief:
            is_gated = any(self.plan.metric_of(each) == metric for each in gates)
            return (
                replace(comparison, worst=details.worst_cases(found, capabilities))
                if is_gated
                else comparison
            )
        trial_index = self.completeness.trial_index
        is_labelled = (
            trial_index.has("gold") and trial_index.has("pred") and not self.catalogue.labels.are_lists
        )
        return replace(
            comparison,
            worst=details.worst_cases(found, capabilities),
            confusion=details.confusion(found, self.catalogue.labels) if is_labelled else None,
        )

    def slices(self, pair: Pair, metric: str, field: str) -> tuple[Slice, ...]:
        if (metric, field) not in self._slices:
            found = details.slices(self.catalogue[metric], [*map(self.contrast, self.plan.pairs)], field)
            self._slices[metric, field] = dict(zip(self.plan.pairs, found, strict=True))
        return self._slices[metric, field][pair]

    def _guard(self, pair: Pair, metric: str, gate: GuardingGate | None) -> Guard:
        if (pair, metric, gate) not in self._guards:
            found = self.estimate(pair, metric)[0]
            guard = guard_capabilities(found.uncorrected, gate)
            # A lone capability is the overall score, on which the labels have the last word.
            is_overruled = found.labels and len(guard.capabilities) == 1
            self._guards[pair, metric, gate] = replace(guard, capabilities=()) if is_overruled else guard
        return self._guards[pair, metric, gate]

    def _require_scale(self, measure: Measure, gate: Gate) -> None:
        if measure.scale is None and not measure.spec.is_cost and measure.spec.unit != "count":
            values, (low, high) = self.catalogue.in_use(measure.values), self.plan.scale or (0, 1)
            if measure.spec.is_users:
                values = np.array([measure.value(arm) for arm in self.completeness.arms.values()])
            raise InputError(
                f"{gate} needs {'scores' if measure.name == 'mean' else 'values of ' + measure.name} between "
                f"{low:g} and {high:g}, and these run from {values.min():g} to {values.max():g}. Declare "
                "scale=(low, high) (--scale LOW HIGH), or use no_worse_than, which needs no scale."
            )


def _aside(found: Estimate) -> Companion | None:
    measure = found.measure
    if not measure.aside:
        return None
    name, compute = measure.aside
    sides = [measure.samples(arm.planned, np.flatnonzero(found.cases)) for arm, _ in found.contrast]
    return Companion(name, *(float(np.mean([*map(compute, samples.values())])) for samples in sides))


@dataclass(frozen=True)
class _Source:
    """What a `Comparison` asks for further figures."""

    comparer: Comparer
    pair: Pair
    metric: str

    def other(self, metric: str) -> Comparison:
        incomplete = self.comparer.incomplete
        found = self.comparer.comparison(self.pair, metric)
        return replace(found, verdict="incomplete", reasons=incomplete) if incomplete else found

    def per_case(self) -> pa.Table:
        try:
            return details.per_case(self.comparer.estimate(self.pair, self.metric)[0])
        except InputError:
            return details.per_case(None)

    def pilot(self) -> PowerEstimate:
        alpha = ALPHA / max(1, len(self.comparer.candidates))
        return estimate_power(self.comparer.estimate(self.pair, self.metric)[0], alpha)

    def slices(self, field: str) -> tuple[Slice, ...]:
        return self.comparer.slices(self.pair, self.metric, field)
