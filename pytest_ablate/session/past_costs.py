"""What a study's trials cost when it last ran, for the dry run of a study that declares no cost."""

from __future__ import annotations

import contextlib
from pathlib import Path

import numpy as np

from pytest_ablate.errors import InputError
from pytest_ablate.store import runs
from pytest_ablate.store.folder import RunFolder
from pytest_ablate.store.manifest import read_manifest
from pytest_ablate.store.record import METRIC
from pytest_ablate.store.run import Run
from pytest_ablate.study.plan import StudyPlan
from pytest_ablate.study.trial import is_cost
from pytest_ablate.verdict.trial_index import Status, TrialIndex

_RUNS_SEARCHED = 20


def past_costs(directory: Path, plan: StudyPlan) -> dict[str, float] | None:
    """Each strategy's mean dollars a trial at list price, in the newest run that knows them all."""
    for folder in runs.find_runs(directory)[:_RUNS_SEARCHED]:
        with contextlib.suppress(InputError):  # a damaged run is no reason to refuse a dry run
            for stored in read_manifest(folder)[0].studies:
                if stored.name == plan.name and {*plan.strategies} <= {*stored.strategies}:
                    costs = _mean_costs(RunFolder.open(folder).run(), stored)
                    if costs.keys() >= {*plan.strategies}:
                        return costs
    return None


def _mean_costs(run: Run, plan: StudyPlan) -> dict[str, float]:
    trial_index = TrialIndex(run, plan)
    columns = [trial_index.column(METRIC + name) for name in trial_index.logged if is_cost(name)]
    is_unpriced = trial_index.has("unpriced") and np.nansum(trial_index.column("unpriced")) > 0
    if not columns or is_unpriced:
        return {}
    costs = {}
    for name in plan.strategies:
        trials = trial_index.trials_of(name)
        if len(scored := trials[trial_index.status[trials] == Status.ok.value]):
            costs[name] = float(sum(np.nansum(column[scored]) for column in columns)) / len(scored)
    return costs
