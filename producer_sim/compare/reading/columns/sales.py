"""The columns that go with a column of revenue: the orders and the currency."""

from producer_sim.compare.reading.roles import FLAGS, Roles
from producer_sim.compare.reading.table import Table
from producer_sim.compare.reading.values import WORDS, Meaning, is_missing, plain

A_RESULT = Meaning("other", 0)


def take_sales(roles: Roles) -> None:
    if not roles["value"]:
        if roles["conversions"]:
            raise roles.table.refusal(
                f"{FLAGS['conversions']} needs {FLAGS['value']}. For conversions alone, use {FLAGS['clicks']}."
            )
        return
    roles.take_best("conversions", roles.about_sales("conversions"))
    if "currency" not in roles.given:
        roles["currency"] = [at for at in roles.free() if _holds_currencies(roles.table, at)]
    # Any further column about sales is neither the clicks nor a segment.
    for at in (*roles.about_sales("value"), *roles.about_sales("conversions")):
        roles.meanings[at] = A_RESULT


def _holds_currencies(table: Table, at: int) -> bool:
    cells = [cell for cell in table.distinct(at) if not is_missing(cell)]
    if any(word in plain(table.names[at]) for word in WORDS["currency"]):
        return not any(map(str.isdigit, "".join(cells)))  # `Cost in local currency` holds amounts.
    return bool(cells) and set(map(plain, cells)) <= WORDS["currency_code"]
