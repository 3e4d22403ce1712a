"""Ten equal looks at a study's groups: the rules for stopping early, and those of a race."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

BOUNDS = (3.481, 3.152, 2.951, 2.794, 2.661, 2.545, 2.441, 2.345, 2.257, 2.174)
"""The z that a gain must reach at each look, for 2.5% over all ten."""
FUTILE = 0.02

FEWEST_TO_RACE = 100
"""With fewer groups, a tenth of them says too little."""
BEHIND = 2.5
"""The z by which the leader must beat a candidate, for that one to drop out."""
_HOPELESS = 0.1


def assign_looks(groups: Sequence[str]) -> NDArray[np.int8]:
    """For each case's group, the look (from 1) that first includes it: equal shares of a seeded order."""
    order = sorted(set(groups), key=lambda group: hashlib.blake2s(group.encode(errors="replace")).digest())
    look = {group: rank * len(BOUNDS) // len(order) + 1 for rank, group in enumerate(order)}
    return np.fromiter(map(look.__getitem__, groups), np.int8, len(groups))


def look_alpha(look: int) -> float:
    """The one-sided level of a look's bound."""
    return NormalDist().cdf(-BOUNDS[look - 1])


def is_futile(z: float, look: int) -> bool:
    """Whether the remaining looks have next to no chance of reaching the last bound."""
    t = look / len(BOUNDS)
    return t < 1 and NormalDist().cdf((z - BOUNDS[-1] * math.sqrt(t)) / math.sqrt(1 - t)) < FUTILE


def is_hopeless(z: float, look: int, bound: float) -> bool:
    """Whether a candidate in a race is unlikely to reach `bound` in the end, even with a gain that large."""
    t = look / len(BOUNDS)
    final = z * math.sqrt(t) + (1 - t) * max(z / math.sqrt(t), bound)
    return NormalDist().cdf((final - bound) / math.sqrt(1 - t)) < _HOPELESS


def wins_early(z: float, look: int, bound: float) -> bool:
    """O'Brien and Fleming's boundary, which ends at `bound`."""
    return z >= bound / math.sqrt(look / len(BOUNDS))
