"""What came of a model call: an answer, a refusal, or a failure."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from pytest_ablate.calls.response import Content
from pytest_ablate.calls.transfer import Transfer
from pytest_ablate.text import clip

_OUTAGES = (401, 402, 403, 404, 408, 429)
_NO_ACCESS = re.compile(r"credit balance|API[ _]key|billing|usage limit", re.I)
"""Anthropic and Google answer 400 where the credit has run out, or the key is wrong."""


@dataclass(frozen=True)
class Ending:
    """How a call ended."""

    kind: Literal["answered", "left", "refused", "failed", "unanswered"]
    """The application "left" a stream before its end. An "unanswered" call failed, and may be billed."""
    why: str | None = None
    content: Content = Content({})  # noqa: RUF009

    @property
    def is_outage(self) -> bool:
        return self.kind in ("failed", "unanswered")


def is_outage(status: int) -> bool:
    return status in _OUTAGES or status >= 500


def ending_of(transfer: Transfer, *, at_end: bool, error: str | None = None) -> Ending:
    """From all that the client has read. `at_end` says that no more was to come, and `error` why not."""
    if transfer.status is None:
        return Ending("unanswered", error or "its trial ended before the answer came")
    if transfer.status >= 300:
        said = " ".join(transfer.body()[:2_000].decode(errors="replace").split())
        is_failure = is_outage(transfer.status) or bool(_NO_ACCESS.search(said))
        why = ": ".join(filter(None, [f"status {transfer.status}", clip(said, 500)]))
        return Ending("failed" if is_failure else "refused", why)
    content = transfer.content()
    if content.error:
        return Ending("unanswered", f"the reply holds an error: {clip(content.error, 500)}", content)
    if not error and (content.is_whole or (content.is_finished and at_end)):
        return Ending("answered", None, content)
    if error or at_end:
        return Ending("unanswered", error or "the reply was cut short or garbled", content)
    return Ending("left", "the application did not read the reply to its end", content)
