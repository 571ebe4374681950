"""The lines of `job info` about the choice of an instance and its cost."""

from collections.abc import Iterator

from runyard.cli.common import Row
from runyard.units import format_cost, format_price


def hardware_facts(job: Row) -> Iterator[tuple[str, str]]:
    if choice := job["resolved"].get("accelerator"):
        yield "Why", choice["reason"]
        yield "Passed over", "\n".join(_passed_over(other, choice) for other in choice["passed_over"])
    if cost := job["cost"]:
        amount = format_cost(cost["amount"], cost["currency"]) + ("" if job["ended_at"] else " so far")
        yield "Cost", f"{amount}, at {format_price(cost['hourly_price'], cost['currency'])} an hour"


def _passed_over(other: Row, choice: Row) -> str:
    price = other["hourly_price"]
    priced = "" if price is None else f", {format_price(price, choice['currency'])} an hour"
    return f"{other['instance']} in {other['cluster']}{priced}: {other['reason']}"
