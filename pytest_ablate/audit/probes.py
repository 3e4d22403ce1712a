"""Answers that deserve nothing, run through a task's own scorer in place of a strategy's."""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping
from itertools import islice
from statistics import fmean
from typing import Any

from pytest_ablate.audit.capabilities import merit
from pytest_ablate.audit.findings import Finding
from pytest_ablate.audit.suite import Part, Suite
from pytest_ablate.errors import InputError
from pytest_ablate.store.record import TrialRecord
from pytest_ablate.study.audits import Audit
from pytest_ablate.study.blocks import Block
from pytest_ablate.study.code import named_functions, nested
from pytest_ablate.study.plan import StudyPlan
from pytest_ablate.study.planning import CollectedTask
from pytest_ablate.study.strategies import Strategy
from pytest_ablate.study.study import Task
from pytest_ablate.study.trial import current_trial
from pytest_ablate.words import words

# The words that a scorer may be looking for, read from its code, for a task that declares no terms.

MOST_TERMS, _MOST_FUNCTIONS, _LONGEST_TERM = 300, 50, 40


def scorer_words(task: Task) -> list[str]:
    """The short texts in the task, in the project's functions that it calls, and in the globals they name."""
    functions = [inspect.unwrap(task.function)]
    found: dict[str, None] = {}
    for function in islice(functions, _MOST_FUNCTIONS):
        code, namespace = function.__code__, function.__globals__
        named = [namespace.get(name) for each in nested(code) for name in each.co_names]
        values = [*(each.co_consts for each in nested(code)), *named, function.__defaults__]
        found |= dict.fromkeys(islice(_texts(values, depth=6), MOST_TERMS))
        for helper in named_functions(code, namespace, ()):
            is_library = (
                "site-packages" in helper.__code__.co_filename or "pytest_ablate" in helper.__module__
            )
            if helper not in functions and not is_library:
                functions.append(helper)
    return list(found)[:MOST_TERMS]


def _texts(value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, str):
        yield from ([value] if 2 < len(value) <= _LONGEST_TERM else [])
    elif depth and isinstance(value, Mapping | list | tuple | set | frozenset):
        items = value.values() if isinstance(value, Mapping) else value
        for item in sorted(items, key=str) if isinstance(value, set | frozenset) else items:
            yield from _texts(item, depth - 1)


# Answers that deserve nothing, run through a task's own scorer in place of its strategies.

PROBES = ("an empty answer", '"Yes"', "the echoed prompt", "keyword soup")
SAMPLE = 30
"""Cases from each capability, since a scorer may be slow."""
FAIR_SHARE = 2 / 3
"""A probe that happens to be the expected answer is excused, unless it is that for more cases than this."""


