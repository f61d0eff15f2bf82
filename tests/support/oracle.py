"""The rules of counting, written again without any of the product's code, and traffic that exercises them."""

import json
from collections import Counter
from decimal import Decimal

GARBAGE = [None, b"", b"{", b"\xff\xfe", b"[]", b'{"campaign": "c0"}', b"[" * 500]


def expected(
    impressions, clicks, campaigns, window_ms, nameless=(), conversions=(), segments=None, sales=None, absences=None
):
    """Returns counts by (campaign, ad), and the ledger. Events that wait for ever are given their last outcome.

    `nameless` lists the kinds of event whose campaign is not read. `segments` is given the counts by (campaign,
    feature, value, ad), and `sales` the conversions and the revenue by (campaign, ad). `absences` is given
    the counts by (campaign, ad, missing ad, kind of event). Conversions have twice the window.
    """
    counts = {(name, ad): [0, 0] for name, ads in campaigns.items() for ad in ads}
    ledger, shown, clicked = Counter(read=len(impressions) + len(clicks) + len(conversions)), {}, set()
    tolerance_ms, orders = 60_000, set()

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
                yield (event["campaign"], str(event["impression_id"])), event

    def count_absences(key, column):
        ad, _, _, eligible = shown[key]
        if eligible and absences is not None:
            absences.update((key[0], ad, other, column) for other in campaigns[key[0]] if other not in eligible)

    def count(key, column):
        ad, _, context, _ = shown[key]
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
            shown[key] = event["ad"], event["timestamp"], event.get("context", {}), event.get("eligible")
            count(key, 0)
    for key, event in events(clicks):
        key = find(key, "clicks")
        if key and key[0] not in campaigns:
            ledger["undeclared"] += 1
        elif key not in shown:
            ledger["orphan"] += 1
        elif not -tolerance_ms <= event["timestamp"] - shown[key][1] <= window_ms:
            ledger["late"] += 1
        elif key in clicked:
            ledger["duplicate"] += 1
        else:
            clicked.add(key)
            count(key, 1)
    for key, event in events(conversions):
        key, value = find(key, "conversions"), Decimal(str(event["value"]))
        if key and key[0] not in campaigns:
            ledger["undeclared"] += 1
        elif key not in clicked:
            ledger["unclicked"] += 1
        elif not -tolerance_ms <= event["timestamp"] - shown[key][1] <= 2 * window_ms:
            ledger["late"] += 1
        elif (order := (key[0], event["conversion_id"] or key, min(value, 0))) in orders:
            ledger["duplicate"] += 1
        else:
            orders.add(order)
            if value >= 0:
                count_absences(key, 2)
            own = sales.setdefault((key[0], shown[key][0]), [0, 0])
            own[:] = own[0] + (value >= 0), own[1] + value
            ledger["counted"] += 1
    return counts, ledger


def visit(random, id, campaigns, time_ms, window_ms, buying=False):
    """One visitor's records in any order, each with 0 for an impression, 1 for a click or 2 for a conversion."""
    campaign = random.choice(list(campaigns)) if random.random() < 0.97 else "unknown"
    ad = random.choice(campaigns.get(campaign, ["x"])) if random.random() < 0.97 else "unknown"

    def event(**fields):
        return json.dumps({"impression_id": random.choice([id, str(id)]), "campaign": campaign, **fields}).encode()

    copies = random.choices([0, 1, 2], [5, 85, 10])[0]
    drawn = random.choice([{}, {"visitor": id % 7, "holdout": id % 3 == 0}, {"probability": 1 / (1 + id % 5)}])
    if id % 5:
        drawn["context"] = {"device": ["mobile", "desktop", True][id % 3], "size": random.choice([id % 4, str(id % 4)])}
    if id % 3:
        drawn["eligible"] = [ad, *(each for bit, each in enumerate(campaigns.get(campaign, [])) if id >> bit & 1)]
    records = [(False, event(ad=ad, timestamp=time_ms, **drawn)) for _ in range(copies)]
    for _ in range(random.choices([0, 1, 2, 3], [55, 33, 9, 3])[0]):
        delay = random.choice([0, 900, 900, 7000, -60_000, -60_001, window_ms, window_ms + 1])
        records.append((True, event(timestamp=time_ms + delay)))
    for order in range(random.choices([0, 1, 2], [60, 30, 10])[0] if buying else 0):
        name, price = (
            random.choice([f"{id}-{order}", None if not order else f"{id}-more"]),
            random.randint(1, 9999) / 100,
        )
        for value in random.choice([[price], [price], [price, f"{price:.2f}"], [price, -price]]):
            delay = random.choice([900, 7000, 2 * window_ms, 2 * window_ms + 1])
            records.append((2, event(timestamp=time_ms + delay, conversion_id=name, value=value)))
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


def sales_in(status):
    return {
        (name, ad): [row["conversions"], Decimal(str(row["revenue"]))]
        for name, campaign in status["campaigns"].items()
        for ad, row in campaign["ads"].items()
        if row["conversions"] or row["revenue"]
    }


def absences_in(case):
    """By the ad that was shown, the one that was missing, and 0 for impressions, 1 for clicks or 2 for conversions."""
    found, absences = Counter(), case.history.timeline(slice(None)).absences
    for _, shown, missing, counts in zip(*absences.shown, strict=True) if absences else ():
        found.update({(case.ads[shown], case.ads[missing], kind): int(counts[kind]) for kind in range(3)})
    return +found
