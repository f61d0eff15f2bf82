"""The rules of counting, written again without any of the product's code, and traffic that exercises them."""

import json
from collections import Counter, defaultdict
from decimal import Decimal

GARBAGE = [None, b"", b"{", b"\xff\xfe", b"[]", b'{"campaign": "c0"}', b"[" * 500]


RATES = {None: 1, "EUR": 1, "GBP": Decimal("1.17")}


def selling(window_ms, views=True):
    """What a campaign must declare for `expected` to hold."""
    seconds = window_ms // 1000
    windows = {"conversion_window_seconds": 2 * seconds, "view_window_seconds": seconds * views}
    return windows | {"refund_window_seconds": 3 * seconds, "currency": "EUR", "exchange_rates": {"GBP": 1.17}}


def expected(
    impressions, clicks, campaigns, window_ms, nameless=(), conversions=(), segments=None, sales=None, absences=None
):
    """Returns counts by (campaign, ad), and the ledger. Events that wait for ever are given their last outcome.

    `nameless` lists the kinds of event whose campaign is not read. `segments` is given the counts by (campaign,
    feature, value, ad), and `sales` the conversions and the revenue by (campaign, ad), and then the part of each that
    followed a view. `absences` is given the counts by (campaign, ad, missing ad, kind of event). The campaigns are as
    `selling` has them, and the last takes no orders after a view.
    """
    counts = {(name, ad): [0, 0] for name, ads in campaigns.items() for ad in ads}
    ledger, shown, clicked = Counter(read=len(impressions) + len(clicks) + len(conversions)), {}, set()
    tolerance_ms, orders, refunds, touches = 60_000, {}, set(), defaultdict(list)

    def find(key, kind):
        if kind in nameless:
            return next(((name, key[1]) for name in campaigns if (name, key[1]) in shown), None)
        return key

    def events(values):
        for value in values:
            if value in GARBAGE:
                ledger["invalid"] += 1
            else:
                event = json.loads(value)
                yield (event.get("campaign"), str(event.get("impression_id"))), event

    def count_absences(key, column):
        ad, _, _, eligible, _ = shown[key]
        if eligible and absences is not None:
            absences.update((key[0], ad, other, column) for other in campaigns[key[0]] if other not in eligible)

    def count(key, column):
        ad, _, context, *_ = shown[key]
        count_absences(key, column)
        counts[key[0], ad][column] += 1
        ledger["counted"] += 1
        for feature, value in context.items() if segments is not None else ():
            segments.setdefault((key[0], feature, str(value).lower(), ad), [0, 0])[column] += 1

    for key, event in events(impressions):
        if (key[0], event["ad"]) not in counts:
            ledger["undeclared"] += 1
        elif key in shown:
            ledger["duplicate"] += 1
        else:
            shown[key] = (
                event["ad"],
                event["timestamp"],
                event.get("context", {}),
                event.get("eligible"),
                event.get("customer"),
            )
            touches[str(event.get("customer"))].append((False, event["timestamp"], key))
            count(key, 0)
    for key, event in events(clicks):
        key = find(key, "clicks")
        if key and key[0] not in campaigns:
            ledger["undeclared"] += 1
        elif key not in shown:
            ledger["orphan"] += 1
        elif not -tolerance_ms <= event["timestamp"] - shown[key][1] <= window_ms:
            ledger["late"] += 1
        else:
            touches[str(shown[key][4])].append((True, event["timestamp"], key))
            ledger["duplicate"] += key in clicked
            if key not in clicked:
                clicked.add(key)
                count(key, 1)

    def earn(key, after_view, orders, amount):
        own = sales.setdefault((key[0], shown[key][0]), [0, 0, 0, 0])
        for first in (0, 2)[: 1 + after_view]:
            own[first], own[first + 1] = own[first] + orders, own[first + 1] + amount

    def sell(key, after_view, event):
        id = event["conversion_id"] or (key if "impression_id" in event else (event["customer"], event["timestamp"]))
        if (currency := event.get("currency")) not in RATES:
            return "other_currency"
        if (key[0], id) in orders:
            return "duplicate"
        orders[key[0], id] = {"where": (key, after_view), "left": Decimal(str(event["value"]))} | event
        count_absences(key, 2)
        earn(key, after_view, 1, Decimal(str(event["value"])) * RATES[currency])
        return "counted"

    def by_impression(key, event):
        if key not in clicked:
            return "unclicked"
        return (
            sell(key, False, event) if -tolerance_ms <= event["timestamp"] - shown[key][1] <= 2 * window_ms else "late"
        )

    def by_customer(name, event):
        longest_ms = {True: 2 * window_ms, False: -1 if name == list(campaigns)[-1] else window_ms}
        own = [
            (is_click, time, key)
            for is_click, time, key in touches[str(event["customer"])]
            if key[0] == name and 0 <= event["timestamp"] - time <= longest_ms[is_click]
        ]
        return sell(max(own)[2], not max(own)[0], event) if own else "unattributed"

    def take_back(name, event):
        id, amount = event["conversion_id"] or (name, str(event["impression_id"])), -Decimal(str(event["value"]))
        if not (order := orders.get((name, id))):
            return "no_order"
        if event["timestamp"] - order["timestamp"] > 3 * window_ms:
            return "late"
        if event.get("currency") not in (None, order.get("currency") or "EUR"):
            return "other_currency"
        if (refund := (name, id, event.get("refund_id") or amount)) in refunds:
            return "duplicate"
        refunds.add(refund)
        earn(*order["where"], 0, -min(amount, order["left"]) * RATES[order.get("currency")])
        order["left"] -= min(amount, order["left"])
        return "counted"

    for key, event in sorted(events(conversions), key=lambda each: float(each[1]["value"]) < 0):
        name = None if "conversions" in nameless else key[0]
        rule = take_back if float(event["value"]) < 0 else None if "impression_id" in event else by_customer
        if name and name not in campaigns:
            ledger["undeclared"] += 1
        elif not rule:
            ledger[by_impression(find(key, "conversions"), event)] += 1
        elif name:
            ledger[rule(name, event)] += 1
        else:
            ledger["shared"] += 1
            for each in campaigns:
                rule(each, event)
    return counts, +ledger


