"""The checks that need only the cases, by name."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_ablate.audit import capabilities, copies, leaks
from pytest_ablate.audit.files import misspelt
from pytest_ablate.audit.findings import Finding, about_cases
from pytest_ablate.audit.suite import Part, Suite, Training, require
from pytest_ablate.study.audits import Audit
from pytest_ablate.study.gates import MAX_DROP


@dataclass(frozen=True)
class CaseChecks:
    parts: Sequence[Part]
    audit: Audit
    folder: Path
    """What the paths of training data are relative to."""
    max_drop: float = MAX_DROP

    @functools.cached_property
    def suite(self) -> Suite:
        parts = [part for part in self.parts if part.values[0] is not None]  # a task that is its one case
        for role in ("text", "answer", "terms", "retrieved"):
            require([value for part in parts for value in part.values], getattr(self.audit, role), role)
        return Suite.of(parts, self.audit)

    def run(self, check: str) -> list[Finding]:
        suite = self.suite
        match check:
            case "files":
                empty = (
                    (case, "") for case, text in zip(suite.ids, suite.texts, strict=True) if not text.strip()
                )
                gaps = about_cases("malformed", f"no text in {', '.join(suite.fields)}", empty)
                return gaps + misspelt(suite.capabilities, "capability")
            case "duplicates":
                return copies.duplicates(suite)
            case "overlap":
                return copies.overlap(suite, Training.of(self.audit, suite.fields, self.folder))
            case "leaks":
                return leaks.leaks(suite)
            case "retrieval":
                return [found for each in self.audit.retrieved for found in leaks.retrieval(self.parts, each)]
            case "size":
                return capabilities.sizes(self.parts, self.max_drop)
        raise ValueError(f"{check!r} needs more than the cases")
