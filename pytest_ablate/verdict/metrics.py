"""From a metric's name to its measure on a study's trials."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from pytest_ablate.errors import InputError
from pytest_ablate.stats import metrics
from pytest_ablate.stats.guard import repeats
from pytest_ablate.stats.predictions import matthews
from pytest_ablate.stats.resample import EPSILON, Floats, Ints, Statistic
from pytest_ablate.store.record import METRIC
from pytest_ablate.study.metrics import BUILT_IN, SCORE, MetricSpec
from pytest_ablate.study.user_metrics import Metric
from pytest_ablate.tables.records import match_field
from pytest_ablate.text import did_you_mean, some
from pytest_ablate.verdict.batches import batch_groups
from pytest_ablate.verdict.completeness import Completeness
from pytest_ablate.verdict.labels import HOW_TO_LABEL, Labels, read_labels
from pytest_ablate.verdict.measure import Measure, Sample, Scale
from pytest_ablate.verdict.predictions import Predictions
from pytest_ablate.verdict.trial_index import NONE, TIE, Arm, Status
from pytest_ablate.verdict.user_metrics import user_measure

MOST_LABEL_PAIRS = 10_000
_TIMES = {"latency": 1.0, "seconds": 1.0, "latency_s": 1.0, "latency_ms": 0.001}


class Catalogue:
    """A study's measures, by the metric's name. One that the trials cannot give raises `InputError`."""

    def __init__(self, completeness: Completeness) -> None:
        self.completeness, self.trial_index = completeness, completeness.trial_index
        self.specs: dict[str, MetricSpec] = {}
        """Those resolved so far."""
        self._measures: dict[str, Measure] = {}

    def __getitem__(self, name: str) -> Measure:
        spec, plan = self.spec(name), self.trial_index.plan
        if name not in self._measures:
            zeroed = any(gate.missing == "zero" and plan.metric_of(gate) == name for gate in plan.gates)
            measure = replace(self._build(spec, self._zero_filled if zeroed else self.column), spec=spec)
            columns = [self._stored_name(part.of) for part in spec.inputs]
            self._measures[name] = replace(
                measure,
                scale=measure.scale or self._scale(spec, measure),
                batches=batch_groups(self.trial_index, self.completeness.arms.values(), columns),
            )
        return self._measures[name]

    def spec(self, name: str) -> MetricSpec:
        """As the run stored it, if it has been judged before."""
        if isinstance(name, Metric):
            if self.specs.setdefault(str(name), name.spec).code != name.spec.code:
                raise name.clash()
        elif name not in self.specs:
            trial_index = self.trial_index
            self.specs[name] = trial_index.state.metrics.get(name) or trial_index.plan.vocabulary(
                trial_index.logged
            ).resolve(name)
        return self.specs[name]

    @cached_property
    def labels(self) -> Labels:
        return read_labels(self.completeness)

    @cached_property
    def _unknown(self) -> dict[str, str]:
        """The metrics to which a model call of some trial added an unknown amount, and why."""
        trial_index = self.trial_index
        found: dict[str, str] = {}
        if trial_index.has("unknown"):
            trials = np.concatenate([arm.index[arm.index >= 0] for arm in self.completeness.arms.values()])
            codes, firsts = np.unique(trial_index.codes("unknown")[trials], return_index=True)
            for row in trials[firsts[codes >= 0]].tolist():
                names, why = (
                    trial_index.run.trials[name][row].as_py() for name in ("unknown", "why_unknown")
                )
                found |= dict.fromkeys(names.split(), why)
        return found

    def mean(self, name: str, arm: Arm) -> float | None:
        """One strategy's mean of a column over its planned trials, if it has any."""
        try:
            values = self.column(name)[arm.planned]
        except InputError:
            return None
        known = values[~np.isnan(values)]
        return float(known.mean()) if len(known) else None

    def in_use(self, values: Floats) -> Floats:
        """Those of the trials that take part and have one."""
        found: Floats = np.concatenate([values[arm.index].ravel() for arm in self.completeness.arms.values()])
        return found[~np.isnan(found)]

    def column(self, name: str) -> Floats:
        """The score, a logged metric, the time in seconds, or the preferences of pairwise tasks."""
        trial_index = self.trial_index
        if name in self._unknown:
            raise InputError(f"{name} is unknown, because {self._unknown[name]}.")
        if name != SCORE and (logged := match_field(name, trial_index.logged)):
            return trial_index.column(METRIC + logged)
        if name in ("latency", "seconds"):
            for known in (known for known in _TIMES if known in trial_index.logged):
                return trial_index.column(METRIC + known) * np.float64(_TIMES[known])
            values, lack = (
                trial_index.column("seconds"),
                "no trial has a time. Give the table a column latency.",
            )
        elif name == "preference":
            values = np.where(
                np.append(trial_index.pairwise[trial_index.case], [True, False]),
                trial_index.column(SCORE),
                np.nan,
            )
            lack = "the study has no preferences. They come from a task marked @study.pairwise."
        elif name == SCORE:
            values = trial_index.column(SCORE)
            logged = some(trial_index.logged) or "none"
            lack = f"no trial has a score. Return one, or name a logged metric: {logged}."
        else:
            close = did_you_mean(name, [*trial_index.logged, *BUILT_IN, *trial_index.plan.user_metrics])
            raise InputError(
                f"no trial logged the metric {name!r}.{close} "
                f"Logged: {', '.join(trial_index.logged) or 'none'}. Built in: {', '.join(BUILT_IN)}."
            )
        if all(np.isnan(values[arm.index]).all() for arm in self.completeness.arms.values()):
            raise InputError(lack)
        return values

    def _stored_name(self, name: str) -> str:
        """The logged metric that a name stands for, or "seconds" for the measured time."""
        logged = self.trial_index.logged
        if name in ("latency", "seconds") and name not in logged:
            return next((known for known in _TIMES if known in logged), "seconds")
        return name

    def _zero_filled(self, name: str) -> Floats:
        """The column with 0 for each trial that lacks it, in the tasks where any trial has it."""
        trial_index, values = self.trial_index, self.column(name).copy()
        trials = np.concatenate([arm.index[arm.index >= 0] for arm in self.completeness.arms.values()])
        task, lacks = trial_index.task[trial_index.case[trials]], np.isnan(values[trials])
        values[trials[lacks & np.isin(task, task[~lacks])]] = 0.0
        return values

    def _scale(self, spec: MetricSpec, measure: Measure) -> Scale | None:
        """The study's scale is for its score and its own metric. Others are shares if they can be."""
        top, declared = spec.inputs[0], self.trial_index.plan.scale
        if top.is_users:
            # R² has no lowest value, so one strategy within the scale is enough to vouch for it.
            low, high = declared or (0.0, 1.0)
            values = map(measure.value, self.completeness.arms.values())
            fits = spec.parts or any(low - EPSILON <= value <= high + EPSILON for value in values)
            return (low, high) if fits else None
        is_own = top.of == SCORE or spec.name == self.trial_index.plan.metric
        if spec.is_cost and not (is_own and declared):
            return None
        used = self.in_use(measure.values)
        for scale in [declared or (0.0, 1.0)] if is_own else [(0.0, 1.0), declared]:
            if scale and ((used >= scale[0] - EPSILON) & (used <= scale[1] + EPSILON)).all():
                return scale
        return None

    def _build(self, metric: MetricSpec, column: Callable[[str], Floats]) -> Measure:
        trial_index = self.trial_index
        if metric.kind in ("labelled", "balanced_accuracy") and self.labels.are_lists:
            raise InputError(
                f"{metric.name} takes one class for each case, and gold or pred is a list. Score the two "
                "lists in the task, or write an @ablate.metric, which gets them as sets."
            )
        match metric.kind:
            case "mean":
                return Measure(trial_index, column(metric.of))
            case "macro_mean":
                return Measure(trial_index, column(SCORE), strata=trial_index.capability)
            case "balanced_accuracy":
                return self._balanced_accuracy()
            case "pass":
                return self._pass_at(int(metric.level))
            case "labelled":
                return self._auc(metric.argument, column) if metric.of == "auc" else self._labelled(metric)
            case "quantile":
                return self._quantile(column(metric.of), metric.level)
            case "ratio":
                return self._ratio(*(self._build(part, column) for part in metric.parts))
            case "predicted":
                from pytest_ablate.verdict.predicted import predicted_measure

                return predicted_measure(metric, self._predictions(metric), column)
            case "user" | "function":
                # A stored spec has lost its function, which the plan has if this process does.
                spec = metric if metric.definition else trial_index.plan.user_metrics.get(metric.of, metric)
                if spec.definition is None:
                    made = "@ablate.metric" if spec.kind == "user" else "ablate.Metric"
                    raise InputError(
                        f"the metric {spec.of} is an {made}, whose code this process has not imported. "
                        "Use pytest --ablate, or ablate.compare() after importing it."
                    )
                if spec.kind == "function":
                    from pytest_ablate.verdict.function_metrics import function_measure

                    return function_measure(spec, self._predictions(spec))
                return user_measure(
                    spec, trial_index, self.completeness.arms.values(), column, lambda: self.labels
                )

    def _predictions(self, metric: MetricSpec) -> Predictions:
        return Predictions(metric.of, self.labels, self.trial_index, [*self.completeness.arms.values()])

    def _has_classes(self, cases: Ints, positive: int | None = None) -> bool:
        """Whether these cases have two gold classes or more, and the positive one among them."""
        classes = set(np.unique(self.labels.case_gold[cases]).tolist()) - {NONE}
        return len(classes) > 1 and (positive is None or positive in classes)

    def _quantile(self, values: Floats, level: float) -> Measure:
        def build(sample: Sample) -> Statistic:
            return metrics.quantile(sample.rows, values[sample.trials], level)

        return Measure(self.trial_index, values, build=build, smooth=False)

    def _pass_at(self, k: int) -> Measure:
        scores = self.column(SCORE)
        if not np.isin(self.in_use(scores), (0, 1)).all():
            raise InputError(f"pass@{k} needs scores of 0 and 1, and these are graded.")
        for arm in self.completeness.arms.values():
            tries = repeats(scores[arm.planned])
            if (short := (tries > 0) & (tries < k)).any():
                raise InputError(
                    f"pass@{k} needs {k} seeds of each case, and {arm.name} has {int(tries[short][0])} of "
                    f"{self.trial_index.case_id(int(short.argmax()))}. Run more seeds, or lower K."
                )
        return Measure(
            self.trial_index, scores, pool=lambda t: metrics.pass_at(k, repeats(t), np.nansum(t, axis=1))
        )

    def _ratio(self, top: Measure, bottom: Measure) -> Measure:
        above, below = self._as_trials(top), self._as_trials(bottom)

        def on_medians(sample: Sample) -> float:
            return metrics.median_ratio(above.statistic(sample), below.values[sample.trials])

        return Measure(
            self.trial_index,
            np.where(np.isnan(bottom.values), np.nan, top.values),
            scale=top.scale,
            build=lambda sample: metrics.ratio(above.statistic(sample), below.statistic(sample)),
            smooth=top.smooth and bottom.smooth,
            aside=None if bottom.build else ("on the median", on_medians),
            is_informative=top.is_informative,
            is_relative=True,
            is_slow=top.is_slow or bottom.is_slow,
        )

    def _as_trials(self, measure: Measure) -> Measure:
        """With each trial holding the value of its whole case, as pass@K has none for one seed."""
        if measure.pool is Measure.pool:
            return measure
        values = measure.values.copy()
        for arm in self.completeness.arms.values():
            values[arm.planned] = measure.by_case(arm)[:, None]
        values[[TIE, NONE]] = np.nan
        return replace(measure, values=values)

    def _hits(self, name: str) -> Floats:
        labels = self.labels
        hits = np.where(labels.known, labels.gold == labels.pred, np.nan)
        if not len(self.in_use(hits)):
            raise InputError(f"{name} needs a gold label and a prediction. {HOW_TO_LABEL}")
        if not labels.are_classes:
            raise InputError(
                f"{name} takes a predicted class, and most of these predictions are probabilities or other "
                "fractions. Predict the class, or use a metric such as log_loss, auc or rmse."
            )
        return hits

    def _balanced_accuracy(self) -> Measure:
        labels, trial_index = self.labels, self.trial_index
        if (labels.case_gold == NONE).all():
            raise InputError(f"balanced_accuracy needs a gold label. {HOW_TO_LABEL}")
        if (
            unsteady := (labels.gold[:-2] != NONE) & (labels.gold[:-2] != labels.case_gold[trial_index.case])
        ).any():
            case = trial_index.case_id(trial_index.case[unsteady].min())
            raise InputError(f"balanced_accuracy needs one gold label for each case, and {case} has two.")
        right = self._hits("balanced_accuracy") if labels.known.any() else self.column(SCORE)
        values = np.where(labels.gold != NONE, right, np.nan)
        return Measure(
            trial_index, values, scale=(0, 1) if labels.known.any() else None, strata=labels.case_gold
        )

    def _labelled(self, metric: MetricSpec) -> Measure:
        labels, hits = self.labels, self._hits(metric.of)
        gold, pred, known = labels.gold, labels.pred, labels.known
        if (pairs := len(np.unique(gold[known] * len(labels.names) + pred[known]))) > MOST_LABEL_PAIRS:
            raise InputError(
                f"{metric.of} is for classes, and there are {pairs:,} distinct pairs of gold and pred, "
                f"where {MOST_LABEL_PAIRS:,} is the limit. Score free text case by case instead."
            )
        if metric.of == "mutual_information":
            return Measure(
                self.trial_index,
                hits,
                scale=(0, 1),
                build=lambda s: metrics.mutual_information(s.rows, gold[s.trials], pred[s.trials]),
                aside=(
                    "bias",
                    lambda s: metrics.shuffled_information(s.cases, gold[s.trials], pred[s.trials]),
                ),
                is_informative=self._has_classes,
            )
        if metric.of == "mcc":
            return Measure(
                self.trial_index,
                hits,
                scale=(0, 1),
                build=lambda s: matthews(s.rows, gold[s.trials], pred[s.trials]),
                is_informative=self._has_classes,
            )
        positive = None if metric.of == "macro_f1" else labels.positive
        if metric.argument is not None:
            if metric.argument not in labels.names:
                raise InputError(f"no trial has the label {metric.argument!r}: {some(labels.names[1:])}.")
            positive = labels.names.index(metric.argument)
        # No answer, which is label 0, is a miss for the gold class and no class of its own.
        marked = (
            np.arange(len(labels.names)) > 0 if positive is None else np.arange(len(labels.names)) == positive
        )
        kind = metric.of.removeprefix("macro_")
        return Measure(
            self.trial_index,
            hits,
            scale=(0, 1),
            build=lambda s: metrics.classification(s.rows, kind, gold[s.trials], pred[s.trials], marked),
            is_informative=lambda cases: self._has_classes(cases, positive),
        )

    def _auc(self, by: str | None, column: Callable[[str], Floats]) -> Measure:
        labels = self.labels
        positive = labels.gold == labels.positive
        if labels.positive is None or not positive.any() or not (labels.gold[~positive] != NONE).any():
            advice = 'For other classes, make gold say which is meant, as in gold == "spam".'
            raise InputError(
                "auc needs gold labels of True and False, or 1 and 0, and both. "
                + (advice if labels.known.any() else HOW_TO_LABEL)
            )
        ranks = column(by) if by else self._ranks()
        # A trial that failed, or predicted nothing, is ranked as badly as can be.
        failed = (self.trial_index.status == Status.zeroed.value) | (
            (labels.pred == 0) & np.isnan(ranks) & (by is None)
        )
        ranks = np.where(
            labels.gold == NONE, np.nan, np.where(failed, np.where(positive, -np.inf, np.inf), ranks)
        )
        values = np.full(len(ranks), np.nan)
        for arm in self.completeness.arms.values():
            planned = arm.planned[~np.isnan(ranks[arm.planned])]
            for trials in arm.index.T:
                own = trials[~np.isnan(ranks[trials])]
                # A top-up seed may hold one class only, and is then ranked against the planned seeds.
                pool = own if 0 < positive[own].sum() < len(own) else planned
                values[own] = metrics.placements(positive[own], ranks[own], positive[pool], ranks[pool])
        return Measure(
            self.trial_index,
            values,
            scale=(0, 1),
            build=lambda s: metrics.auc(s.rows, positive[s.trials], ranks[s.trials]),
            is_informative=self._has_classes,
        )

    def _ranks(self) -> Floats:
        """The prediction where it is a number, unless it is only yes or no and the score is graded."""
        said, scores = self.labels.numbers(), self.trial_index.column(SCORE)
        is_graded = [not np.isin(self.in_use(values), (0, 1)).all() for values in (said, scores)]
        if len(self.in_use(said)) and (is_graded[0] or not is_graded[1]):
            return said
        return self.column(SCORE)
