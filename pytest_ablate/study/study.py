"""`Study`: the strategies to compare, and the tasks and gates that are declared on it."""

from __future__ import annotations

import functools
import inspect
import math
import os
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, Concatenate, Literal, TypeAlias, TypedDict, TypeVar, Unpack, cast, overload

from pytest_ablate.errors import InputError
from pytest_ablate.study.audits import Audit
from pytest_ablate.study.gates import Gate, OwnGate, gate_v2
from pytest_ablate.study.metrics import directed_names
from pytest_ablate.study.plan import INCUMBENT
from pytest_ablate.study.refs import Ref
from pytest_ablate.study.strategies import Arms, Factory, Strategy

# Tasks and custom gates as declared, and the test functions that stand for them.

Field: TypeAlias = str | Callable[[Any], Any] | None
ErrorMode: TypeAlias = Literal["fail", "zero", "exclude"]
OnError: TypeAlias = ErrorMode | Mapping[Any, ErrorMode]

DECLARED = "__ablate__"
"""The attribute of a test function that holds its `Task`, `CustomGate` or audit."""


@dataclass(frozen=True, eq=False)
class Task:
    """A test function and its options, as `@study.task` declared them."""

    study: Study
    function: Callable[..., Any]
    cases: Any = None
    id: Field = None
    group: Field = None
    capability: Field = None
    concurrency: int | None = None
    timeout: float | None = None
    retries: int = 0
    on_error: OnError = "fail"
    depends: Sequence[Any] = ()
    pairwise: bool = False
    fallbacks: bool = False
    new: bool = False
    batch: int | None = None

    def __post_init__(self) -> None:
        name = self.function.__name__
        if self.concurrency is not None:
            require_count(self.concurrency, f"{name}: concurrency", least=1)
        require_count(self.retries, f"{name}: retries", least=0)
        if self.batch is not None:
            require_count(self.batch, f"{name}: batch", least=1)
            if self.pairwise or "cases" not in self.wants:
                raise InputError(
                    f"{name}: batch= is for a @study.task that has cases, "
                    "and takes them as the argument `cases`"
                )
        timeout = self.timeout
        if timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
            raise InputError(f"{name}: timeout must be a positive number of seconds, not {timeout!r}")
        for kinds, mode in self._error_modes.items():
            classes = kinds if isinstance(kinds, tuple) else (kinds,)
            known = all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in classes)
            if not known or mode not in ("fail", "zero", "exclude"):
                raise InputError(
                    f'{name}: on_error must be "fail", "zero", "exclude" or a dict of those by exception '
                    f"class, not {self.on_error!r}"
                )
        if inspect.isgeneratorfunction(self.function) or inspect.isasyncgenfunction(self.function):
            raise InputError(f"{name}: a task returns its score; it cannot yield")
        if self.pairwise and not {"baseline", "candidate"} <= set(self.wants):
            raise InputError(f"{name}: a pairwise task takes the arguments `baseline` and `candidate`")

    @property
    def _error_modes(self) -> Mapping[Any, ErrorMode]:
        return self.on_error if isinstance(self.on_error, Mapping) else {BaseException: self.on_error}

    def error_mode(self, error: BaseException) -> ErrorMode:
        return next((mode for kind, mode in self._error_modes.items() if isinstance(error, kind)), "fail")

    @functools.cached_property
    def wants(self) -> tuple[str, ...]:
        """The arguments that the runner supplies. All others are pytest's to fill."""
        supplied = {"seed", "rng", "trial", *(("baseline", "candidate") if self.pairwise else ("strategy",))}
        if self.cases is not None or self.pairwise:
            supplied.add("cases" if self.batch else "case")
        return tuple(name for name in inspect.signature(self.function).parameters if name in supplied)

    @property
    def is_always_packed(self) -> bool:
        """Whether it needs many trials in one pytest item, to run them side by side or in one call."""
        return (self.concurrency or 1) > 1 or (self.batch or 1) > 1

    @functools.cached_property
    def uses_seed(self) -> bool:
        """Whether it reads the seed itself. `rng` and `trial.next_seed()` differ from case to case."""
        names = names_in(self.function)
        has_trial = "trial" in self.wants or "current_trial" in names
        return "seed" in self.wants or (has_trial and "seed" in names)

    @functools.cached_property
    def is_async(self) -> bool:
        return any(inspect.iscoroutinefunction(f) for f in (self.function, inspect.unwrap(self.function)))


