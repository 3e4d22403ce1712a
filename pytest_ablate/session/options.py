"""What a session was asked to do."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pytest_ablate.settings import Settings


@dataclass(frozen=True)
class SessionOptions:
    """The settings and the command-line options of one session."""

    settings: Settings
    root: Path
    studies: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    resume: bool = False
    shard: tuple[int, int] | None = None
    merge: Path | None = None
    replay: Path | None = None
    labels: tuple[Path, ...] = ()
    against: str | None = None
    is_baseline: bool = False
    """Whether this is the process of a baseline at a git ref."""
    early_stop: bool = False
    dry_run: bool = False
    freeze: bool = False
    baseline: Path | None = None
    promote: bool = False
    reason: str | None = None
    accept_loss: bool = False
    declared_gate: str | None = None
    """The `gate` setting as the project's files give it, without --ablate-gate."""
    config_files: tuple[Path, ...] = ()
    """pyproject.toml, and pytest's own file."""
    custom: Mapping[str, str] = field(default_factory=dict)
    """The options of the project and of other plugins that were given, such as `--model`."""
    outputs: tuple[Path, ...] = ()
    """The reports and logs that the session was asked to write."""

    @property
    def rebaselines(self) -> bool:
        """Whether it promotes with a reason, which lets today's suite replace the incumbent's."""
        return self.promote and bool(self.reason)
