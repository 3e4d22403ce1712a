"""Simulated strategies with a known truth, and their trials as a run."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from pytest_ablate.stats.sequential import assign_looks
from pytest_ablate.store.record import TRIALS
from pytest_ablate.store.run import CASES, Manifest, Run
from pytest_ablate.study.gates import parse_gates
from pytest_ablate.study.plan import INCUMBENT, StudyPlan, TaskPlan
from pytest_ablate.study.planning import default_max_seeds

BASELINE = "base"
PROMOTED = "promoted"
"""Followed by its number: an incumbent before the present one."""


@dataclass(frozen=True)
class Scenario:
    """A study, and the truth about its candidates. By default they are the baseline, run again."""

    gate: str = "v2"
    metric: str = "mean"
    groups: int = 140
    size: int = 1
    """Cases in a group, on average."""
    skewed: bool = False
    capabilities: int = 1
    graded: bool = False
    candidates: int = 1
    seeds: int = 1
    max_seeds: int | None = None
    early_stop: bool = False
    per_seed: bool = False
    uses_seed: bool = False
    """Whether the task reads the seed. It must, for there to be run noise."""
    races: bool = False
    stored_seeds: int | None = None
    """The baseline is an incumbent with this many seeds, or with 0 as many as a promotion stores."""
    promotions: int = 1
    """How many led to the incumbent. The first capability's `drop` is spread evenly over them."""

    gain: float = 0.0
    spread: float = 0.0
    """The first candidate has the `gain`. The others are worse than it, in equal steps up to this much."""
    drop: float = 0.0
    """In the first capability."""
    deterministic: bool = False
    """Every seed of a strategy gives the same scores."""
    shared_noise: bool = False
    """Seven trials in ten share their luck with the rest of their group."""
    group_effects: bool = False
    """Each strategy is up to 20 points better or worse on each group, and as good on average."""
    run_noise: float = 0.0
    """The standard deviation of a shift of all the scores of one strategy on one seed."""
    rare_loss: float = 0.0
    """The share of groups that lose `loss`. All gain enough to make up for it."""
    loss: float = 0.4
    shared: float = 0.0
    """The share of cases on which the candidates make the baseline's calls, and so get its score."""
    steady: int = 0
    """How many of the last capabilities have no noise, and are the same for every strategy."""
    changed: float = 1.0
    """The share of cases that the `gain` is on: those of the first capabilities."""
    breaks: float = 0.0
    """Candidates copy the baseline's scores, but for this share of groups, which fall from 1 to 0."""

    @cached_property
    def group(self):
        sizes = np.full(self.groups, self.size)
        if self.skewed:
            weights = np.random.default_rng(0).lognormal(0, 1.2, self.groups)
            sizes = np.maximum(1, np.rint(weights / weights.mean() * self.size)).astype(int)
        return np.repeat(np.arange(self.groups), sizes)

    @cached_property
    def capability(self):
        return self.group % self.capabilities

    def beyond(self, share):
        """The cases past this share of all, capability by capability, as a change touches whole ones."""
        rank = np.argsort(np.argsort(self.capability, kind="stable"))
        return rank >= round(len(rank) * share)

    @cached_property
    def cases(self):
        count, groups = len(self.group), [f"g{group}" for group in self.group]
        columns = {
            **{name: [value] * count for name, value in _CONSTANTS.items()},
            "case": [f"c{case}" for case in range(count)],
            "group": groups,
            "capability": [str(capability) for capability in self.capability],
            "look": assign_looks(groups),
        }
        return pa.table(columns, schema=CASES)

    @cached_property
    def plan(self):
        names = tuple(f"new{number}" for number in range(self.candidates))
        baseline = BASELINE if self.stored_seeds is None else INCUMBENT
        gates = parse_gates(self.gate)
        return StudyPlan(
            "study",
            strategies=(BASELINE, *names) if baseline == BASELINE else names,
            pairs=tuple((baseline, name) for name in names),
            tasks=(TaskPlan("task"),),
            per_seed=(BASELINE, *names) * self.per_seed,
            seeds=tuple(range(self.seeds)),
            max_seeds=max(self.max_seeds or default_max_seeds(gates), self.seeds),
            metric=self.metric,
            gates=gates,
            uses_seed=bool(self.uses_seed or self.per_seed or self.run_noise),
            races=self.races,
            early_stop=self.early_stop,
        )


_CONSTANTS = {"study": "study", "task": "task", "weight": 1.0, "hash": "", "fields": "{}"}


