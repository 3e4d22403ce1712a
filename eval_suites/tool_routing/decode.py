"""The decode rule: which intent a list of tool calls stands for. The frozen plan holds this file's hash."""

# The first sign that any call shows decides. A sign is a tool's name, or the value of an argument.
SIGNS = {
    "cancel": {"cancel_order", "restock", "cancelled"},
    "refund": {"refund_order", "pay_back", "closed"},
    "replace": {"replace_order", "send_parcel"},
    "redirect": {"redirect_order", "set_city"},
    "invoice": {"invoice_order", "invoice"},
    "track": {"track_order", "tracking", "look_up"},
}


def decode(calls):
    shown = {sign for c in calls for sign in (c.name, c.arguments.get("status"), c.arguments.get("document"))}
    return next((intent for intent, signs in SIGNS.items() if signs & shown), "none")
