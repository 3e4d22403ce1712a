"""Pairs trials into comparisons and applies gates."""

from pytest_ablate.verdict.judging import judge

__all__ = ["judge"]