class World:
    """One draw of a scenario: its cases' difficulties, and then any trial that a study asks for."""

    def __init__(self, scenario, number):
        self.scenario, self.rng = scenario, np.random.default_rng(number)
        cases = len(scenario.group)
        # Two runs of one pass/fail strategy then differ on 30% of the cases.
        self.skill = (
            self.rng.uniform(0.4, 0.7, cases) if scenario.graded else 0.9 * self.rng.beta(0.7, 0.35, cases)
        )
        if scenario.group_effects and not scenario.graded:
            self.skill = 0.2 + 0.6 * self.skill
        self.gold = self.rng.integers(0, 7 if scenario.metric == "mutual_information" else 2, cases)
        self.means, self.scores = {}, {}

    def draw(self, strategy, seed):
        """The score of each case."""
        key = (strategy, 0 if self.scenario.deterministic else seed)
        if key not in self.scores:
            self.scores[key] = self._draw(strategy)
            if self.scenario.shared and strategy != BASELINE:
                self.scores[key] = np.where(
                    self.scenario.beyond(1 - self.scenario.shared),
                    self.draw(BASELINE, seed),
                    self.scores[key],
                )
        return self.scores[key]

    def trials(self, strategies, seeds, cases=None):
        cases = np.arange(len(self.skill)) if cases is None else cases
        runs = [(strategy, seed) for strategy in strategies for seed in seeds]
        scores, count = np.concatenate([self.draw(*run)[cases] for run in runs]), len(runs) * len(cases)
        columns = {
            "case_row": np.tile(cases, len(runs)),
            "strategy": pa.array(strategies).take(np.arange(count) // (len(seeds) * len(cases))),
            "seed": np.repeat([seed for _, seed in runs], len(cases)),
            "status": pa.repeat("ok", count),
            "score": scores,
        }
        if self.scenario.metric != "mean":
            columns |= self._labels(self.gold[columns["case_row"]], scores)
        return pa.table({f.name: columns.get(f.name, pa.nulls(count, f.type)) for f in TRIALS}, schema=TRIALS)

    def run(self, trials, state, **plan):
        plan = replace(self.scenario.plan, **plan)
        return Run(Manifest((plan,), {plan.name: state}), self.scenario.cases, pa.concat_tables(trials))

    def _labels(self, gold, scores):
        classes = self.gold.max() + 1
        if self.scenario.metric == "auc":
            pred = np.where(gold, scores, 1 - scores)
        else:
            pred = np.where(scores > 0.5, gold, (gold + self.rng.integers(1, classes, len(gold))) % classes)
        return {"gold": pa.array(gold).cast(pa.string()), "pred": pa.array(pred).cast(pa.string())}

    def _draw(self, strategy):
        scenario, rng, group = self.scenario, self.rng, self.scenario.group
        if scenario.breaks:
            broken = rng.random(scenario.groups) < scenario.breaks * (strategy not in (BASELINE, INCUMBENT))
            return 1.0 - broken[group]
        if strategy not in self.means:
            self.means[strategy] = self._mean(strategy)
        mean = self.means[strategy] + rng.normal(0, scenario.run_noise)
        luck = rng.normal if scenario.graded else rng.random
        own = luck(size=len(group))
        if scenario.shared_noise:
            own = np.where(rng.random(len(group)) < 0.7, luck(size=scenario.groups)[group], own)
        scores = np.clip(mean + 0.1 * own, 0, 1) if scenario.graded else (own < mean).astype(float)
        return np.where(
            scenario.capability < scenario.capabilities - scenario.steady, scores, self.skill > 0.5
        )

    def _mean(self, strategy):
        scenario, mean = self.scenario, self.skill.copy()
        if scenario.group_effects:
            mean += self.rng.uniform(-0.2, 0.2, scenario.groups)[scenario.group]
        first = scenario.capability == 0
        if strategy == INCUMBENT or strategy.startswith(PROMOTED):
            number = scenario.promotions if strategy == INCUMBENT else int(strategy.removeprefix(PROMOTED))
            mean[first] *= 1 - scenario.drop * (number - 1) / scenario.promotions / mean[first].mean()
        if strategy in (BASELINE, INCUMBENT) or strategy.startswith(PROMOTED):
            return mean
        # A loss is taken in proportion, so that no chance falls below 0.
        gain = scenario.gain - scenario.spread * int(strategy.removeprefix("new")) / max(
            scenario.candidates - 1, 1
        )
        moved = mean + gain if gain > 0 or scenario.graded else mean * (1 + gain / 0.6)
        mean = np.where(scenario.beyond(scenario.changed), mean, moved)
        mean[first] *= 1 - scenario.drop / mean[first].mean()
        return (
            mean
            + scenario.loss
            * (scenario.rare_loss - (self.rng.random(scenario.groups) < scenario.rare_loss))[scenario.group]
        )
