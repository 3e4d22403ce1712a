"""Putting an earlier incumbent back. The ledger only grows, so this has a receipt of its own."""

from __future__ import annotations

from pathlib import Path

from pytest_ablate.errors import InputError
from pytest_ablate.ledger.layout import writing
from pytest_ablate.ledger.receipts import Receipt, append, lineage, read_chain
from pytest_ablate.ledger.scores import read_sheet


def roll_back(folder: Path, to: int | None, reason: str | None) -> Receipt:
    """By default, to the incumbent before the present one."""
    with writing(folder.parent):
        receipts = read_chain(folder)
        if to is None:
            if len(line := lineage(receipts)) < 2:
                raise InputError(f"{folder} has no earlier incumbent to go back to.")
            to = line[-2].number
        if not 1 <= to < len(receipts):
            raise InputError(f"--to takes an earlier receipt than the last, which is number {len(receipts)}.")
        old = receipts[to - 1]
        read_sheet(folder, "cases", old.incumbent.cases)
        read_sheet(folder, "scores", old.incumbent.scores)
        receipt = Receipt(
            "rollback", old.incumbent, reason=reason, restores=to, commit=old.commit, dirty=old.dirty
        )
        return append(folder, receipts, receipt)
