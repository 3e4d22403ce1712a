"""The budget that a session pays from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

_Arm = tuple[str, str]
"""A study's name and a strategy's."""


def per_trial(figure: float | Mapping[str, float] | None, strategy: str) -> float:
    """One trial's share of `Study(cost=…)` or `Study(tokens=…)`."""
    return float(figure.get(strategy, 0) if isinstance(figure, Mapping) else figure or 0)


class Budget:
    """Admits an attempt only if it, and all those in flight, can still be paid for.

    An attempt is reckoned at its declared cost or at the mean so far, whichever is higher.
    """

    def __init__(self, budget: float | None, prices: Mapping[_Arm, float]) -> None:
        self.budget = budget
        self.spent = 0.0
        self._prices = prices
        self._flying: Counter[_Arm] = Counter()
        self._paid: dict[_Arm, tuple[float, int]] = {}

    def admit(self, arm: _Arm) -> bool:
        price = self._price(arm)
        committed = self.spent + sum(self._price(other) * count for other, count in self._flying.items())
        if price and committed + price > (self.budget or 0.0) + 1e-9:
            return False
        self._flying[arm] += 1
        return True

    def settle(self, arm: _Arm, attempts: int, spent: float | None) -> None:
        """A trial that logged no cost is charged the declared one."""
        spent = self._prices[arm] * attempts if spent is None else spent
        self.spent += spent
        self._flying[arm] = max(self._flying[arm] - attempts, 0)
        paid, count = self._paid.get(arm, (0.0, 0))
        self._paid[arm] = (paid + spent, count + attempts)

    def _price(self, arm: _Arm) -> float:
        paid, count = self._paid.get(arm, (0.0, 0))
        return max(self._prices[arm], paid / count if count else 0.0)
