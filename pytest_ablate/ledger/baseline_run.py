"""A stored run as the incumbent, for `--ablate-baseline`. A run that failed is never one."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pytest_ablate.arrow_io import is_among, to_arrow
from pytest_ablate.errors import InputError
from pytest_ablate.ledger import scores
from pytest_ablate.ledger.holdout import is_whole, kept_trials
from pytest_ablate.ledger.incumbent import NO_INCUMBENT, Recorded, footprint_of
from pytest_ablate.ledger.replay import alone, best, ran_every_case
from pytest_ablate.ledger.scores import Key
from pytest_ablate.store import runs
from pytest_ablate.store.manifest import read_manifest
from pytest_ablate.store.outputs import read_outputs
from pytest_ablate.store.run import Run
from pytest_ablate.study.plan import LOOKS, StudyPlan
from pytest_ablate.study.schedule import last_look
from pytest_ablate.study.user_metrics import with_definitions
from pytest_ablate.verdict import judge
from pytest_ablate.verdict.result import with_custom_gates


class NoBaseline(InputError):
    """Why a stored run cannot be the incumbent."""


@dataclass(frozen=True)
class BaselineRun:
    """A stored run, and the strategy in it that stands as the incumbent."""

    run: Run
    strategy: str
    recorded: Recorded

    def with_outputs(self, trials: pa.Table, cases: pa.Table) -> pa.Table:
        """A stored run has outputs, which the report can show beside the candidate's."""
        run = self.run
        own = pc.indices_nonzero(is_among(run.cases["study"], [self.recorded.plan.name])).to_pylist()
        found = read_outputs(run, own)
        found = found.filter(is_among(found["strategy"], [self.strategy]))
        places = {key: place for place, key in enumerate(_keys(found, run.cases))}
        outputs = found["output"].take(
            to_arrow([places.get(key) for key in _keys(trials, cases)], pa.int64())
        )
        return trials.set_column(trials.column_names.index("output"), "output", outputs)


def open_baseline(path: Path, plan: StudyPlan) -> BaselineRun:
    """Of a folder's runs, the newest that promoted the study; or else the newest, if it did not fail.

    So a pull request's own runs, in the folder that holds main's, never become its baseline.
    """
    promoted = (f for f in runs.find_runs(path) if read_manifest(f)[0].state(plan.name).promoted)
    run = runs.open_run(next(promoted, path))
    name = f"the baseline run {run.manifest.id}".strip()
    old = next((study for study in run.manifest.studies if study.name == plan.name), None)
    if old is None:
        raise NoBaseline(f"{name} has no study {plan.name!r}. Give --ablate-baseline a run that has.")
    old = dataclasses.replace(old, user_metrics={**with_definitions(old.user_metrics), **plan.user_metrics})
    state = run.manifest.state(plan.name)
    if last_look(old, state.rounds, state.stopped_at) < LOOKS:
        raise NoBaseline(f"{name} stopped early, so it has no score for some cases")
    result = alone(run, old)
    if result.incomplete:
        raise NoBaseline(f"{name} is incomplete: {result.incomplete[0]}")
    eligible = [s for s in ran_every_case(run, old) if s not in old.controls and s not in old.excluded]
    strategy = best(result, [s for s in eligible if s in plan.strategies] or eligible or old.strategies)
    if not is_whole(run, old, strategy):
        raise NoBaseline(f"{name} is incomplete: some trials of its fresh seeds are missing or in error")
    if verdict := _failure(run, old, strategy):
        raise NoBaseline(
            f"{name} cannot be the incumbent, because its own verdict on {strategy} was {verdict}. "
            "Give --ablate-baseline a run that passed, or one that was made with --ablate-promote."
        )
    suite, system = footprint_of(run.manifest, plan.name)
    recorded = Recorded(
        f"{strategy!r} in {name}",
        old,
        scores.case_sheet(run.cases, plan.name),
        scores.score_sheet(run.cases, kept_trials(run, old, strategy), plan),
        {metric: spec for metric, spec in state.metrics.items() if metric in old.judged_metrics},
        suite=suite or None,
        system=system,
    )
    return BaselineRun(run, strategy, recorded)


def _failure(run: Run, plan: StudyPlan, strategy: str) -> str | None:
    """The strategy's verdict, if that was red. A first run, which had no incumbent, did not fail."""
    state = run.manifest.state(plan.name)
    if state.promoted or state.stale[:1] == (NO_INCUMBENT,):
        return None
    comparisons = with_custom_gates(judge(run, plan), state.gate_results).comparisons
    verdicts = (c.verdict for c in comparisons if c.candidate == strategy)
    return next((verdict for verdict in verdicts if verdict not in (None, "pass")), None)


def _keys(trials: pa.Table, cases: pa.Table) -> Iterator[tuple[Key, int]]:
    by_row = scores.case_keys(cases)
    return zip(
        (by_row[row] for row in trials["case_row"].to_pylist()), trials["seed"].to_pylist(), strict=True
    )
