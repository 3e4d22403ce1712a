"""The sentences that the terminal, Markdown and HTML views share. Users' text in them is still raw."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pytest_ablate.report.amounts import unit_for
from pytest_ablate.report.model import Report, StudyReport
from pytest_ablate.study.plan import LOOKS
from pytest_ablate.text import count, dollars, some, told_apart
from pytest_ablate.verdict.comparison import GREEN, Comparison, Slice, WorstCase
from pytest_ablate.verdict.figures import Unit

WORST_CASES = 3
_DEARER = 1.25
"""The ratio of costs above which a passing candidate's is pointed out."""


@dataclass(frozen=True)
class Explanation:
    """Why a comparison came out as it did, and where to look next."""

    comparison: Comparison
    title: str
    reasons: tuple[str, ...]
    worst: tuple[str, ...]
    command: str | None
    cases: tuple[WorstCase, ...]
    """Those of which `worst` has the short names."""

    @property
    def heading(self) -> str:
        return ": ".join(filter(None, [self.title, outcome(self.comparison)]))

    def __bool__(self) -> bool:
        return bool(self.reasons or self.worst)


def size(study: StudyReport) -> str:
    """A study's size in words, such as "3,080 cases in 412 groups, 3 seeds; gate v2"."""
    counts, plan = study.result.counts, study.result.plan
    groups = f" in {count(counts.groups, 'group')}" if counts.groups not in (0, counts.cases) else ""
    gates = f"; gate {', '.join(study.gates)}" if study.gates else ""
    direction = "; lower is better" * any(c.lower_is_better for c in study.result.comparisons)
    return f"{count(counts.cases, 'case')}{groups}, {count(len(plan.seeds), 'seed')}{gates}{direction}"


def headline(study: StudyReport) -> str:
    """The study's verdict as a sentence."""
    gated = [c for c in study.result.comparisons if c.verdict]
    if study.verdict == "incomplete":
        if {*study.result.incomplete} <= {*study.state.stale}:
            return "It has no like-for-like incumbent to be judged against"
        return "The study cannot be judged, so no gate can pass"
    if not gated and study.result.effects:
        found = Counter(effect.finding for effect in study.result.effects)
        noun = "component" if study.result.effects[0].kind == "component" else "effect"
        parts = (f"{n} {word.removesuffix('s') if n > 1 else word}" for word, n in found.most_common())
        return f"{count(found.total(), noun)}: {', '.join(parts)}"
    if not gated:
        return "These results are reported, not judged"
    if len(gated) > 1 and (race := study.result.race):
        if study.result.winner:
            return f"{race.leader} won, among {len(gated)} candidates"
        return f"No winner: {race.leader} leads {len(gated)} candidates, and did not pass the gate"
    if len(gated) > 1:
        return f"{sum(c.verdict == 'pass' for c in gated)} of {len(gated)} candidates passed the gate"
    against = f" against {gated[0].baseline}" if gated[0].baseline else ""
    if study.verdict == "inconclusive":
        return f"Too little evidence to judge {gated[0].candidate}{against}"
    return f"{gated[0].candidate} {study.verdict}ed the gate{against}"


def promotion(study: StudyReport) -> str | None:
    """That this run promoted a strategy, whatever its gates said, and why."""
    if not study.state.promoted:
        return None
    if not (entry := study.promotion):
        return "A strategy was promoted"
    return f"{entry.candidate} was promoted, by receipt {entry.number}" + (
        f": {entry.reason}" if entry.reason else ""
    )


def errors(study: StudyReport) -> list[str]:
    """Where each strategy raised. The cases that are left then say little of that capability."""
    lines = [
        f"{e.strategy} raised on {e.cases:,} of {count(e.of, 'case')} of {e.capability}"
        for e in study.result.raised
    ]
    return list(first(lines, 3))


