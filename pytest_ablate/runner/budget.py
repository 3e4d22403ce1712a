"""The budget that a session pays from."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping

from pytest_ablate.store.record import TrialRecord
from pytest_ablate.study.trial import is_strategy_cost

_Arm = tuple[str, str]
"""A study's name and a strategy's."""
_TOLERANCE = 1e-9


def per_trial(figure: float | Mapping[str, float] | None, strategy: str) -> float:
    """One trial's share of `Study(cost=…)` or `Study(tokens=…)`."""
    return float(figure.get(strategy, 0) if isinstance(figure, Mapping) else figure or 0)


def declared_cost(figure: float | Mapping[str, float] | None, strategy: str) -> float | None:
    """The same, or None where the study says nothing of this strategy."""
    return figure.get(strategy) if isinstance(figure, Mapping) else figure


class Budget:
    """Admits an attempt, or a request to a model, only if it and all those in flight can still be paid for.

    An attempt is reckoned at its declared cost or at the mean so far, whichever is higher. A request is
    reckoned at the dearest call so far to its model.
    """

    def __init__(self, budget: float | None, prices: Mapping[_Arm, float]) -> None:
        self.budget = budget
        self.spent = 0.0
        self._prices = prices
        self._flying: Counter[_Arm] = Counter()
        self._charged: defaultdict[_Arm, float] = defaultdict(float)
        """What the requests of the attempts in flight have cost so far."""
        self._paid: dict[_Arm, tuple[float, int]] = {}
        self._held: dict[str, tuple[float, float]] = {}
        """For each request in flight, what is held for it, and what it is likely to cost."""
        self._dearest: dict[str, float] = {}

    def admit(self, arm: _Arm) -> bool:
        if self.budget is None:
            return not self._prices[arm]
        price = self._price(arm)
        owed = sum(max(self._price(a) * count - self._charged[a], 0.0) for a, count in self._flying.items())
        if price and self.spent + owed + price > self.budget + _TOLERANCE:
            return False
        self._flying[arm] += 1
        return True

    def settle(self, arm: _Arm, trial: TrialRecord) -> None:
        """A trial is also charged the declared cost if its strategy's is unknown, or if it logged none."""
        attempts, metered = trial.attempts or 0, trial.metered or 0.0
        spent = trial.spent or 0.0
        has_cost = any(map(is_strategy_cost, trial.metrics or ())) or bool(trial.requests)
        if trial.unpriced or not has_cost:
            spent += self._prices[arm] * attempts
        self.spent += max(spent - metered, 0.0)
        self._charged[arm] -= metered
        self._flying[arm] = max(self._flying[arm] - attempts, 0)
        paid, count = self._paid.get(arm, (0.0, 0))
        self._paid[arm] = (paid + spent, count + attempts)

    @property
    def has_requests_in_flight(self) -> bool:
        return any(held for held, _ in self._held.values())

    def usual_cost(self, model: str) -> float | None:
        """The dearest call to this model so far."""
        return self._dearest.get(model)

    def admit_request(self, call: str, model: str, least: float, most: float, *, can_wait: bool) -> bool:
        """`least` and `most` bound a call to a model that has not answered yet.

        The higher is held for it, so that such calls go few at a time. One that cannot wait for those in
        flight, or has none to wait for, is refused only if its likely cost does not fit.
        """
        if self.budget is None:
            return True
        likely = max(self._dearest.get(model, 0.0), least)
        held = likely if model in self._dearest else most
        is_cautious = can_wait and self.has_requests_in_flight
        needed = sum(pair[0] if is_cautious else pair[1] for pair in (*self._held.values(), (held, likely)))
        if held and self.spent + needed > self.budget + _TOLERANCE:
            return False
        self._held[call] = (held, likely)
        return True

    def settle_request(
        self, call: str, model: str, arm: _Arm | None, cost: float, *, is_answered: bool
    ) -> None:
        self._held.pop(call, None)
        self.spent += cost
        if arm:
            self._charged[arm] += cost
        if is_answered:
            self._dearest[model] = max(self._dearest.get(model, 0.0), cost)

    def _price(self, arm: _Arm) -> float:
        paid, count = self._paid.get(arm, (0.0, 0))
        return max(self._prices[arm], paid / count if count else 0.0)
