"""What one model call counts for: its tokens, its list price, and what the budget is charged."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_ablate.calls.ending import Ending
from pytest_ablate.calls.messages import Answer
from pytest_ablate.calls.prices import Prices, Tokens, read_tokens
from pytest_ablate.calls.request import Request
from pytest_ablate.settings import Price
from pytest_ablate.store.redact import redact

_CHARACTERS_A_TOKEN = 4
_USUAL_REPLY, _LONG_REPLY = 1_000, 16_000
"""In tokens, to estimate a call by while no call to its model has ended."""


@dataclass(frozen=True)
class Bill:
    """What one call that has ended counts for."""

    tokens: Tokens | None = None
    cost: float | None = None
    """At list price, whether or not it was paid."""
    paid: float | None = 0.0
    """None where it was sent, and its price is unknown."""
    estimate: float = 0.0
    """What the budget is then charged."""

    @property
    def charged(self) -> float:
        return self.estimate if self.paid is None else self.paid


class Billing:
    """The price of one request: estimated before it is sent, and worked out once it has ended.

    Args:
        request: The request.
        characters: The length of its messages.
        prices: The session's.
        given: The price that one of the kit's models was given, which overrules all others.
    """

    def __init__(self, request: Request, characters: int, prices: Prices, given: Price | None) -> None:
        self._request, self._prices, self._given = request, prices, given
        self._rate = given or prices.rate(request) or Price(0, 0)
        self._input = characters // _CHARACTERS_A_TOKEN
        self.least = self._rate.of(self._input, 0)
        self.most = self._rate.of(2 * self._input + _LONG_REPLY, _LONG_REPLY)

    def bill(self, ended: Ending, answer: Answer) -> Bill:
        data = ended.content.data
        if ended.kind in ("refused", "failed"):
            return Bill(Tokens(0, 0), 0.0)
        # A stream that was left counts only the tokens that it had got to.
        is_counted = ended.content.is_finished or ended.content.error
        tokens = read_tokens(self._request.api, data) if is_counted else None
        cost = self._prices.cost(self._request, data, tokens, self._given) if tokens else None
        if answer.source != "sent":
            return Bill(tokens, cost)
        estimate = answer.estimate or self._rate.of(self._input, _USUAL_REPLY)
        if cost is None and ended.kind == "unanswered":
            return Bill(tokens, None, estimate)
        return Bill(tokens, cost, cost, estimate)

    def why_unknown(self, ended: Ending, bill: Bill) -> str:
        model = redact(self._request.model)
        if bill.tokens:
            return (
                f"{model} at {self._request.host} has no known price. Add it under [tool.ablate.prices]: "
                f'"{model}" = {{input = …, output = …}}, in dollars for a million tokens'
            )
        if ended.kind == "left":
            return f"the application left a reply of {model} before its tokens were counted"
        if ended.content.is_stream and self._request.api == "chat":
            return f'{model} streamed no count of tokens. Pass stream_options={{"include_usage": True}}'
        return f"a reply of {model} holds no count of its tokens"