def standings(study: StudyReport) -> str | None:
    """Where the candidates of `best()` stand: the winner, or who led when the study was cut short."""
    race = study.result.race
    if race is None or race.leader is None or len(study.result.comparisons) == 1:
        return None
    if not study.result.incomplete:
        return headline(study)
    look = f" at look {race.look} of {LOOKS}" if study.result.plan.races else ""
    line = f"No winner yet: {race.leader} leads{look}. Still in: {', '.join(race.still_in)}"
    counts, plan = study.result.counts, study.result.plan
    spent = counts.spent or study.result.calls.spent
    if not (plan.races and counts.trials and spent):
        return line
    arms = len(plan.strategies) - len(study.result.comparisons) + len(race.still_in)
    left = counts.missing + round(counts.cases * (LOOKS / race.look - 1)) * arms * len(plan.seeds)
    cost = dollars(left * spent / counts.trials)
    return f"{line}. If no more drop out, about {left:,} trials are left: {cost} at the mean cost so far"


def pair_name(comparison: Comparison) -> str:
    return " vs ".join(filter(None, [comparison.candidate, comparison.baseline]))


def outcome(comparison: Comparison) -> str:
    """The verdict in capitals, or why there is none."""
    if comparison.role != "candidate":
        return comparison.role
    if comparison.verdict == "eliminated":
        return comparison.verdict
    return (comparison.verdict or "").upper()


def urgency(comparison: Comparison) -> tuple[bool, bool, bool]:
    """A sort key. What stops the merge comes first, so that it is neither folded away nor left out."""
    return comparison.role != "candidate", comparison.verdict in GREEN, comparison.verdict == "eliminated"


def explanations(report: Report, study: StudyReport) -> list[Explanation]:
    """One for each comparison that has something to say beyond why the whole study is incomplete."""
    found = []
    for c in sorted(study.result.comparisons, key=urgency):
        reasons = tuple(reason for reason in c.reasons if reason not in study.result.incomplete)
        is_shown = c.role == "candidate" and not study.result.incomplete
        # An ablation's arms are meant to lose cases, so only a gate makes those worth a look.
        if (study.result.plan.ablation and c.verdict is None) or c.verdict == "eliminated":
            is_shown = False
        named: dict[str, WorstCase] = {}
        for case in (c.failing or c.worst) if is_shown else ():
            named.setdefault(case.case, case)
        worst = list(named)[:WORST_CASES]
        if reasons or worst or (c.verdict and not study.result.incomplete):
            command = next(filter(None, map(report.look_at, worst)), None)
            cases = tuple(named[name] for name in worst)
            found.append(Explanation(c, pair_name(c), reasons, tuple(told_apart(worst, 60)), command, cases))
    return found


def change(unit: Unit, c: Comparison | Slice) -> str:
    """A comparison in words, such as "61.2% → 78.4%, +17.2pp (+13.9 … +20.6)"."""
    before, after = unit.value(c.baseline_value), unit.value(c.candidate_value)
    return f"{before} → {after}, {unit.delta(c.delta)} ({unit.interval(c.low, c.high)})"


def findings(study: StudyReport) -> list[str]:
    """What backs each finding that the table of effects does not explain by itself."""
    return [f"{e.name}: {e.detail}" for e in study.result.effects if e.finding not in ("helps", "hurts")]


def warnings(study: StudyReport) -> list[str]:
    """What suggests that the study did not measure what it was meant to."""
    return [flag.message for flag in study.result.flags]


def notes(study: StudyReport) -> list[str]:
    """How the study was run, where that is out of the ordinary."""
    result = study.result
    lines = [f"{name} is excluded from the gate: {reason}" for name, reason in result.plan.excluded.items()]
    if study.state.frozen:
        lines.append(f"pre-registered: the run matches the frozen plan {study.state.frozen[:12]}")
    lines += [line for c in result.comparisons for line in _labels(study, c)]
    lines += first([*_dearer(study)], 3)
    barred = result.race.barred if result.race else ()
    out = [
        f"{c.candidate} could not win: {c.reasons[0]}" for c in result.comparisons if c.candidate in barred
    ]
    lines += first(out, 5)
    lines += [_drift(study, name) for name in study.drift]
    return [*lines, *errors(study), *result.notes, *study.calls, *filter(None, [_effort(study)])]


