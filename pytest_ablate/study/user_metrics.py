"""Users' own metrics, of `ablate.Metric` or `@ablate.metric`, and which of them a study means by a name."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Self, TypeVar, overload

from pytest_ablate.errors import InputError
from pytest_ablate.study.metrics import SCORE, Direction, MetricSpec, Vocabulary

Function = TypeVar("Function", bound=Callable[[Any], Any])
Namespace = Mapping[str, Any]


@dataclass(frozen=True)
class UserMetric:
    """A function as it was decorated."""

    function: Callable[..., Any]
    lower_is_better: bool
    is_direction_given: bool = True


_DEFINED: list[UserMetric] = []
"""Every definition in this process. None replaces another: each study picks its own when it is planned."""

_MADE: list[Metric] = []


class Metric(str):
    """A metric made of any `function(gold, pred)`, such as scikit-learn's. It goes wherever a name does::

        ablate.Study("intents", strategies, metric=ablate.Metric(f1_score, average="macro"))

    Args:
        function: Takes two arrays and returns a number, or a result of scipy's with a `statistic`.
        better: "higher", the default, or "lower". It is refused if perfect predictions would then be worse.
            Where that cannot be tried, as on probabilities, it must be given.
        name: What reports call it. The default is the function's name, with the values of `options`.
            A lambda needs one.
        options: Keywords that each call passes to the function.
    """

    definition: UserMetric

    def __new__(
        cls,
        function: Callable[..., Any],
        better: Direction | None = None,
        *,
        name: str | None = None,
        **options: Any,
    ) -> Self:
        if not callable(function):
            raise InputError(f"ablate.Metric takes a function of gold and pred, not {function!r:.60}.")
        if better not in ("higher", "lower", None):
            raise InputError(f'better must be "higher" or "lower", not {better!r}.')
        function = functools.partial(function, **options) if options else function
        name = (name or _name_of(function)).strip()
        if name in ("mean", SCORE, ""):
            raise InputError(f"{name!r} stands for the score. Give your metric another name=.")
        made = super().__new__(cls, name)
        made.definition = UserMetric(function, better == "lower", better is not None)
        _MADE.append(made)
        return made

    def __getnewargs_ex__(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """For `copy` and `pickle`."""
        better = "lower" if self.definition.lower_is_better else "higher"
        return (self.definition.function, better if self.definition.is_direction_given else None), {
            "name": str(self)
        }

    @functools.cached_property
    def spec(self) -> MetricSpec:
        return dataclasses.replace(_spec(self.definition, str(self)), kind="function")

    def clash(self) -> InputError:
        """The error for another metric of its name."""
        return InputError(f"two metrics are named {str(self)!r}. Give each ablate.Metric a name= of its own.")


def _name_of(function: Callable[..., Any]) -> str:
    if not isinstance(function, functools.partial):
        name: str = getattr(function, "__name__", type(function).__name__)
        if not name.isidentifier():
            raise InputError("A lambda has no name. Give ablate.Metric one, with name=.")
        return name
    values = [f"{v}" if isinstance(v, str | int | float) else key for key, v in function.keywords.items()]
    return re.sub(r"[^\w.]", "_", "_".join([_name_of(function.func), *values]))


def made_metrics(names: Iterable[object]) -> dict[str, MetricSpec]:
    """Those of these metrics that are an `ablate.Metric`."""
    found: dict[str, MetricSpec] = {}
    for name in names:
        if isinstance(name, Metric) and found.setdefault(str(name), name.spec) != name.spec:
            raise name.clash()
    return found


@overload
def metric(function: Function, /) -> Function: ...
@overload
def metric(*, lower_is_better: bool = False) -> Callable[[Function], Function]: ...
def metric(function: Any = None, /, *, lower_is_better: bool = False) -> Any:
    """Add a metric under the function's name. Write it as arithmetic on means, and it gets an interval::

        @ablate.metric(lower_is_better=True)
        def rmse(trials):
            return trials.mean((trials.gold - trials.pred) ** 2) ** 0.5

    Args:
        function: Takes one strategy's trials on one seed. `trials.score`, `trials.gold`, `trials.pred` and
            `trials["logged"]` are arrays, and `trials.mean(array)` is a mean in every resample at once.
        lower_is_better: Whether a smaller value is the better one.
    """

    def register(function: Function) -> Function:
        if function.__name__ in ("mean", SCORE):
            raise InputError(f"{function.__name__!r} stands for the score. Give your function another name.")
        _DEFINED.append(UserMetric(function, lower_is_better))
        return function

    return register if function is None else register(function)


def visible_metrics(
    namespaces: Sequence[Namespace], used: Collection[str], *, redefinable: bool = False
) -> dict[str, MetricSpec]:
    """The user metrics that the code of these modules means by each name.

    A function that they define or import comes before any other, and only such a one shadows a built-in
    metric. A name that is still ambiguous is left out, or is an error if it is `used`.

    Args:
        namespaces: The globals of the modules that ask.
        used: The names that a verdict depends on.
        redefinable: Whether a later definition replaces an earlier one, as when a notebook's cell is rerun.
    """
    by_name = defaultdict(list)
    for definition in _DEFINED:
        by_name[definition.function.__name__].append(definition)
    visible = {}
    for name, definitions in sorted(by_name.items()):
        choices = _nearest(definitions, namespaces, redefinable)
        if not choices and Vocabulary().resolve(name).direction is None:
            choices = definitions
        # A module that is imported twice, under two names, defines the same metric twice.
        choices = list({_spec(choice): choice for choice in choices}.values())
        if len(choices) == 1:
            visible[name] = _spec(choices[0])
        elif choices and name in used:
            places = " and in ".join(_place(choice.function) for choice in choices)
            raise InputError(
                f"two metrics are named {name!r}: in {places}. Rename one, or import the one that you mean."
            )
    return visible


def with_definitions(stored: Mapping[str, MetricSpec]) -> dict[str, MetricSpec]:
    """Stored user metrics, each with its function if this process has one of the same fingerprint."""
    known = [_spec(definition) for definition in _DEFINED if definition.function.__name__ in stored]
    known += [made.spec for made in _MADE if made in stored]
    return {name: next((k for k in known if k == spec), spec) for name, spec in stored.items()}


def _nearest(
    definitions: Sequence[UserMetric], namespaces: Sequence[Namespace], redefinable: bool
) -> list[UserMetric]:
    """Those that the modules bind or define; failing that, those of an imported module or a conftest.py."""
    name = definitions[0].function.__name__
    bound = [d for d in definitions if any(namespace.get(name) is d.function for namespace in namespaces)]
    if bound and redefinable:
        return bound[-1:]
    own = [d for d in definitions if d in bound or any(_home(d) is namespace for namespace in namespaces)]
    if own:
        return own
    modules = [value for space in namespaces for value in space.values() if isinstance(value, ModuleType)]
    imported = [d for d in definitions if any(vars(module).get(name) is d.function for module in modules)]
    folders = {folder for space in namespaces for folder in _file(space).parents}
    above = [d for d in definitions if _file(_home(d)) in {folder / "conftest.py" for folder in folders}]
    return imported or above


def _home(definition: UserMetric) -> Namespace:
    return getattr(definition.function, "__globals__", {})


def _file(namespace: Namespace) -> Path:
    return Path(namespace.get("__file__") or "")


def _place(function: Any) -> str:
    code = getattr(function, "__code__", None)
    return f"{Path(code.co_filename).name}:{code.co_firstlineno}" if code else repr(function)


def _spec(definition: UserMetric, name: str | None = None) -> MetricSpec:
    from pytest_ablate.study.fingerprint import strategy_fingerprint

    name = name or definition.function.__name__
    return MetricSpec(
        name,
        "user",
        name,
        "lower" if definition.lower_is_better else "higher",
        code=strategy_fingerprint(definition.function),
        _definition=definition,
    )
