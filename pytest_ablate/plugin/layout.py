"""Which items a task gets: one for each trial, or packs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

import pytest
from _pytest.mark import KeywordMatcher
from _pytest.mark.expression import Expression

from pytest_ablate.errors import InputError
from pytest_ablate.plugin.trials import TrialItem, function_fixtures
from pytest_ablate.session.options import Options
from pytest_ablate.study.blocks import PACK_ABOVE, Block, packs, single_trials
from pytest_ablate.study.planning import PlannedStudy


class Layout:
    def __init__(self, config: pytest.Config, options: Options) -> None:
        self._config = config
        self._options = options

    def planned_items(
        self, base: pytest.Function, whole: Block, planned: PlannedStudy
    ) -> Iterator[TrialItem]:
        """When a user picks trials by name, only those are made: 60,000 items would take seconds."""
        self._check(base, whole)
        prefix = f"{base.name[:-1]}-" if base.name.endswith("]") else f"{base.name}["
        named = {
            argument.partition("::")[2].partition("[")[2]
            for argument in self._config.args
            if prefix in argument
        }
        deselected = any(prefix in node for node in self._config.getoption("deselect") or ())
        if self._options.cases:
            ids = whole.task.cases.ids
            whole = Block(
                whole.task,
                "",
                [i for i in whole.cases if ids[i] in self._options.cases],
                whole.strategies,
                whole.seeds,
            )
        elif named:
            labels = {name[len(prefix.partition("[")[2]) : -1] for name in named}
            blocks = [*self._singles(whole, labels.__contains__), *self._packs(base, whole)]
            return (TrialItem.of(base, block, planned) for block in blocks if block.label in labels)
        keyword = self._keyword(base, prefix)
        if self._options.cases or keyword or deselected or not self._is_packed(base, whole):
            return (TrialItem.of(base, block, planned) for block in self._singles(whole, keyword))
        return self._pack_items(base, whole, planned, self._workers)

    def round_items(self, base: pytest.Function, whole: Block, planned: PlannedStudy) -> Iterator[TrialItem]:
        if self._is_packed(base, whole):
            return self._pack_items(base, whole, planned, 1)
        return (TrialItem.of(base, block, planned) for block in self._singles(whole, None))

    @functools.cached_property
    def _workers(self) -> int:
        if hasattr(self._config, "workerinput"):
            return int(self._config.workerinput["workercount"])
        if self._config.getoption("dist", "no") == "no" or not self._config.getoption("tx", None):
            return 1
        from xdist.workermanage import parse_tx_spec_config

        return len(parse_tx_spec_config(self._config))

    def _check(self, base: pytest.Function, whole: Block) -> None:
        named = _named_fixtures(base)
        if "subtests" in base._fixtureinfo.argnames:
            raise InputError(
                f"{base.name}: a task gives one score, so it cannot use `subtests`. Make them cases."
            )
        if named and whole.task.task.concurrency:
            raise InputError(
                f"{base.name}: concurrency= runs many trials in one pytest item, so it cannot have the "
                f"function-scoped fixture {named[0]!r}. Give the fixture a wider scope; `trial.tmp_path` "
                "stands in for `tmp_path`."
            )

    def _is_packed(self, base: pytest.Function, whole: Block) -> bool:
        wanted = whole.size() > PACK_ABOVE or (whole.task.task.concurrency is not None and whole.size() > 1)
        forbidden = self._options.settings.pack == "off" or self._config.getoption("usepdb", False)
        return wanted and not forbidden and not _named_fixtures(base)

    def _singles(self, whole: Block, wanted: Callable[[str], bool] | None) -> Iterator[Block]:
        for label, index, strategy, seed in single_trials(whole):
            if wanted is None or wanted(label):
                yield Block(whole.task, label, (index,), (strategy,), (seed,))

    def _packs(self, base: pytest.Function, whole: Block, workers: int | None = None) -> Iterator[Block]:
        study = whole.task.task.study
        takes_turns = any(strategy.env for strategy in study.strategies.values())
        drains = takes_turns or bool(function_fixtures(base))
        by_look = self._options.early_stop and not whole.label
        return packs(whole, workers=workers or self._workers, by_look=by_look, drains=drains)

    def _pack_items(
        self, base: pytest.Function, whole: Block, planned: PlannedStudy, workers: int
    ) -> Iterator[TrialItem]:
        return (TrialItem.of(base, block, planned) for block in self._packs(base, whole, workers))

    def _keyword(self, base: pytest.Function, prefix: str) -> Callable[[str], bool] | None:
        """Whether `-k` would keep a trial of this label. pytest has the last word on those that are made."""
        text = self._config.option.keyword.strip()
        if not text:
            return None
        try:
            expression = Expression.compile(text)
        except SyntaxError:
            return lambda label: False  # pytest reports it
        inherited = KeywordMatcher.from_item(base)
        is_inherited = functools.cache(lambda word: inherited(word) or word.lower() in "ablate")

        def keeps(label: str) -> bool:
            name = f"{prefix}{label}]".lower()
            return bool(expression.evaluate(lambda word, /, **_: is_inherited(word) or word.lower() in name))

        return keeps


def _named_fixtures(base: pytest.Function) -> list[str]:
    """The function-scoped fixtures that the task itself asks for. Autouse ones run once for each pack."""
    used = [name for mark in base.iter_markers("usefixtures") for name in mark.args]
    each_trial = {*function_fixtures(base), "request"}
    return [name for name in (*base._fixtureinfo.argnames, *used) if name in each_trial]
