"""The part of `check` that looks at whether conversions will count as their sender means them to."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from consumer.admin.check.attribution import BY_CUSTOMER
from consumer.config.campaigns_file import CampaignSpec
from consumer.config.files import counted, some_of
from consumer.journal.hashing import campaign_target, currency_letters
from consumer.journal.rows import Kind, Rows, is_of
from consumer.learner.join.sales.order_book import MOST_IN_A_WEEK
from policies.rewards import REWARDS

BY_IMPRESSION = (Kind.CONVERSION, Kind.NAMELESS_CONVERSION)
REFUNDS = (Kind.REFUND, Kind.SHARED_REFUND)


def advice(rows: Rows, declared: Mapping[str, CampaignSpec]) -> Iterator[str]:
    orders, refunds = rows[is_of(rows, *BY_IMPRESSION, *BY_CUSTOMER)], rows[is_of(rows, *REFUNDS)]
    if len(orders):
        yield from _of_orders_by_impression(rows)
        if without_id := np.count_nonzero(is_of(orders, *BY_CUSTOMER) & (orders["order"] == 0)):
            yield (
                f"There is no conversion_id in {counted(int(without_id), 'order')} by customer, so no refund can name "
                "them, and two count as one if their customers, times and values are the same."
            )
        yield from _of_a_common_customer(orders[is_of(orders, *BY_CUSTOMER)])
        if not orders["micros"].any() and any(REWARDS[spec.reward].is_money for spec in declared.values()):
            total = f"{len(orders):,} conversions"
            yield f"None of {total} has a value, so there is no revenue to learn from. Map `value` under [conversions]."
        yield from _of_currencies(orders, declared)
    if len(refunds):
        yield _of_refunds(refunds, orders)
        yield from _of_refunds_currencies(refunds, orders)


def _of_a_common_customer(orders: Rows) -> Iterator[str]:
    most = int(np.unique(orders["customer"], return_counts=True)[1].max()) if len(orders) else 0
    if most > max(MOST_IN_A_WEEK, len(orders) / 10):
        yield (
            f"{most:,} of {len(orders):,} orders by customer have the same one. If that stands for guests, leave the "
            "field out for them, or their orders go to a stranger's ad."
        )


def _of_refunds_currencies(refunds: Rows, orders: Rows) -> Iterator[str]:
    named = dict(orders[(orders["order"] > 0) & (orders["currency"] > 0)][["order", "currency"]].tolist())
    pairs = refunds[refunds["currency"] > 0][["order", "currency"]].tolist()
    if other := sum(named.get(order, currency) != currency for order, currency in pairs):
        yield f"{counted(other, 'refund')} would not count, for naming another currency than the order."


def _of_orders_by_impression(rows: Rows) -> Iterator[str]:
    conversions, shown = rows[is_of(rows, *BY_IMPRESSION)], rows[is_of(rows, Kind.IMPRESSION)]
    if not len(conversions):
        return
    total = f"{len(conversions):,} conversions"
    if is_of(rows, *BY_CUSTOMER).any():
        total += " with an impression id"
    clicks = rows["key"][is_of(rows, Kind.CLICK, Kind.NAMELESS_CLICK)]
    if "alias" in (rows.dtype.names or ()):
        clicked = shown[np.isin(shown["key"], clicks) | np.isin(shown["alias"], clicks)]
        clicks = np.concatenate([clicks, clicked["key"], clicked["alias"]])
    yield (
        f"{np.isin(conversions['key'], clicks).sum():,} of {total} follow a click in the sample. The others are older, "
        "had no click, or carry another id."
    )
    if without_id := np.count_nonzero(conversions["order"] == 0):
        yield f"{without_id:,} of {total} have no conversion_id, so only one of them counts for each impression."


def _of_refunds(refunds: Rows, orders: Rows) -> str:
    has_order = np.zeros(len(refunds), np.bool_)
    for field in ("order", "key"):
        has_order |= (refunds[field] != 0) & np.isin(refunds[field], orders[field])
    text = f"The sample holds the order of {has_order.sum():,} of {counted(len(refunds), 'refund')}."
    if not has_order.any():
        return f"{text} Unless their orders are all older, check that a refund's conversion_id is that of its order."
    if not has_order.all():
        return f"{text} The orders of the others may be older. A refund counts only if its order has."
    return text


def _of_currencies(orders: Rows, declared: Mapping[str, CampaignSpec]) -> Iterator[str]:
    by_target: dict[int, Counter[str]] = {}  # Those that name no campaign are under 0.
    for target, code in orders[orders["currency"] > 0][["target", "currency"]].tolist():
        by_target.setdefault(target, Counter())[str(currency_letters(code))] += 1
    totals = sum(by_target.values(), Counter[str]())
    without_rate: dict[str, list[str]] = {}
    mixed = []
    for name, spec in declared.items():
        currencies = {*by_target.get(0, ()), *by_target.get(campaign_target(name), ())}
        if spec.currency:
            for currency in currencies - {spec.currency, *spec.exchange_rates}:
                without_rate.setdefault(currency, []).append(repr(name))
        elif len(currencies) > 1:
            mixed.append(repr(name))
    for currency, names in sorted(without_rate.items()):
        yield (
            f"The sample has {counted(totals[currency], 'order')} in {currency}. Such orders would not count in "
            f"{some_of(names)}, for lack of a rate. Add {currency} to `exchange_rates`."
        )
    if mixed or (len(totals) > 1 and not declared):
        yield (
            f"The conversions are in {', '.join(sorted(totals))}. Only one currency would count in "
            f"{some_of(mixed) or 'a campaign'}. Set `currency`, and `exchange_rates` for the others."
        )
