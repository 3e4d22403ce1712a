"""The shop's orders, and the tools with which the model reads and changes them."""

DEPOTS = {1041: "Leeds", 1052: "Bristol", 1063: "Glasgow", 1074: "Cardiff"}


def tool(name: str, description: str) -> dict:
    parameters = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


TOOLS = [tool("track_order", "Find where an order is."), tool("cancel_order", "Cancel an order.")]


class Orders:
    def __init__(self) -> None:
        self.cancelled: set[int] = set()

    def run(self, name: str, order: int) -> str:
        if order not in DEPOTS:
            return f"There is no order {order}."
        if name == "cancel_order":
            self.cancelled.add(order)
            return f"Order {order} is cancelled."
        return f"Order {order} is in {DEPOTS[order]}."