def _labels(study: StudyReport, comparison: Comparison) -> Iterator[str]:
    """What people's labels made of the judge."""
    found = next((c for c in (comparison, *comparison.metrics.values()) if c.labels), None)
    if found and (judge := found.labels):
        unit = unit_for(study.result, found.metric, judge.baseline_value, judge.candidate_value)
        yield (
            f"{pair_name(found)} is corrected by the labels of {count(judge.cases, 'case')}. The judge alone "
            f"says {unit.value(judge.baseline_value)} → {unit.value(judge.candidate_value)}, "
            f"{unit.delta(judge.delta)} ({unit.interval(judge.low, judge.high)})"
        )
        correlation = "none to be had" if math.isnan(judge.correlation) else f"{judge.correlation:.2f}"
        yield (
            f"the judge's agreement with the labels: {judge.baseline_agreement:.0%} on {found.baseline}, "
            f"{judge.candidate_agreement:.0%} on {found.candidate}; "
            f"correlation of their differences: {correlation}"
        )
        yield "single cases, wins and losses, capabilities, slices and seeds have the judge's own scores"


def _dearer(study: StudyReport) -> Iterator[str]:
    """A rise in cost that no gate looks at."""
    if "cost" in study.result.plan.judged_metrics or study.result.race:
        return
    for c in study.result.comparisons:
        cost = c.metrics.get("cost")
        if c.verdict == "pass" and cost and cost.ratio_low > _DEARER:
            yield (
                f"{c.candidate} costs {cost.ratio:.1f} times as much as {c.baseline}. "
                'To gate that, add a gate such as at_most("cost", DOLLARS)'
            )


def _drift(study: StudyReport, candidate: str) -> str:
    losses = study.drift[candidate]
    worst = some(f"{d.capability} {study.unit.delta(d.drift)} (receipt {d.receipt})" for d in losses)
    return f"drift of {candidate} from the best promoted scores: {worst}"


def _effort(study: StudyReport) -> str | None:
    counts = study.result.counts
    topped_up = {
        name for extra in study.state.rounds if extra.purpose == "top-up" for name in extra.capabilities or ()
    }
    capabilities = count(len(topped_up), "capability", "capabilities")
    saved_share = counts.saved_trials / max(1, counts.saved_trials + counts.trials)
    saver = "the race" if study.result.plan.races else "stopping early"
    spent = f"{dollars(counts.spent)} spent" + (
        " with the retries" if bool(counts.retries and counts.spent) else ""
    )
    parts = [
        (counts.top_up_trials, f"{counts.top_up_trials:,} of them top-ups for {capabilities}"),
        (
            0 if study.result.incomplete else counts.saved_trials,
            f"{counts.saved_trials:,} saved by {saver} ({saved_share:.0%})",
        ),
        (counts.missing, f"{counts.missing:,} missing"),
        (counts.errors, count(counts.errors, "error")),
        (counts.zeroed, f"{count(counts.zeroed, 'error')} scored 0"),
        (counts.retries, count(counts.retries, "retry", "retries")),
        (counts.cut_off_replies, f"{count(counts.cut_off_replies, 'reply', 'replies')} cut off"),
        (counts.spent and not study.result.calls.made, spent),
        (counts.judge_cost, f"{dollars(counts.judge_cost)} in judges' calls at list price"),
    ]
    shown = [text for figure, text in parts if figure]
    trials = count(counts.trials, "trial") + (" scored" if bool(counts.missing or counts.errors) else "")
    return ", ".join([trials, *shown]) if shown else None


def first(lines: Sequence[str], limit: int) -> tuple[str, ...]:
    """The first lines, and how many more there are."""
    if len(lines) <= limit + 1:
        return tuple(lines)
    return (*lines[:limit], f"… and {len(lines) - limit:,} more in the JSON report")
