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
        on_stale: Told the study, the model and why, where a study was given replies of a version that the
            model no longer is. It is told None if the model turns out to answer as that version too.
        run_started: When the run's first session began.
    """

    def __init__(
        self,
        folder: Path,
        settings: Settings,
        replayed: Sequence[Path],
        reusing: Collection[str],
        on_stale: Callable[[str, str, str | None], None],
        run_started: float,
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
        """The models of which stored replies of another version were given."""
        self._stored_versions: dict[str, set[str]] = {}
        """By model, the versions of the earlier sessions' replies that this run has used."""
        self._run_started = run_started
        self._chained: set[str] = set()
        self._given: defaultdict[str, set[str]] = defaultdict(set)
        """By model, the studies that have had earlier replies of it."""

    def find(self, ask: Ask) -> Answer | None:
        assert ask.key and ask.study
        self._stored(ask)
        own = self._own.get(ask.key, ask.account)
        own = (self._unkept.get(ask.key, ask.account) if self._has_unkept else None) or own
        if own and own.created >= self._started:
            return Answer("shared", own.value)
        replayed = self._from_replay(ask)
        entry = own or replayed or self._from_cache(ask)
        if entry is None or not self._is_of_the_same_version(entry, ask):
            return None
        if entry is not own:
            self._own.put(dataclasses.replace(entry, account=ask.account))
        self._given[ask.model].add(ask.study)
        self._stored(ask).update({entry.version} - {""})
        return Answer("reused", entry.value, time.time() - entry.created, is_paced=replayed is None)

    def note(self, ask: Ask, outcome: Outcome) -> None:
        """Take in a call that was sent."""
        if ask.is_chained:
            self._chained.add(ask.model)
        if outcome.version and outcome.is_real and outcome.version not in self._fresh[ask.model]:
            stored = self._stored(ask)
            self._fresh[ask.model].add(outcome.version)
            self._check_versions(ask.model, stored, self._fresh[ask.model])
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

    def _stored(self, ask: Ask) -> set[str]:
        """The model's entry in `_stored_versions`. A resumed run starts with what it had used before."""
        if ask.model not in self._stored_versions:
            stored = self._own.versions(ask.model, before=self._run_started) - {""}
            self._stored_versions[ask.model] = stored
            if stored and ask.study:
                self._given[ask.model].add(ask.study)
                if sent := self._own.versions(ask.model, since=self._run_started) - {""}:
                    self._check_versions(ask.model, stored, sent)
        return self._stored_versions[ask.model]

    def _is_of_the_same_version(self, entry: Entry, ask: Ask) -> bool:
        """As the model answers today; or until it has, as the stored replies that were given so far."""
        versions = self._fresh[ask.model] or self._stored(ask)
        return not (entry.version and versions) or entry.version in versions

    def _check_versions(self, model: str, stored: set[str], fresh: set[str]) -> None:
        """One side's stored replies must not be set beside the other's from another version."""
        why = None
        self._void.discard(model)
        if stale := stored - fresh:
            self._void.add(model)
            step = (
                "Run it without --ablate-replay." if self._replayed else "Run it again: those are now void."
            )
            why = (
                f"it was given stored replies of {min(stale)}, and the model now answers as {min(fresh)}. "
                f"{step}"
            )
        for study in self._given[model]:
            self._on_stale(study, model, why)


@functools.lru_cache(maxsize=256)
def _accounts(entries: Entries, model: str) -> list[str]:
    return entries.accounts(model)
