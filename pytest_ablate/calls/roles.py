"""`role`: model calls that are made within a trial, and are not the strategy's own."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, SupportsFloat

from pytest_ablate.calls.clock import off_the_clock
from pytest_ablate.errors import InputError
from pytest_ablate.study.trial import ROLES, RUNNING, Trial, current_trial


class RoleTrial(Trial):
    """A trial as the code within a role sees it. What it logs goes to the trial, under the role's name."""

    def __init__(self, owner: Trial, name: str) -> None:
        super().__init__(owner.task, owner.case_id, owner.strategy, owner.seed)
        self.owner, self.role, self.attempt = owner, name, owner.attempt

    def log(self, /, **metrics: SupportsFloat | None) -> None:
        self.owner.log(**{f"{self.role}_{name}": value for name, value in metrics.items()})

    def note(self, /, **notes: object) -> None:
        self.owner.note(**{f"{self.role}_{name}": value for name, value in notes.items()})

    def touch(self, *components: str) -> None:
        self.owner.touch(*components)

    def adjust(self, *, seconds: float = 0.0, unspent: float = 0.0) -> None:
        """Its time is off the trial's clock already."""
        self.owner.adjust(unspent=unspent)

    @property
    def tmp_path(self) -> Path:
        return self.owner.tmp_path

    def next_seed(self) -> int:
        """From a sequence of its own, so that adding a judge does not change the strategy's calls."""
        self.owner.role_seeds += 1
        return self.entropy(-(2**20) - self.owner.role_seeds) % 2**31


def owner_and_role(trial: Trial | None) -> tuple[Trial | None, str | None]:
    return (trial.owner, trial.role) if isinstance(trial, RoleTrial) else (trial, None)


@contextmanager
def role(name: Literal["judge", "user"]) -> Iterator[None]:
    """Book the model calls of a block apart from the strategy's, and take its time off the trial's latency.

    They are logged as `judge_calls`, `judge_cost` and so on, and count against the budget.

    Args:
        name: "judge" for a model that scores the answer, or "user" for one that plays the user.
    """
    if name not in ROLES:
        raise InputError(f'ablate.role takes "judge" or "user", not {name!r}.')
    owner, _ = owner_and_role(current_trial())
    with off_the_clock():
        token = RUNNING.set(owner and RoleTrial(owner, name))
        try:
            yield
        finally:
            RUNNING.reset(token)
