"""The items that close a study: its gates, custom gates and promotion. They run on the controller."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Self

import pytest

from pytest_ablate.errors import InputError
from pytest_ablate.plugin import compat
from pytest_ablate.plugin.items import StudyItem
from pytest_ablate.study.planning import CollectedStudy
from pytest_ablate.text import visible

if TYPE_CHECKING:
    from pytest_ablate.session.session import Session
    from pytest_ablate.verdict.comparison import Comparison

SESSION: pytest.StashKey[Session] = pytest.StashKey()


class PostTrialItem(StudyItem):
    """An item that runs on the controller, once its study's trials are in."""

    order = 0

    @property
    def run(self) -> Session:
        return self.config.stash[SESSION]


class SyntheticItem(StudyItem):
    """An item with no function of the user's. It stands beside the study's first task, and takes none of
    the marks and fixtures of that file: a skipped file must not skip its gate."""

    ignored_marks = (*StudyItem.ignored_marks, "skip", "skipif", "timeout", "usefixtures")

    @classmethod
    def beside(cls, task: pytest.Function, name: str, label: str, planned: CollectedStudy) -> Self:
        return cls.variant_of(
            task, label, planned, originalname=name, fixtureinfo=compat.no_fixtures(), callobj=lambda: None
        )

    def reportinfo(self) -> tuple[os.PathLike[str], int, str]:
        return self.path, 0, self.name


class _OfPair(PostTrialItem):
    """An item about one candidate and its baseline."""

    pair: tuple[str, str]

    def comparison(self) -> Comparison:
        return self.run.judge(self.planned.name).comparisons[self.planned.plan.pairs.index(self.pair)]

    def excuse(self) -> None:
        if self.run.excused(self.planned.name):
            raise compat.skip_here("--ablate-reason promotes whatever the verdict")

    def refuse(self, comparison: Comparison) -> None:
        self.excuse()
        against = f" against {comparison.baseline}" if comparison.baseline else ""
        heading = f"{comparison.verdict}: {comparison.candidate}{against}"
        raise InputError("\n  ".join(map(visible, [heading, *comparison.reasons])))


class GateItem(SyntheticItem, _OfPair):
    """The item that fails unless the built-in gates pass a candidate."""

    def runtest(self) -> None:
        comparison = self.comparison()
        self.user_properties += [("verdict", comparison.verdict), ("delta", comparison.delta)]
        if comparison.verdict != "pass":
            self.refuse(comparison)


class BestItem(GateItem):
    """The one item of a study under `best()`, which fails unless the leading candidate passes."""

    def comparison(self) -> Comparison:
        result = self.run.judge(self.planned.name)
        leader = result.race and result.race.leader
        return next((c for c in result.comparisons if c.candidate == leader), result.comparisons[0])


class CustomGateItem(_OfPair):
    """The item that runs a `@study.gate` function on one candidate."""

    order = 1
    gate: str

    def runtest(self) -> None:
        __tracebackhide__ = True
        comparison = self.comparison()
        if comparison.verdict == "incomplete":
            self.refuse(comparison)
        if comparison.verdict == "eliminated":
            raise compat.skip_here("the candidate was eliminated")
        fixtures = {name: self.funcargs[name] for name in compat.argument_names(self)}
        try:
            returned = self.obj(comparison=comparison, **fixtures)
            if returned is not None and not returned:
                raise InputError(f"it returned {returned!r}")
        except (Exception, pytest.fail.Exception) as error:
            said = str(error).strip().partition("\n")[0]
            said = (
                said if isinstance(error, AssertionError | InputError) else f"{type(error).__name__}: {said}"
            )
            self.run.custom_gate_ran(
                self.planned.name, self.pair, self.gate, said or "an assert did not hold"
            )
            self.excuse()
            raise
        self.run.custom_gate_ran(self.planned.name, self.pair, self.gate, None)


class PromoteItem(SyntheticItem, PostTrialItem):
    """The item that records the best candidate in the ledger."""

    order = 2
    said: tuple[str, ...] = ()

    def runtest(self) -> None:
        self.said = tuple(self.run.promote(self.planned.name))


def pair_labels(planned: CollectedStudy) -> dict[tuple[str, str], str]:
    """The gated pairs, each with its part of an item's name."""
    pairs = list(filter(planned.plan.is_candidate, planned.plan.pairs))
    distinct = len({candidate for _, candidate in pairs}) == len(pairs)
    return {pair: pair[1] if distinct else f"{pair[1]}-vs-{pair[0]}" for pair in pairs}
