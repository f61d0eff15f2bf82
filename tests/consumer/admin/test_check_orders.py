"""What `check` says of orders by customer, refunds and currencies."""

import json
import random

import pytest

from consumer.admin.check.run import check
from tests.support.rigs import T0, MemoryApp, click, conversion, impression, order, refund

HOUR_MS = 3_600_000


def shop(campaigns=None, **settings):
    app = MemoryApp(conversions_topic="conversions", **settings)
    app.apply(campaigns or {"summer": {"ads": ["A", "B"]}})
    app.step()
    return app


def checked(app, sample=10_000):
    findings = check(app.cluster, app.settings, sample, None)
    return findings, "\n".join(" ".join(line) for line in findings.lines)


def event(**fields):
    return json.dumps(fields).encode()


def test_it_finds_the_fields_whose_values_overlap_though_every_order_is_invalid():
    app = shop()
    shown = [impression(n, user={"ref": f"person-{n}"}, device_id=f"d{n}", sku=f"sku-{n % 40:05}") for n in range(90)]
    orders = [event(buyer=f"person-{n}", account_id=f"a{n}", sku=f"sku-{n:05}", value=5) for n in range(60, 99)]
    orders += [event(buyer=f"stranger-{n}", sku=f"sku-{n:05}", value=5) for n in range(40)]
    app.send(shown, [click(1)], conversions=orders)
    findings, said = checked(app)
    assert not findings.passed
    assert "30 of 79 conversions have a value" in said
    assert 'set customer = "user.ref" under [impressions], and set customer = "buyer" under [conversions]' in said

    mapping = {"impressions": {"customer": "user.ref"}, "conversions": {"customer": "buyer"}}
    app.settings = type(app.settings)(conversions_topic="conversions", **mapping)
    findings, said = checked(app)
    assert findings.passed
    assert "set customer" not in said
    assert "set visitor" not in said


def test_it_suggests_a_fall_back_on_a_shared_topic():
    topics = {f"{role}_topic": "events" for role in ("impressions", "clicks", "conversions")}
    app = MemoryApp(**topics, **{role: {"filter": {"is": role}} for role in ("impressions", "clicks", "conversions")})
    app.step()
    people = [{"userId": f"u{n}" if n % 3 else None, "anonymousId": f"a{n}"} for n in range(90)]
    shown = [impression(n, **person, **{"is": "impressions"}) for n, person in enumerate(people)]
    on_other_devices = [
        person | {"anonymousId": "z" + person["userId"]} if person["userId"] else person for person in people
    ]
    app.send(shown, conversions=[event(**person, **{"is": "conversions"}) for person in on_other_devices])
    said = checked(app)[1]
    assert "90 of 90 conversions" in said
    assert 'customer = { first_of = ["userId", "anonymousId"] } under [imp' in said


def test_without_shared_values_it_goes_by_names_and_says_so():
    app = shop()
    app.send([impression(n, user_id=f"u{n}") for n in range(50)], conversions=[event(cust_no=n) for n in range(50)])
    assert "By their names, user_id in impressions and cust_no in conversions" in checked(app)[1]


def test_a_shared_product_is_not_taken_for_a_customer_where_orders_join_already():
    app = shop()
    shown = [impression(n, sku=f"sku-{n:05}") for n in range(50)]
    app.send(shown, [click(1)], conversions=[conversion(n, n, 5, sku=f"sku-{n:05}") for n in range(50)])
    assert "customer" not in checked(app)[1]


def test_orders_by_customer_fail_if_no_impression_has_one():
    app = shop()
    app.send([impression(1)], [click(1)], conversions=[order("c", "o", 5)])
    assert "FAIL No impression has a customer" in checked(app)[1]


@pytest.mark.parametrize("clicks_mapping", [{}, {"campaign": []}])
def test_it_foretells_what_the_workers_count(clicks_mapping):
    spec = {"ads": ["A", "B"], "conversion_window_seconds": 7200, "context": ["device"]}
    luck, shown, clicks, orders = random.Random(1), [], [], []
    for n in range(300):
        at = T0 - luck.randrange(30 * HOUR_MS)
        known = {"customer": luck.randrange(100), "context": {"device": "tv"}, "eligible": ["A"]}
        shown.append(impression(n, timestamp=at, **known))
        if luck.random() < 0.5:
            clicks.append(click(n, timestamp=at + 1000))
        orders.append(order(luck.randrange(120), n, 5, timestamp=T0 - luck.randrange(30 * HOUR_MS)))
    facts, counted = {}, {}
    for window in (0, 86_400):
        app = shop({"summer": spec | {"view_window_seconds": window}}, clicks=clicks_mapping)
        app.feed(shown, clicks, conversions=orders + orders[:9])
        findings, said = checked(app)
        assert findings.passed
        assert "recent orders by customer would be attributed" in said
        facts[window], counted[window] = findings.facts["orders"], app.sales()["A"][0]
    more = counted[86_400] - counted[0]
    assert counted[0]
    assert more
    assert facts[0] == {"judged": 300, "after_click": counted[0], "after_view": 0, "more_with_view_window": more}
    assert facts[86_400] == facts[0] | {"after_view": more, "more_with_view_window": None}


def test_an_order_in_two_campaigns_is_one_order():
    app = shop({name: {"ads": ["A"], "view_window_seconds": 60} for name in ("summer", "winter")})
    shown = [impression(1, campaign=name, customer="c") for name in ("summer", "winter")]
    app.send(shown, [click(1)], conversions=[order("c", value=5)])
    assert "1 of 1 recent order by customer would be attributed: 1 after a click, and 0 after" in checked(app)[1]


def test_refunds_and_currencies():
    app = shop({"summer": {"ads": ["A"], "currency": "EUR", "exchange_rates": {"GBP": 1.17}}})
    app.send([impression(1, customer="c")], [click(1)], conversions=[refund("old", -1)])
    findings, said = checked(app)
    assert findings.passed
    assert "holds the order of 0 of 1 refund. Unless" in said
    orders = [order("c", name, 5, currency=name) for name in ("EUR", "GBP", "JPY")] + [conversion(1, "id", 5)]
    app.send(conversions=[*orders, refund("GBP", -1), conversion(1, None, -1)])
    findings, said = checked(app)
    assert findings.passed
    assert findings.facts["topics"]["conversions"]["conversions"] == 7
    assert "holds the order of 2 of 3 refunds" in said
    assert "1 of 1 conversions with an impression id follow" in said
    assert "1 order in JPY. Such orders would not count in 'summer'" in said
    assert "GBP" not in said


def test_its_messages_name_every_choice_of_a_path():
    mapping = {"visitor": {"first_of": ["a", "b"]}, "context": {"first_of": ["x", "y"]}}
    app = shop({"summer": {"ads": ["A"], "context": ["device"]}}, impressions=mapping)
    app.send([impression(1, a="", b=1.5)])
    said = checked(app)[1]
    assert "a or b is not text or an integer" in said
    assert "read from x.device or y.device" in said


def test_one_customer_for_all_guests_and_refunds_in_another_currency_are_pointed_out():
    app = shop({"summer": {"ads": ["A"]}})
    orders = [order("guest" if n % 2 else n, n, 5, currency="GBP") for n in range(60)]
    app.send([impression(1, customer="guest")], [click(1)], conversions=[*orders, refund(1, -1, currency="EUR")])
    said = checked(app)[1]
    assert "30 of 60 orders by customer have the same one" in said
    assert "1 refund would not count, for naming another currency" in said