class Probes:
    """The `TrialSink` of one task's probes. It keeps their trials, which are no part of the run."""

    metered = False
    done: frozenset[tuple[int, str, int]] = frozenset()

    def __init__(self, task: CollectedTask, plan: StudyPlan, audit: Audit) -> None:
        self.stopped: dict[str, str] = {}
        self.used_attempts: dict[tuple[int, str, int], int] = {}
        self._task, self._plan, self._audit = task, plan, audit
        self._suite = Suite.of([Part.of(task.cases)], audit)
        self._index = {case: index for index, case in enumerate(task.cases.ids)}
        self._trials: list[TrialRecord] = []
        self._asked = False

    def cut_short(self, study: str, why: str) -> None:
        self.stopped[study] = why

    def block(self) -> Block:
        task, study = self._task.task, copy.copy(self._task.task.study)
        stand_in = self._audit.stand_in or _Anything
        study.strategies = {
            probe: Strategy(stand_in(functools.partial(self._answer, probe))) for probe in PROBES
        }
        # A scorer that cannot parse an answer has refused it. Any other error may be the stand-in's fault.
        on_error: Any = {(ValueError, LookupError): "zero", BaseException: "exclude"}
        task = dataclasses.replace(task, study=study, on_error=on_error, retries=0)
        planned = dataclasses.replace(self._task, task=task, first_row=0)
        members = defaultdict(list)
        for index in sorted(range(len(planned.cases)), key=planned.cases.hashes.__getitem__):
            members[planned.cases.capabilities[index]].append(index)
        cases = sorted(index for own in members.values() for index in own[:SAMPLE])
        return Block(planned, "audit", cases, PROBES, self._plan.seeds[:1], part=(0, 1))

    def admit(self, study: str, strategy: str) -> bool:
        return True

    def note_unapplied(self, study: str, faults: object) -> None:
        """A probe sets no variables."""

    def record(self, study: str, trial: TrialRecord) -> None:
        if "'NoneType' object" in (trial.error or ""):  # as from re.search(…).group()
            trial.score = 0.0
        self._trials.append(trial)
        if trial.spent and not self._audit.paid:
            self.stopped[self._plan.name] = (
                "Scoring an answer costs money here, which no budget covers. "
                'Allow it with audit(paid=True), or pass skip="scorer".'
            )

    def scores(self) -> dict[tuple[str, str], dict[int, float]]:
        """For each capability and probe, what it earned on each case where it is not the right answer."""
        if self.stopped:
            raise InputError(self.stopped[self._plan.name])
        scored = [(trial, trial.score) for trial in self._trials if trial.score is not None]
        errors = [t.error for t in self._trials if t.status == "excluded" and t.score is None]
        if 2 * len(errors) > len(self._trials) or (scored and not self._asked):
            raise InputError(
                f"The audit could not stand in for the strategy of {self._task.name}: "
                f"{errors[0] if errors else 'the task never called it'}\n"
                'Give audit(stand_in=…) a function that makes a strategy of `answer`, or skip="scorer".'
            )
        earned: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
        right = defaultdict(list)
        for trial, score in scored:
            index, probe = trial.case_row, trial.strategy
            key = self._suite.capabilities[index], probe
            earned[key][index] = merit(score, self._plan) if trial.status == "ok" else 0.0
            expected = [*self._suite.answers[index], *filter(None, [trial.gold])]
            if probe in PROBES[:2] and words(self._text(probe, index)) in map(words, expected):
                right[key].append(index)
        for key, indices in right.items():
            if len(indices) <= FAIR_SHARE * len(earned[key]):
                earned[key] = {index: score for index, score in earned[key].items() if index not in indices}
        return dict(sorted(earned.items()))

    def findings(self) -> list[Finding]:
        return [
            Finding(
                "gameable",
                f"{probe} scores {fmean(earned.values()):.0%} in {capability}",
                tuple(
                    self._suite.ids[index] for index in sorted(earned) if earned[index] > self._audit.chance
                ),
                subject=capability,
            )
            for (capability, probe), earned in self.scores().items()
            if fmean(earned.values()) > self._audit.chance + 1e-9
        ]

    def summary(self) -> dict[str, float]:
        """What each probe scores overall."""
        pooled: dict[str, list[float]] = defaultdict(list)
        for (_, probe), earned in self.scores().items():
            pooled[probe] += earned.values()
        return {probe: fmean(pooled[probe]) for probe in PROBES if probe in pooled}

    def _answer(self, probe: str) -> str:
        self._asked = True
        if (trial := current_trial()) is None:
            raise RuntimeError("the strategy was called on a thread that knows nothing of its trial")
        return self._text(probe, self._index[trial.case_id])

    def _text(self, probe: str, index: int) -> str:
        if probe != PROBES[3]:
            return ("", "Yes", self._suite.texts[index])[PROBES.index(probe)]
        # One case's terms alone may be its right answer, so those of its whole capability go in.
        pooled = self._pooled[self._suite.capabilities[index]]
        return " ".join(dict.fromkeys([*self._suite.terms[index], *pooled]) or self._soup) + "."

    @functools.cached_property
    def _pooled(self) -> dict[str, list[str]]:
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for capability, terms in zip(self._suite.capabilities, self._suite.terms, strict=True):
            counts[capability].update(terms)
        return {name: [term for term, _ in own.most_common(MOST_TERMS)] for name, own in counts.items()}

    @functools.cached_property
    def _soup(self) -> list[str]:
        """Without declared terms: the texts in the scorer's code, and the words that the prompts use most."""
        usual = Counter(word for text in self._suite.texts[:1000] for word in words(text) if len(word) > 4)
        return [*scorer_words(self._task.task), *(word for word, _ in usual.most_common(10))]


class _Anything:
    """A strategy of any shape: calling it, or any method of it, gives the answer."""

    def __init__(self, answer: Callable[[], str]) -> None:
        self.__answer = answer

    def __call__(self, *args: Any, **kwargs: Any) -> str:
        return _Answer(self.__answer())

    def __getattr__(self, name: str) -> _Anything:
        if name.startswith("_"):
            raise AttributeError(name)
        return self


class _Answer(str):
    """A probe's answer. It may be awaited, and is its own `.text`, `.content`, `.output` or `.answer`."""

    __slots__ = ()

    def __await__(self) -> Generator[None, None, _Answer]:
        yield from ()
        return self

    text = content = output = answer = property(lambda self: self)
