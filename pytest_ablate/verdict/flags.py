"""Signs that a study did not measure what it was meant to: arms that are the same, or that never vary."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from pytest_ablate.stats.resample import Ints
from pytest_ablate.study.metrics import SCORE
from pytest_ablate.text import count
from pytest_ablate.verdict.completeness import Completeness
from pytest_ablate.verdict.result import Flag
from pytest_ablate.verdict.trial_index import NONE

FEWEST_CASES = 5


class Answers:
    """What each strategy answered in its planned trials."""

    def __init__(self, completeness: Completeness) -> None:
        self.completeness, self.trial_index = completeness, completeness.trial_index
        self.texts = {
            name: self.trial_index.codes(name)
            for name in ("pred", "output_hash")
            if self.trial_index.has(name)
        }

    def index(self, strategy: str) -> Ints:
        return self.completeness.arms[strategy].planned[~self.trial_index.pairwise]

    def has_outputs(self, strategy: str) -> bool:
        return any((codes[self.index(strategy)] != NONE).any() for codes in self.texts.values())

    @cached_property
    def signature(self) -> dict[str, bytes]:
        """Equal for strategies whose every output, prediction and score is the same."""
        columns = [self.trial_index.column(SCORE) + 0.0, *self.texts.values()]
        return {
            name: hashlib.sha256(b"".join(column[self.index(name)].tobytes() for column in columns)).digest()
            for name in self.trial_index.plan.strategies
        }


def flags(answers: Answers) -> tuple[Flag, ...]:
    return (*_identical(answers), *_one_answer(answers))


def _identical(answers: Answers) -> Iterator[Flag]:
    if answers.trial_index.plan.against:  # most pull requests are meant to change no output
        return
    alike = defaultdict(list)
    for name, signature in answers.signature.items():
        alike[signature].append(name)
    for names in (names for names in alike.values() if len(names) > 1):
        scores = answers.trial_index.column(SCORE)[answers.index(names[0])]
        has_outputs = answers.has_outputs(names[0])
        # Two strategies that get everything right have the same scores, and nothing is amiss.
        if has_outputs or len(np.unique(scores[~np.isnan(scores)])) > 1:
            what = "outputs" if has_outputs else "scores"
            yield Flag(
                "identical-arms",
                tuple(names),
                f"{', '.join(names[:-1])} and {names[-1]} gave identical {what} "
                "on every case: what sets them apart probably never applied",
            )


def _one_answer(answers: Answers) -> Iterator[Flag]:
    trial_index = answers.trial_index
    if not answers.texts:
        return
    gold = trial_index.codes("gold")
    for name in trial_index.plan.strategies:
        index = answers.index(name)
        trials, cases = index[index != NONE], int((index != NONE).any(axis=1).sum())
        column = next((key for key, codes in answers.texts.items() if (codes[trials] != NONE).any()), None)
        if column is None or cases < FEWEST_CASES or np.ptp(answers.texts[column][trials]):
            continue
        if gold[trials[0]] != NONE and not np.ptp(gold[trials]):
            continue  # one answer is right for all of them
        said = (
            f" ({trial_index.run.trials['pred'][int(trials[0])].as_py()!r:.60})" if column == "pred" else ""
        )
        message = f"{name} gave one answer{said} to all {count(cases, 'case')}: check that it works at all"
        yield Flag("one-answer", (name,), message)
