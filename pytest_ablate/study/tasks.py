"""Tasks and custom gates as declared, and the test functions that stand for them."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from pytest_ablate.errors import InputError

if TYPE_CHECKING:
    from pytest_ablate.study.study import Study

Field: TypeAlias = str | Callable[[Any], Any] | None
ErrorMode: TypeAlias = Literal["fail", "zero", "exclude"]
OnError: TypeAlias = ErrorMode | Mapping[Any, ErrorMode]

DECLARED = "__ablate__"
"""The attribute of a test function that holds its `Task`, `CustomGate` or audit."""


@dataclass(frozen=True, eq=False)
class Task:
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

    def __post_init__(self) -> None:
        name = self.function.__name__
        if self.concurrency is not None:
            require_count(self.concurrency, f"{name}: concurrency", least=1)
        require_count(self.retries, f"{name}: retries", least=0)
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
            supplied.add("case")
        return tuple(name for name in inspect.signature(self.function).parameters if name in supplied)

    @functools.cached_property
    def is_async(self) -> bool:
        return any(inspect.iscoroutinefunction(f) for f in (self.function, inspect.unwrap(self.function)))


@dataclass(frozen=True, eq=False)
class CustomGate:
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


def require_count(value: object, what: str, *, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise InputError(f"{what} must be a whole number, at least {least}, not {value!r}")