@dataclass(frozen=True, eq=False)
class CustomGate:
    """A test function that `@study.gate` declared."""

    study: Study
    function: Callable[..., Any]

    def __post_init__(self) -> None:
        function = self.function
        plain = not (inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function))
        if not plain or "comparison" not in inspect.signature(function).parameters:
            raise InputError(f"{function.__name__}: a gate is a plain function that takes `comparison`")


def as_test(declared: Task | CustomGate, supplied: Sequence[str]) -> Callable[..., Any]:
    """The function that pytest collects, whatever its name.

    Its signature leaves out the `supplied` arguments, so that they need no fixtures and shadow none. It is
    never a coroutine function, so that plugins for async tests leave it alone.
    """
    function = declared.function

    @functools.wraps(function)
    def test(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    signature = inspect.signature(function)
    fixtures = [parameter for name, parameter in signature.parameters.items() if name not in supplied]
    vars(test).update(
        {DECLARED: declared, "__test__": True, "__signature__": signature.replace(parameters=fixtures)}
    )
    return test


def names_in(function: object) -> set[str]:
    """The globals and attributes that a function names, those of functions within it included."""
    names: set[str] = set()
    pending = [getattr(inspect.unwrap(function), "__code__", None)] if callable(function) else []
    while pending:
        if isinstance(code := pending.pop(), CodeType):
            names.update(code.co_names)
            pending += code.co_consts
    return names


def require_count(value: object, what: str, *, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise InputError(f"{what} must be a whole number, at least {least}, not {value!r}")


# `Study`: the strategies to compare, and the decorators that give it tasks and gates.

MAX_SEEDS = 10_000
CURRENT = "current"
"""The name of the one strategy of a study that declares none, and whose tasks import the application."""
_DEFAULT_GATE = gate_v2()

observers: list[Callable[[Study], None]] = []
"""Told of each study as it is declared, since pytest shows a plugin only those that it collects."""


Function = TypeVar("Function", bound=Callable[..., Any])
TestFunction = TypeVar("TestFunction", bound=Callable[Concatenate[Any, ...], Any])
"""A function with parameters, unlike one that loads cases."""
Cases = os.PathLike[str] | Iterable[Any] | Sized | Callable[[], Any] | None
"""A path, a collection, a table, or a function that returns one."""


class TaskOptions(TypedDict, total=False):
    """The keywords of `Study.task`."""

    id: Field
    group: Any
    capability: Field
    concurrency: int | None
    timeout: float | None
    retries: int
    on_error: OnError
    depends: Any
    fallbacks: bool
    new: bool
    batch: int | None


class Study:
    """Strategies that run on the same cases and seeds, and the gate that judges them.

    Names are checked when the study is collected, once every `@study.strategy` has been seen.

    Args:
        name: Names the study in reports and in the ledger.
        strategies: The objects that tasks receive, by name. A study may have none if it is against
            a git ref or `INCUMBENT`, or if its gates need no baseline.
        baseline: A strategy's name, `at(ref)` or `INCUMBENT`. The default is the first strategy.
        controls: Strategies that are compared and never gated.
        seeds: How many seeds each case runs on, or a list of them.
        max_seeds: The most seeds that top-ups may reach. 1 turns them off. The default is 48 under
            `no_regression()`, and otherwise 24.
        metric: What is compared: a metric's name, or an `ablate.Metric`.
        gate: A gate, a list of gates, or None to report without judging.
        pairs: `(baseline, candidate)` pairs to compare, in place of one baseline.
        exclude: Strategies that run and are shown but are not gated, each with the reason.
        slices: Case fields to break the comparison down by.
        scale: `(lowest, highest)`, for scores outside 0 to 1.
        higher_is_better: The logged metrics on which more is better.
        lower_is_better: Those on which less is better, or True for the score.
        system: Modules, files or folders that may differ from the baseline's, beyond what strategies reach.
        method: "percentile" reproduces published intervals.
        exclusive: Keep one strategy alive at a time. Their calls are then never shared.
        share: Whether a model call that several strategies make alike is sent once, for all of them.
        cost: The estimated dollars for one trial, or a dict of them by strategy.
        tokens: The same for tokens.
        artefacts: Files, such as weights, that a frozen plan hashes.
    """

    def __init__(
        self,
        name: str,
        strategies: Mapping[str, Any] | None = None,
        *,
        baseline: str | Ref | None = None,
        controls: Iterable[str] = (),
        seeds: int | Iterable[int] = 1,
        max_seeds: int | None = None,
        metric: str = "mean",
        gate: Gate | Sequence[Gate] | None = _DEFAULT_GATE,
        pairs: Iterable[tuple[str, str]] = (),
        exclude: Mapping[str, str] | None = None,
        slices: Iterable[str] = (),
        scale: tuple[float, float] | None = None,
        higher_is_better: bool | Collection[str] = (),
        lower_is_better: bool | Collection[str] = (),
        system: Any = (),
        method: Literal["double-or-nothing", "percentile"] = "double-or-nothing",
        exclusive: bool = False,
        share: bool = True,
        cost: float | Mapping[str, float] | None = None,
        tokens: float | Mapping[str, float] | None = None,
        artefacts: Iterable[str | Path] = (),
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"a study's first argument is its name, not {name!r}")
        self.name = name
        caller = sys._getframe(1)
        module = _declaring_frame(caller)
        self.file = Path(module.f_code.co_filename).absolute()
        self.created_at = (Path(caller.f_code.co_filename).absolute(), caller.f_lineno)
        self._namespace = module.f_globals
        self.against = baseline if isinstance(baseline, Ref) else None
        self.baseline = None if isinstance(baseline, Ref) else baseline
        self.controls = _names(controls)
        self.seeds = self._seeds(seeds)
        if max_seeds is not None:
            require_count(max_seeds, f"study {name!r}: max_seeds", least=1)
        self.max_seeds = max_seeds
        self.metric = metric
        self.ablation = strategies.ablation if isinstance(strategies, Arms) else None
        self.gates = () if self.ablation and gate is _DEFAULT_GATE else self._gates(gate)
        self.pairs = tuple(tuple(pair) for pair in pairs)
        self.excluded = dict(exclude) if isinstance(exclude, Mapping) else {}
        self.slices = _names(slices)
        self.scale = scale
        self.higher_is_better = directed_names(higher_is_better)
        self.lower_is_better = directed_names(lower_is_better)
        self.system = tuple(system) if isinstance(system, list | tuple) else (system,)
        self.method = method
        self.exclusive = exclusive
        self.share = share
        self.cost = self._estimate(cost, "cost")
        self.tokens = self._estimate(tokens, "tokens")
        self.artefacts = (artefacts,) if isinstance(artefacts, str | Path) else tuple(artefacts)
        self.strategies: dict[str, Strategy] = {}
        self.declared: list[Task | CustomGate] = []
        self.audited: Audit | None = None
        self.collected = False
        self.has_no_strategies = False

        if exclude and not (self.excluded and all(self.excluded.values())):
            raise self.error('exclude gives a reason for each strategy: exclude={"name": "why"}')
        if scale is not None and not (len(scale) == 2 and -math.inf < scale[0] < scale[1] < math.inf):
            raise self.error(f"scale must be (lowest, highest), not {scale!r}")
        if method not in ("double-or-nothing", "percentile"):
            raise self.error(f'method must be "double-or-nothing" or "percentile", not {method!r}')
        if not isinstance(strategies, Mapping | None):
            raise self.error("strategies must be a dict from names to objects")
        for label, value in (strategies or {}).items():
            self._add(label, Strategy.of(value))
        for observer in observers:
            observer(self)

    @property
    def namespaces(self) -> list[Mapping[str, Any]]:
        """The globals of the modules that declare the study, its tasks and its gates."""
        functions = (inspect.unwrap(declared.function) for declared in self.declared)
        spaces = [self._namespace, *(getattr(function, "__globals__", {}) for function in functions)]
        return list({id(space): space for space in spaces}.values())

    def close(self, against: Ref | None = None) -> None:
        """Take no more strategies, because the first task has been collected.

        Args:
            against: Replaces the baseline of a study that has one strategy or none.
        """
        if self.collected:
            return
        if against and len(self.strategies) <= 1:
            self.against = against
        if self.against:
            self._add_side_at(self.against)
        needs_no_baseline = bool(self.gates) and all(isinstance(gate, OwnGate) for gate in self.gates)
        if not self.strategies and (self.baseline == INCUMBENT or needs_no_baseline):
            self.has_no_strategies = self.baseline == INCUMBENT
            self._add(CURRENT, Strategy(None))
        self.collected = True

    def __repr__(self) -> str:
        return f"Study({self.name!r})"

    @overload
    def strategy(
        self,
        factory: str | None = None,
        /,
        *,
        name: str | None = None,
        env: Mapping[str, object] | None = None,
    ) -> Callable[[Function], Function]: ...
    @overload
    def strategy(
        self, factory: Function, /, *, name: str | None = None, env: Mapping[str, object] | None = None
    ) -> Function: ...
    @overload
    def strategy(
        self, factory: Strategy, /, *, name: str | None = None, env: Mapping[str, object] | None = None
    ) -> Strategy: ...
    def strategy(
        self, factory: Any = None, /, *, name: str | None = None, env: Mapping[str, object] | None = None
    ) -> Any:
        """Register a function that builds a strategy: on first use, once in each process.

        Args:
            factory: The function. It may request session fixtures, `yield`, or be `async`. One that requests
                `seed` is built once for each seed.
            name: The strategy's name. The default is the function's.
            env: Environment variables that hold while it is built and while its trials run. None unsets one.
        """
        if factory is None or isinstance(factory, str):
            return lambda function: self.strategy(function, name=factory or name, env=env)
        declared = Strategy.of(factory)
        if not callable(declared.value):
            raise self.error(f"@study.strategy goes on a function, not on {declared.value!r}")
        variables = {key: None if value is None else str(value) for key, value in (env or {}).items()}
        self._add(
            name or declared.value.__name__, Strategy(Factory(declared.value), {**declared.env, **variables})
        )
        return factory

    @overload
    def task(self, cases: TestFunction) -> TestFunction: ...
    @overload
    def task(self, cases: Cases = None, **options: Unpack[TaskOptions]) -> Callable[[Function], Function]: ...
    def task(
        self,
        cases: Any = None,
        *,
        id: Field = None,
        group: Field = None,
        capability: Field = None,
        concurrency: int | None = None,
        timeout: float | None = None,
        retries: int = 0,
        on_error: OnError = "fail",
        depends: Any = (),
        fallbacks: bool = False,
        new: bool = False,
        batch: int | None = None,
    ) -> Any:
        """Make a test function a task: it runs for each case, strategy and seed, and returns a score.

        Args:
            cases: A file, a list, a table, a split, or a function that returns one. With none, the task is
                one case.
            id: A field's name, or a function of the case, that gives its id. The default is the field `id`,
                or else a hash of the case.
            group: The same for its group. Cases of one group are resampled together.
            capability: The same for its capability. The default is the task's name.
            concurrency: How many trials may be in flight at once.
            timeout: The seconds after which an attempt is an error.
            retries: How many more attempts an error gets.
            on_error: What an error does: "fail" makes the study incomplete, "zero" scores 0, and "exclude"
                takes the case out for every strategy. A dict gives one for each type of exception.
            depends: Files, modules or functions that the score depends on, beyond those that are found.
            fallbacks: Score a trial whose application went on after a model call failed for good. Without
                it, that trial is an error.
            new: Say that the baseline's git ref cannot run it. It is then reported, and not compared.
            batch: Call the function with up to this many cases at once, as `cases`. It then returns a score
                or a `Result` for each.
        """
        return self._declare(
            cases,
            id=id,
            group=group,
            capability=capability,
            concurrency=concurrency,
            timeout=timeout,
            retries=retries,
            on_error=on_error,
            depends=depends,
            fallbacks=fallbacks,
            new=new,
            batch=batch,
        )

    @overload
    def pairwise(self, cases: TestFunction) -> TestFunction: ...
    @overload
    def pairwise(
        self, cases: Cases = None, **options: Unpack[TaskOptions]
    ) -> Callable[[Function], Function]: ...
    def pairwise(self, cases: Any = None, **options: Unpack[TaskOptions]) -> Any:
        """Like `task`, for a function of `baseline` and `candidate` that returns a preference from 0 to 1.

        Args:
            cases: As for `task`.
            options: The keywords of `task`.
        """
        return self._declare(cases, pairwise=True, **options)

    def gate(self, function: Function) -> Function:
        """Make a test function a gate: it gets each candidate's `comparison`, and its asserts must hold.

        Args:
            function: A test function with the parameter `comparison`, and any fixtures.
        """
        gate = CustomGate(self, function)
        self.declared.append(gate)
        return cast(Function, as_test(gate, ("comparison",)))

    def audit(self, **options: Any) -> None:
        """Check the benchmark itself, in pytest items of their own.

        Args:
            options: The fields of `Audit`.
        """
        if self.audited or self.collected:
            raise self.error(f"call audit() once, before its first task is collected: in {self.file.name}.")
        self.audited = Audit.of(**options)

    def error(self, message: str) -> InputError:
        """An error to raise, which names this study and its file.

        Args:
            message: What is wrong.
        """
        return InputError(f"study {self.name!r} in {self.file.name}: {message}")

    def _declare(self, cases: Any, depends: Any = (), **options: Any) -> Any:
        if _is_test_function(cases):
            return self._declare(None, depends, **options)(cases)
        depends = tuple(depends) if isinstance(depends, list | tuple) else (depends,)

        def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
            task = Task(self, function, cases, depends=depends, **options)
            self.declared.append(task)
            return as_test(task, task.wants)

        return decorate

    def _add(self, name: str, strategy: Strategy) -> None:
        if not isinstance(name, str) or not name.strip() or name == INCUMBENT:
            raise self.error(f"a strategy's name is text, and not {INCUMBENT!r}; got {name!r}")
        if name in self.strategies:
            raise self.error(f"two strategies are named {name!r}")
        if self.collected:
            raise self.error(
                f"the strategy {name!r} was added after the study's first task was collected. "
                f"Declare every strategy in {self.file.name}."
            )
        self.strategies[name] = strategy

    def _add_side_at(self, ref: Ref) -> None:
        """The same strategy again, under the ref's name. Its trials run in the ref's own process."""
        if len(self.strategies) > 1:
            raise self.error(
                f"baseline=ablate.at({ref.name!r}) compares one strategy with itself at that ref, and it has "
                f"{len(self.strategies)}. Give each a study of its own, or name one of them as the baseline."
            )
        self.has_no_strategies = not self.strategies
        name, strategy = next(iter(self.strategies.items()), (CURRENT, Strategy(None)))
        self.baseline = f"{ref.name}@ref" if ref.name in (name, INCUMBENT) else ref.name
        self.strategies = {self.baseline: strategy, name: strategy}
        self.cost, self.tokens = (
            figure.get(name, figure) if isinstance(figure, Mapping) else figure
            for figure in (self.cost, self.tokens)
        )

    def _seeds(self, seeds: int | Iterable[int]) -> tuple[int, ...]:
        if not isinstance(seeds, Iterable):
            require_count(seeds, f"study {self.name!r}: seeds", least=1)
            seeds = range(min(seeds, MAX_SEEDS + 1))
        listed = tuple(seeds)
        whole = all(type(seed) is int and 0 <= seed < 2**63 for seed in listed)
        if not (whole and 0 < len(set(listed)) == len(listed) <= MAX_SEEDS):
            raise self.error(f"seeds is a count up to {MAX_SEEDS:,}, or a list of distinct whole numbers")
        return listed

    def _gates(self, gate: Gate | Sequence[Gate] | None) -> tuple[Gate, ...]:
        gates = () if gate is None else tuple(gate) if isinstance(gate, list | tuple) else (gate,)
        checked = tuple(each for each in gates if isinstance(each, Gate))
        if len(checked) < len(gates):
            raise self.error(f"gate must be such as ablate.gate_v2(), a list of those, or None; got {gate!r}")
        return checked

    def _estimate(self, value: Any, what: str) -> float | Mapping[str, float] | None:
        figures = value.values() if isinstance(value, Mapping) else () if value is None else (value,)
        if not all(isinstance(figure, int | float) and 0 <= figure < math.inf for figure in figures):
            raise self.error(
                f"{what} is a number for one trial, or a dict of them by strategy; got {value!r}"
            )
        estimate: float | Mapping[str, float] | None = value
        return estimate


def _names(names: Iterable[str]) -> tuple[str, ...]:
    if isinstance(names, str):
        return (names,)
    return tuple(sorted(names) if isinstance(names, set | frozenset) else names)


def _is_test_function(value: object) -> bool:
    """Tell a bare `@study.task` from `@study.task(load_cases)`: a loader needs no arguments."""
    if not inspect.isfunction(value):
        return False
    parameters = inspect.signature(value).parameters.values()
    needs_arguments = any(p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters)
    return needs_arguments or (value.__name__.startswith("test_") and _is_being_decorated(value))


def _is_being_decorated(function: Callable[..., Any]) -> bool:
    """A decorated function is not yet bound to its name, where a loader such as `test_cases` is."""
    return inspect.unwrap(function).__globals__.get(function.__name__) is not function


def _declaring_frame(caller: FrameType) -> FrameType:
    """The module whose top level is running, so that a helper that builds studies does not own them."""
    frame = caller
    while frame.f_code.co_name != "<module>" and frame.f_back:
        frame = frame.f_back
    return frame if frame.f_code.co_name == "<module>" else caller
