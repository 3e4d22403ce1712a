"""The project's settings: `[tool.ablate]` in pyproject.toml, which pytest's ini keys and options override."""

from __future__ import annotations

import dataclasses
import functools
import math
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pytest_ablate.errors import InputError
from pytest_ablate.text import did_you_mean

_DURATION = re.compile(r"\s*(\d{1,9}(?:\.\d+)?) ?(s|sec|second|m|min|minute|h|hour|d|day|w|week)s?\s*", re.I)
_ADDRESS = re.compile(r"(?:(?:openai:)?(?P<name>\S+?)@)??(?P<url>https?://\S+)")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


@dataclass(frozen=True)
class Price:
    """Dollars for a million tokens."""

    input: float
    output: float
    cached_input: float | None = None

    def of(self, read: int, written: int, cached: int = 0) -> float:
        """The dollars for one call. `cached` is the part of what it read that the server had cached."""
        cached, cached_price = (
            min(read, cached),
            self.input if self.cached_input is None else self.cached_input,
        )
        return ((read - cached) * self.input + cached * cached_price + written * self.output) / 1e6


@dataclass(frozen=True)
class Settings:
    """A project's settings, after its files and the command line have been merged."""

    dir: Path = Path(".ablate")
    """Where runs are stored."""
    ledger: Path = Path("ablate-ledger")
    """The folder of incumbents, receipts and frozen plans, which users commit."""
    budget: float | None = None
    """The dollars that one session may spend."""
    max_concurrency: int | None = None
    """The most trials in flight at once, over all studies and workers."""
    pack: Literal["auto", "off"] = "auto"
    seeds: int | None = None
    """Replaces the number of seeds of every study."""
    gate: str | None = None
    """Replaces the gate of every study."""
    model: str | None = None
    """A GGUF path, a hub name or a served model, for studies that take their model from the settings."""
    reuse: str | None = None
    """How old a reply of an earlier session may be, such as "24h", to be given again."""
    transcripts: bool = True
    """Whether the text of model calls is stored."""
    prices: Mapping[str, Price] = field(default_factory=dict)
    """By the model's name. They overrule the list prices."""
    carry: tuple[Path, ...] = ()
    """The files that git ignores, and that a baseline at a git ref gets too."""

    @property
    def reuse_seconds(self) -> float:
        found = _DURATION.fullmatch(self.reuse or "")
        return float(found[1]) * _SECONDS[found[2][0].lower()] if found else 0.0


@dataclass(frozen=True)
class ServedModel:
    """A model on an OpenAI-compatible server, as the `model` setting names it."""

    name: str
    base_url: str | None
    """None where the environment gives the address."""


def served_model(setting: str | None) -> ServedModel | None:
    """Read `openai:NAME`, `NAME@URL` or a bare URL. None for a local model."""
    if found := _ADDRESS.fullmatch(setting or ""):
        return ServedModel(found["name"] or "default", found["url"])
    if setting and setting.startswith("openai:"):
        return ServedModel(setting.removeprefix("openai:"), None)
    return None


NAMES = tuple(each.name for each in dataclasses.fields(Settings))
_LEAST = {"budget": 0, "max_concurrency": 1, "seeds": 1}

active: list[Settings] = []
"""The settings of the pytest sessions running in this process, innermost last."""


def current_settings() -> Settings:
    """The running pytest session's settings, or else those of the project around the working folder."""
    return active[-1] if active else load_settings(Path.cwd())


def find_root(start: Path) -> Path:
    """The nearest folder, from `start` up, that holds a pyproject.toml; `start` if none does."""
    start = start.absolute()
    return next((f for f in (start, *start.parents) if (f / "pyproject.toml").is_file()), start)


def load_settings(root: Path, overrides: Mapping[str, tuple[Any, str]] | None = None) -> Settings:
    """Read the settings, with absolute paths. `overrides` gives a name's value and where it was given."""
    project = find_root(root)
    file = project / "pyproject.toml"
    given = {name: (value, f"{file}: [tool.ablate] {name}") for name, value in _table(file).items()}
    given.update(overrides or {})
    values = {name: _checked(name, *value) for name, value in given.items()}
    settings = Settings(**values)
    if settings.reuse and not settings.transcripts:
        raise InputError(
            f"{given['reuse'][1]} needs stored replies, and with transcripts = false none is kept"
        )
    is_file = settings.model is not None and (project / settings.model).exists()  # or else a name
    model = str(project / str(settings.model)) if is_file else settings.model
    # Not resolved: a `.env` that is a link to a file elsewhere is still the project's.
    carry = tuple(Path(os.path.normpath(project.resolve() / path.expanduser())) for path in settings.carry)
    return dataclasses.replace(
        settings, dir=project / settings.dir, ledger=project / settings.ledger, model=model, carry=carry
    )


def _table(file: Path) -> dict[str, Any]:
    if not file.is_file():
        return {}
    try:
        tools = tomllib.loads(file.read_text(encoding="utf-8-sig")).get("tool", {})
    except (ValueError, OSError) as error:
        raise InputError(f"{file}: {error}") from None
    table = tools.get("ablate", {}) if isinstance(tools, dict) else None
    if not isinstance(table, dict):
        raise InputError(f"{file}: tool.ablate must be a table, written [tool.ablate]")
    return table


def _checked(name: str, value: Any, where: str) -> Any:
    from pydantic import ValidationError

    if name not in NAMES:
        close = did_you_mean(name, NAMES)
        raise InputError(f"{where} is not a setting.{close} The settings are: {', '.join(NAMES)}.")
    if name == "prices":
        return _prices(value, where)
    if name == "carry" and isinstance(value, str):
        value = [value]
    if name == "reuse":
        return _reuse(value, where)
    if isinstance(value, bool) and name != "transcripts":
        raise InputError(f"{where} cannot be {str(value).lower()}")
    try:
        value = getattr(_validator().validate_python({name: value}), name)
    except ValidationError as error:
        raise InputError(f"{where} is {value!r}: {error.errors()[0]['msg'].lower()}") from None
    if name in _LEAST and not _LEAST[name] <= value < math.inf:
        raise InputError(f"{where} is {value!r}: it must be a finite number, at least {_LEAST[name]}")
    return value


@functools.cache
def _validator() -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(Settings)


def _reuse(value: Any, where: str) -> str | None:
    if value is False or str(value).strip().lower() in ("off", "0"):
        return None
    if not (isinstance(value, str) and _DURATION.fullmatch(value)):
        raise InputError(f"{where} is {value!r}: it takes an age, such as 30m, 24h or 7d, or else off")
    return value


def _prices(table: Any, where: str) -> dict[str, Price]:
    form = '"my-model" = {input = 1.0, output = 2.0}, in dollars for a million tokens'
    if not isinstance(table, dict):
        raise InputError(f"{where} must be a table of lines such as {form}")
    for model, price in table.items():
        has_fields = isinstance(price, dict) and price.keys() - {"cached_input"} == {"input", "output"}
        if not (has_fields and all(type(v) in (int, float) and 0 <= v < math.inf for v in price.values())):
            raise InputError(
                f"{where}: {model!r} is {price!r}. Write {form}, with the name in quotes. "
                "It may also have cached_input."
            )
    return {model: Price(**price) for model, price in table.items()}
