"""The loop that lets a model work the shop, the same for macros and for primitives."""

from dataclasses import dataclass

from eval_suites.tool_routing.shop import POLICY

PLUMBING = ("cut_off", "call_as_text", "unknown_order", "repeated_call", "out_of_steps")
"""How a conversation can go wrong, apart from choosing the wrong tool."""


@dataclass(frozen=True)
class Agent:
    tools: list
    steps: int
    """A macro is a whole workflow, so one step ends it. Primitives take several, and a last one to say so."""

    def serve(self, model, shop, text):
        """The calls that the model made, and the plumbing failure that stopped it, if one did."""
        messages, calls = [{"role": "user", "content": text}], []
        for _ in range(self.steps):
            reply = model.chat(messages, system=POLICY, tools=self.tools, temperature=0, max_tokens=64)
            if reply.cut_off:
                return calls, "cut_off"
            if not reply.tool_calls:
                narrated = any(tool["name"] in reply.text for tool in self.tools if "_" in tool["name"])
                return calls, "call_as_text" if narrated else None
            (call,) = reply.tool_calls
            if call in calls:
                return calls, "repeated_call"
            calls.append(call)
            if call.arguments["order"] not in shop.orders:
                return calls, "unknown_order"
            result = getattr(shop, call.name)(**call.arguments) or "done"
            messages += [reply.message, {"role": "tool", "tool_call_id": call.id, "content": result}]
        return calls, "out_of_steps" if self.steps > 1 else None
