"""What came of a model call: an answer, a refusal, or a failure."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from pytest_ablate.calls.response import Content
from pytest_ablate.calls.transfer import Transfer
from pytest_ablate.text import clip

_REFUSALS = (400, 413, 422)
"""The statuses that blame the request. Any other says that the service failed, or cannot be had."""
_NO_ACCESS = re.compile(
    r"credit balance is too low|API[ _]key (not valid|expired|invalid)|API usage limit", re.I
)
"""Anthropic and Google answer 400 where the credit has run out, or the key is wrong."""


@dataclass(frozen=True)
class Ending:
    """How a call ended."""

    kind: Literal["answered", "left", "refused", "failed", "unanswered"]
    """The application "left" a stream before its end. An "unanswered" call failed, and may be billed."""
    why: str | None = None
    content: Content = Content({})  # noqa: RUF009
    said: str = ""
    """The server's own words, which may quote the request."""

    def describe(self, *, with_text: bool) -> str | None:
        return f"{self.why}: {clip(self.said, 500)}" if with_text and self.said else self.why

    @property
    def is_outage(self) -> bool:
        return self.kind in ("failed", "unanswered")


def is_outage(status: int) -> bool:
    return status >= 300 and status not in _REFUSALS


def ending_of(transfer: Transfer, *, at_end: bool, error: str | None = None) -> Ending:
    """From all that the client has read. `at_end` says that no more was to come, and `error` why not."""
    if transfer.status is None:
        return Ending("unanswered", error or "its trial ended before the answer came")
    if transfer.status >= 300:
        said = " ".join(transfer.body()[:2_000].decode(errors="replace").split())
        is_failure = is_outage(transfer.status) or bool(_NO_ACCESS.search(said))
        return Ending("failed" if is_failure else "refused", f"status {transfer.status}", said=said)
    content = transfer.content()
    if content.error:
        return Ending("unanswered", "the reply holds an error", content, content.error)
    if not error and (content.is_whole or (content.is_finished and at_end)):
        return Ending("answered", None, content)
    if error or at_end:
        return Ending("unanswered", error or "the reply was cut short or garbled", content)
    return Ending("left", "the application did not read the reply to its end", content)
