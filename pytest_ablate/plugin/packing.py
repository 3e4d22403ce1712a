"""Which items a task gets: one for each trial, or packs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

import pytest

from pytest_ablate.errors import InputError
from pytest_ablate.plugin import compat
from pytest_ablate.plugin.fixtures import function_fixtures, named_fixtures, needs_own_setup
from pytest_ablate.plugin.trials import TrialItem
from pytest_ablate.session.options import SessionOptions
from pytest_ablate.study.blocks import PACK_ABOVE, Block, packs, single_trials
from pytest_ablate.study.planning import CollectedStudy


class Packing:
    """Decides whether a task gets an item for each trial or packs, and makes those items."""

    def __init__(self, config: pytest.Config, options: SessionOptions) -> None:
        self._config = config
        self._options = options

    def planned_items(
        self, base: pytest.Function, whole: Block, planned: CollectedStudy
    ) -> Iterator[TrialItem]:
        """When a user picks trials by name, only those are made: 60,000 items would take seconds."""
        self._check(base, whole)
        prefix = f"{base.name[:-1]}-" if base.name.endswith("]") else f"{base.name}["
        named = self._named(base, prefix)
        own = base.nodeid.removesuffix(base.name) + prefix
        deselected = any(node.startswith(own) for node in self._config.getoption("deselect") or ())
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
            packed = self._packs(base, whole, planned) if self._is_packed(base, whole) else ()
            blocks = [*self._singles(whole, named.__contains__), *packed]
            return (TrialItem.of(base, block, planned) for block in blocks if block.label in named)
        keyword = self._keyword(base, prefix)
        if self._options.cases or keyword or deselected or not self._is_packed(base, whole):
            return (TrialItem.of(base, block, planned) for block in self._singles(whole, keyword))
        return self._pack_items(base, whole, planned)

    def items(self, base: pytest.Function, whole: Block, planned: CollectedStudy) -> Iterator[TrialItem]:
        if self._is_packed(base, whole):
            return self._pack_items(base, whole, planned)
        return (TrialItem.of(base, block, planned) for block in self._singles(whole, None))

    @functools.cached_property
    def _workers(self) -> int:
        if hasattr(self._config, "workerinput"):
            return int(self._config.workerinput["workercount"])
        if self._config.getoption("dist", "no") == "no" or not self._config.getoption("tx", None):
            return 1
        return compat.worker_count(self._config)

    def _named(self, base: pytest.Function, prefix: str) -> set[str]:
        """The labels of this task's trials that node ids name. None if a path asks for the whole task too."""
        classes = [node.name for node in base.listchain() if isinstance(node, pytest.Class)]
        own, labels = "::".join([*classes, prefix]), set()
        for argument in self._config.args:
            path, _, name = argument.partition("::")
            if not base.path.resolve().is_relative_to((self._config.invocation_params.dir / path).resolve()):
                continue
            if name.startswith(own):
                labels.add(name.removeprefix(own)[:-1])
            elif not name or own.startswith((f"{name}::", f"{name}[")):
                return set()
        return labels

    def _check(self, base: pytest.Function, whole: Block) -> None:
        named = named_fixtures(base)
        if "subtests" in compat.argument_names(base):
            raise InputError(
                f"{base.name}: a task gives one score, so it cannot use `subtests`. Make them cases."
            )
        if named and (whole.task.task.concurrency or whole.task.task.batch):
            option = "batch" if whole.task.task.batch else "concurrency"
            raise InputError(
                f"{base.name}: {option}= runs many trials in one pytest item, so it cannot have the "
                f"function-scoped fixture {named[0]!r}. Give the fixture a wider scope; `trial.tmp_path` "
                "stands in for `tmp_path`."
            )

    def _is_packed(self, base: pytest.Function, whole: Block) -> bool:
        """Without concurrency or batches, a fixture that is set up for each trial takes an item for each."""
        task = whole.task.task
        if not task.is_always_packed and needs_own_setup(base):
            return False
        is_extra = bool(whole.label)  # A race or a top-up has many small batches, which add up.
        most_single = 1 if task.concurrency or task.batch or is_extra else PACK_ABOVE
        forbidden = self._options.settings.pack == "off" or self._config.getoption("usepdb", False)
        return whole.size() > most_single and not forbidden and not named_fixtures(base)

    def _singles(self, whole: Block, wanted: Callable[[str], bool] | None) -> Iterator[Block]:
        for label, index, strategy, seed in single_trials(whole):
            if wanted is None or wanted(label):
                yield Block(whole.task, label, (index,), (strategy,), (seed,))

    def _packs(self, base: pytest.Function, whole: Block, planned: CollectedStudy) -> Iterator[Block]:
        study = whole.task.task.study
        takes_turns = any(strategy.env for strategy in study.strategies.values())
        drains = takes_turns or bool(function_fixtures(base))
        by_look = bool(self._options.early_stop or planned.plan.best_gate) and not whole.label
        isolated = needs_own_setup(base)
        return packs(whole, workers=self._workers, by_look=by_look, drains=drains, isolated=isolated)

    def _pack_items(
        self, base: pytest.Function, whole: Block, planned: CollectedStudy
    ) -> Iterator[TrialItem]:
        return (TrialItem.of(base, block, planned) for block in self._packs(base, whole, planned))

    def _keyword(self, base: pytest.Function, prefix: str) -> Callable[[str], bool] | None:
        """Whether `-k` would keep a trial of this label. pytest has the last word on those that are made."""
        text = self._config.option.keyword.strip()
        if not text:
            return None
        if (test := compat.keyword_test(text, base)) is None:
            return lambda label: False  # pytest reports it

        def keeps(label: str) -> bool:
            name = f"{prefix}{label}]".lower()
            return test(lambda word: word.lower() in name or word.lower() in "ablate")

        return keeps
