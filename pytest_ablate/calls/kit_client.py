"""Marks a request as that of one of the kit's served models, which would otherwise log it a second time."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass

from pytest_ablate.settings import Price


@dataclass
class KitClient:
    """One of the kit's served models, while it sends a request."""

    price: Price | None
    is_booked: bool = False
    """Whether the request was seen, and so has been logged on the trial."""


KIT_CLIENT: ContextVar[KitClient | None] = ContextVar("ablate_kit_client", default=None)


@contextlib.contextmanager
def kit_client(price: Price | None) -> Iterator[KitClient]:
    client = KitClient(price)
    token = KIT_CLIENT.set(client)
    try:
        yield client
    finally:
        KIT_CLIENT.reset(token)
