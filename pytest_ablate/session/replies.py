"""The replies that a session can give again: its own, those of a run that it replays, and the cache's."""

from __future__ import annotations

import dataclasses
import functools
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from pytest_ablate.calls.messages import Answer, Ask, Outcome
from pytest_ablate.settings import Settings
from pytest_ablate.store.entries import Entries, Entry, open_cache
from pytest_ablate.store.folder import REPLIES_FILE


class Replies:
    """Every reply that a run used is in its own file, which joins the cache when the session ends.

    Args:
        folder: The run's.
        settings: The project's.
        replayed: The files of replies of the run that `--ablate-replay` names.
        reusing: The studies whose sides all run live, and so may take replies from the cache.
        on_stale: Told of a study that was given replies of a model that has since changed, and why.
    """

    def __init__(
        self,
        folder: Path,
        settings: Settings,
        replayed: Sequence[Path],
        reusing: Collection[str],
        on_stale: Callable[[str, str], None],
    ) -> None:
        self._settings = settings
        self._reusing = reusing if settings.reuse else ()
        self._on_stale = on_stale
        self._started = time.time()
        self._unkept = Entries(None)
        """The replies that must not outlive the session."""
        self._own = Entries(folder / REPLIES_FILE) if settings.transcripts else self._unkept
        self._has_unkept = False
        self._replayed = [Entries(path, read_only=True) for path in replayed]
        self._first_accounts: dict[str, str] = {}
        self._fresh: defaultdict[str, set[str]] = defaultdict(set)
        """By model, the versions that it has named in this session."""
        self._void: set[str] = set()
        """The models whose earlier replies are no longer given."""
        self._chained: set[str] = set()
        self._given: defaultdict[str, set[str]] = defaultdict(set)
        """By model, the studies that have had earlier replies of it."""

    def find(self, ask: Ask) -> Answer | None:
        assert ask.key and ask.study
        own = self._own.get(ask.key, ask.account)
        own = (self._unkept.get(ask.key, ask.account) if self._has_unkept else None) or own
        if own and own.created >= self._started:
            return Answer("shared", own.value)
        if ask.model in self._void:
            return None
        replayed = self._from_replay(ask)
        entry = own or replayed or self._from_cache(ask)
        if entry is None:
            return None
        if entry is not own:
            self._own.put(dataclasses.replace(entry, account=ask.account))
        self._given[ask.model].add(ask.study)
        return Answer("reused", entry.value, time.time() - entry.created, is_paced=replayed is None)

    def note(self, ask: Ask, outcome: Outcome) -> None:
        """Take in a call that was sent."""
        if ask.is_chained:
            self._chained.add(ask.model)
        if outcome.version and outcome.is_real and outcome.version not in self._fresh[ask.model]:
            self._check_version(ask.model, outcome.version)
            self._fresh[ask.model].add(outcome.version)
        if ask.key and outcome.reply:
            self._has_unkept |= outcome.holds_secret
            entry = Entry(
                ask.key, outcome.reply, time.time(), ask.account, ask.model, outcome.version, ask.server
            )
            (self._unkept if outcome.holds_secret else self._own).put(entry)

    def close(self) -> None:
        for entries in (self._own, self._unkept, *self._replayed):
            entries.close()
        if self._own.path is None or not self._own.path.exists():
            return
        cache = self._cache
        try:
            cache.take_in(self._own.path)
            for model, versions in self._fresh.items():
                if versions and (model in self._void or not self._given[model]):
                    cache.remove(model, but_versions=sorted(versions))
            for model in self._chained:  # a later request would name a response that the provider has dropped
                cache.remove(model)
        finally:
            cache.close()

    @functools.cached_property
    def _cache(self) -> Entries:
        return open_cache(self._settings.dir / "cache")

    def _from_cache(self, ask: Ask) -> Entry | None:
        entry = self._cache.get(ask.key, ask.account) if ask.key and ask.study in self._reusing else None
        oldest = self._started - self._settings.reuse_seconds
        return entry if entry and entry.created >= oldest and entry.server == ask.server else None

    def _from_replay(self, ask: Ask) -> Entry | None:
        """A run that had one key for a model can be replayed with any one key, as on another machine."""
        for entries in self._replayed if ask.key else ():
            account = ask.account
            if len(accounts := _accounts(entries, ask.model)) == 1:
                if self._first_accounts.setdefault(ask.model, account) != account:
                    return None
                account = accounts[0]
            if entry := entries.get(str(ask.key), account):
                return entry
        return None

    def _check_version(self, model: str, version: str) -> None:
        sources = [self._own, *self._replayed, *([self._cache] if self._reusing else [])]
        earlier = set().union(*(entries.versions(model) for entries in sources)) - {""}
        if not earlier - self._fresh[model] or version in earlier:
            return
        self._void.add(model)
        step = "Run it without --ablate-replay." if self._replayed else "Run it again: those are now void."
        for study in self._given[model]:
            self._on_stale(
                study,
                f"it was given stored replies of {min(earlier - self._fresh[model])}, and the model now "
                f"answers as {version}. {step}",
            )


@functools.lru_cache(maxsize=256)
def _accounts(entries: Entries, model: str) -> list[str]:
    return entries.accounts(model)
