"""What a task sees of its own trial, and what it may return."""

from __future__ import annotations

import hashlib
import math
import tempfile
import threading
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self, SupportsFloat

if TYPE_CHECKING:
    from numpy.random import Generator

ROLES = ("judge", "user")
"""Who else may call a model within a trial. Their metrics start with these names."""
_logging = threading.RLock()


@dataclass(frozen=True, slots=True)
class Result:
    """A score with its evidence.

    Args:
        score: A bool or a number. None, with `metrics` or `pred`, measures without scoring.
        gold: The right label, number or text, for metrics such as F1, RMSE and BLEU.
        pred: The predicted one, or a probability.
        output: What the strategy gave, to store and show.
        metrics: Figures to log, by name.
    """

    score: SupportsFloat | None
    _: KW_ONLY
    gold: Any = None
    pred: Any = None
    output: Any = None
    metrics: Mapping[str, SupportsFloat | None] | None = None


def is_counter(metric: str) -> bool:
    """Whether logging this metric again adds to it: `cost`, `calls`, `tokens` and names that end so."""
    return metric.rpartition("_")[2] in ("cost", "calls", "tokens")


def is_cost(metric: str) -> bool:
    """Whether a metric is dollars, which count against the budget."""
    return metric.rpartition("_")[2] == "cost"


def is_strategy_cost(metric: str) -> bool:
    return is_cost(metric) and metric.partition("_")[0] not in ROLES


def as_number(value: Any, what: str) -> float:
    """A bool or a finite number of any library, as a float. Text is refused, even "1"."""
    if isinstance(value, str | bytes) or not hasattr(value, "__float__"):
        raise TypeError(f"{what} must be a bool or a number, not {type(value).__name__} {value!r:.60}")
    number = float(value)
    if not math.isfinite(number):
        raise ValueError(
            f"{what} is {number}; it must be finite" + (" (NaN is no score)" if math.isnan(number) else "")
        )
    return number


class Trial:
    """One task × case × strategy × seed, while it runs.

    Args:
        task: The task's name.
        case_id: The case's id.
        strategy: The strategy's name.
        seed: The seed.
    """

    # Defaults live on the class because most trials never change them, and a trial must cost microseconds.
    attempt = 1
    extra_seconds = 0.0
    unspent = 0.0
    touched: frozenset[str] = frozenset()
    notes: Mapping[str, str] = MappingProxyType({})
    returned: Any = None
    role_seeds = 0
    _calls = 0
    _folder: tempfile.TemporaryDirectory[str] | None = None

    def __init__(self, task: str, case_id: str, strategy: str, seed: int) -> None:
        self.task = task
        self.case_id = case_id
        self.strategy = strategy
        self.seed = seed
        self.metrics: dict[str, float] = {}

    def __repr__(self) -> str:
        return f"Trial({self.task!r}, {self.case_id!r}, {self.strategy!r}, {self.seed})"

    def log(self, /, **metrics: SupportsFloat | None) -> None:
        """Record figures of this trial.

        Args:
            metrics: Numbers by name. `cost`, `calls`, `tokens` and names that end so add up. Any other keeps
                its last value. None logs nothing.
        """
        for name, value in metrics.items():
            if value is not None:
                number = as_number(value, f"the metric {name!r}")
                with _logging:  # a thread pool may log for the trial
                    self.metrics[name] = number + (self.metrics.get(name, 0.0) if is_counter(name) else 0.0)

    def note(self, /, **notes: object) -> None:
        """Keep text with this trial, for `ablate show` and the HTML report.

        Args:
            notes: Texts by name. A second one of a name goes below the first. None notes nothing.
        """
        for name, value in notes.items():
            if value is not None:
                with _logging:
                    earlier = f"{self.notes[name]}\n" if name in self.notes else ""
                    self.notes = {**self.notes, name: f"{earlier}{value}"}

    def touch(self, *components: str) -> None:
        """Note that these components took part, so that an ablation can tell dormant from bypassed.

        Args:
            components: Their names, as given to `leave_one_out`.
        """
        self.touched = self.touched.union(map(str, components))

    def adjust(self, *, seconds: float = 0.0, unspent: float = 0.0) -> None:
        """Keep comparisons fair where the clock and the bill are not the strategy's own.

        Args:
            seconds: Added to the latency. A cached call adds the time that it first took, and a judge
                subtracts its own.
            unspent: Dollars of the logged cost that were not really paid, as for a cached call.
        """
        self.extra_seconds += seconds
        self.unspent += unspent

    @property
    def tmp_path(self) -> Path:
        """An empty folder of this trial's own, removed when it ends."""
        if self._folder is None:
            self._folder = tempfile.TemporaryDirectory(prefix="ablate-", ignore_cleanup_errors=True)
        return Path(self._folder.name)

    def next_seed(self) -> int:
        """A 31-bit seed from the case, the seed and the call's position: the same for each strategy."""
        self._calls += 1
        return self.entropy(self._calls) % 2**31

    def rng(self) -> Generator:
        """A random generator that is the same for each strategy on this case and seed."""
        from numpy.random import PCG64, Generator

        return Generator(PCG64(self.entropy(0)))

    def entropy(self, position: int) -> int:
        """A 128-bit number that follows from the case and the seed.

        Args:
            position: Tells apart the numbers of one trial.
        """
        key = f"{self.case_id}\0{self.seed}\0{position}".encode()
        return int.from_bytes(hashlib.blake2b(key, digest_size=16).digest())

    def close(self) -> None:
        """Remove the trial's temporary folder."""
        if self._folder is not None:
            self._folder.cleanup()

    def retry(self) -> Self:
        """The next attempt. It starts clean, but for what the earlier ones spent."""
        again = type(self)(self.task, self.case_id, self.strategy, self.seed)
        again.attempt, again.unspent = self.attempt + 1, self.unspent
        again.metrics = {name: value for name, value in self.metrics.items() if is_counter(name)}
        return again


RUNNING: ContextVar[Trial | None] = ContextVar("ablate_trial", default=None)


def current_trial() -> Trial | None:
    """The trial that this code runs in, for strategies and models that were not handed one."""
    return RUNNING.get()
