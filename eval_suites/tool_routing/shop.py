"""A shop's order, the primitives that change it, and the macros that chain them."""

import inspect
from dataclasses import dataclass

POLICY = """You run a shop's help desk. Act on the customer's message by these rules.
To cancel an order: set its status to cancelled, and restock it.
To refund an order: pay the customer back, and set its status to closed.
To replace a damaged order: send another parcel, and email the tracking link.
To redirect an order: set its city, and email the tracking link.
To tell where an order is: email the tracking link.
To give an invoice or a receipt: email the invoice.
For anything else, use no tool."""


@dataclass
class Order:
    status: str = "open"
    city: str = "London"
    parcels: int = 1
    restocked: bool = False
    repaid: bool = False
    email: str | None = None


class Shop:
    """It knows one order. Its methods are the tools, and their docstrings what the model reads."""

    def __init__(self, number):
        self.orders = {number: Order()}

    def look_up(self, order):
        """Read an order's record."""
        return str(self.orders[order])

    def set_status(self, order, status):
        """Set an order's status."""
        self.orders[order].status = status

    def restock(self, order):
        """Put an order's goods back in stock."""
        self.orders[order].restocked = True

    def pay_back(self, order):
        """Pay an order's price to the customer."""
        self.orders[order].repaid = True

    def send_parcel(self, order):
        """Send another parcel for an order."""
        self.orders[order].parcels += 1

    def set_city(self, order, city):
        """Set an order's delivery city."""
        self.orders[order].city = city

    def email(self, order, document):
        """Email a document to the customer."""
        self.orders[order].email = document

    def cancel_order(self, order):
        """Cancel an order."""
        self.set_status(order, "cancelled")
        self.restock(order)

    def refund_order(self, order):
        """Refund an order."""
        self.pay_back(order)
        self.set_status(order, "closed")

    def replace_order(self, order):
        """Replace a damaged order."""
        self.send_parcel(order)
        self.email(order, "tracking")

    def redirect_order(self, order, city):
        """Redirect an order to another city."""
        self.set_city(order, city)
        self.email(order, "tracking")

    def track_order(self, order):
        """Tell where an order is."""
        self.email(order, "tracking")

    def invoice_order(self, order):
        """Give an order's invoice or receipt."""
        self.email(order, "invoice")


ARGUMENTS = {
    "order": {"type": "integer"},
    "city": {"type": "string"},
    "status": {"enum": ["open", "cancelled", "closed"]},
    "document": {"enum": ["tracking", "invoice"]},
}


def as_tools(*methods):
    def as_tool(method):
        names = list(inspect.signature(method).parameters)[1:]
        parameters = {"type": "object", "properties": {n: ARGUMENTS[n] for n in names}, "required": names}
        return {"name": method.__name__, "description": method.__doc__, "parameters": parameters}

    return [as_tool(method) for method in methods]


PRIMITIVES = as_tools(
    Shop.look_up, Shop.set_status, Shop.restock, Shop.pay_back, Shop.send_parcel, Shop.set_city, Shop.email
)
MACROS = as_tools(
    Shop.cancel_order,
    Shop.refund_order,
    Shop.replace_order,
    Shop.redirect_order,
    Shop.track_order,
    Shop.invoice_order,
)