class Shoppers:
    """Customers who come back. No two of their events have the same time."""

    def __init__(self, random, campaigns, window_ms):
        self._random, self._campaigns, self._window_ms = random, campaigns, window_ms
        self._visits, self._times = 0, set()

    def visit(self, time_ms):
        """Each record comes with its time, and with 0 for an impression, 1 for a click or 2 for a conversion."""
        random, window_ms, records = self._random, self._window_ms, []
        self._visits += 1
        id, customer = f"s{self._visits}", self._visits // 8 + random.randrange(4)

        def add(kind, at_ms, sent_ms=None, **fields):
            while at_ms in self._times:
                at_ms += 1
            self._times.add(at_ms)
            record = sent_ms or at_ms, kind, json.dumps(fields | {"timestamp": at_ms}).encode()
            records.extend([record] * random.choices([1, 2], [9, 1])[0])
            return at_ms

        campaign = random.choice(list(self._campaigns))
        ad, seen = random.choice(self._campaigns[campaign]), {"impression_id": id, "campaign": campaign}
        shown_ms = add(0, time_ms, **seen, ad=ad, customer=customer, visitor=id, eligible=random.choice([None, [ad]]))
        for _ in range(random.choices([0, 1, 2], [70, 25, 5])[0]):
            add(1, shown_ms + random.choice([0, window_ms // 30, window_ms]), **seen)
        if random.random() < 0.5:
            named = random.choice(
                [{}, {}, {"campaign": campaign}, {"campaign": random.choice([*self._campaigns, "?"])}]
            )
            order = named | {"conversion_id": f"order {id}" if random.random() < 0.8 else None}
            price, currency = random.randint(1, 9999) / 100, random.choice([None, None, "EUR", "GBP", "JPY"])
            at_ms = shown_ms + int(window_ms * random.choice([0, 0.01, 0.2, 0.9, 1.2]))
            at_ms = add(2, at_ms, **order, customer=str(customer), value=price, currency=currency)
            for number in range(random.choices([0, 1, 3], [6, 2, 2])[0] if order["conversion_id"] else 0):
                given = {
                    "refund_id": random.choice([None, number + 1]),
                    "currency": random.choice([None, currency, "USD"]),
                }
                later_ms = random.choice([0, window_ms // 5, 4 * window_ms])
                add(2, at_ms + later_ms, at_ms, **order, **given, value=-random.choice([price, 20]))
        return records


def visit(random, id, campaigns, time_ms, window_ms, buying=False):
    """One visitor's records in any order, each with 0 for an impression, 1 for a click or 2 for a conversion."""
    campaign = random.choice(list(campaigns)) if random.random() < 0.97 else "unknown"
    ad = random.choice(campaigns.get(campaign, ["x"])) if random.random() < 0.97 else "unknown"

    def event(**fields):
        return json.dumps({"impression_id": random.choice([id, str(id)]), "campaign": campaign, **fields}).encode()

    copies = random.choices([0, 1, 2], [5, 85, 10])[0]
    visitor = id if id % 15 else "a bot"  # Its surplus would be in no segment, so it has neither a context nor a list.
    drawn = random.choice([{}, {"visitor": visitor, "holdout": id % 3 == 0}, {"probability": 1 / (1 + id % 5)}])
    if id % 5:
        drawn["context"] = {"device": ["mobile", "desktop", True][id % 3], "size": random.choice([id % 4, str(id % 4)])}
    if id % 3:
        drawn["eligible"] = [ad, *(each for bit, each in enumerate(campaigns.get(campaign, [])) if id >> bit & 1)]
    records = [(False, event(ad=ad, timestamp=time_ms, **drawn)) for _ in range(copies)]
    for _ in range(random.choices([0, 1, 2, 3], [55, 33, 9, 3])[0]):
        delay = random.choice([0, 900, 900, 7000, -60_000, -60_001, window_ms, window_ms + 1])
        records.append((True, event(timestamp=time_ms + delay)))
    orders = random.choices([0, 1, 2], [60, 30, 10])[0] if buying else 0
    for order in range(orders):
        name, price = random.choice([f"{id}-{order}", f"{id}-more" if order else None]), random.randint(1, 9999) / 100
        # Beside another order, a refund that names none that counts would go to whichever came first.
        delays = [900, 7000, 2 * window_ms, *[2 * window_ms + 1] * (orders == 1)]
        for value in random.choice(
            [[price], [price], [price, f"{price:.2f}"], [price, -price][: 1 + bool(name or orders == 1)]]
        ):
            records.append((2, event(timestamp=time_ms + random.choice(delays), conversion_id=name, value=value)))
    if random.random() < 0.04:
        records.append((random.random() < 0.5, random.choice(GARBAGE)))
    random.shuffle(records)
    return records


def counts_in(status):
    return {
        (name, ad): [row["impressions"], row["clicks"]]
        for name, campaign in status["campaigns"].items()
        for ad, row in campaign["ads"].items()
    }


def segments_in(status):
    return {
        (name, feature, value, ad): [row["impressions"], row["clicks"]]
        for name, campaign in status["campaigns"].items()
        for feature, finding in campaign.get("context", {}).items()
        if " + " not in feature
        for value, segment in finding["values"].items()
        for ad, row in segment["ads"].items()
    }


def sales_in(status, app):
    viewed = app.after_views(status["campaigns"])
    return {
        (name, ad): [row["conversions"], Decimal(str(row["revenue"])), *viewed[name].get(ad, (0, 0))]
        for name, campaign in status["campaigns"].items()
        for ad, row in campaign["ads"].items()
        if row["conversions"] or row["revenue"]
    }


def absences_in(case):
    """By the ad that was shown, the one that was missing, and 0 for impressions, 1 for clicks or 2 for conversions."""
    found, absences = Counter(), case.history.with_columns(range(len(case.ads))).timeline(slice(None)).absences
    for _, shown, missing, counts in zip(*absences.shown, strict=True) if absences else ():
        found.update({(case.ads[shown], case.ads[missing], kind): int(counts[kind]) for kind in range(3)})
    return +found
