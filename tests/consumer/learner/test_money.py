"""Refunds and currencies."""

import itertools

import pytest

from adbandit._errors import AdbanditError
from consumer.admin.reshard import reshard
from tests.support.rigs import MemoryApp, click, conversion, impression, order, refund

DAY_MS = 86_400_000
SPEC = {"ads": ["A", "B"], "window_seconds": 60, "reward": "revenue"}


def shop(counting=None, nameless=False, **spec):
    app = MemoryApp(conversions_topic="conversions", shards=1, conversions={"campaign": []} if nameless else {})
    app.apply({"summer": SPEC | spec}, grace_seconds=10, **counting or {})
    sell(app, "a")
    return app


def sell(app, id, *orders, ad="A"):
    app.feed([impression(id, ad, customer=id)], [click(id)])
    app.feed(conversions=[conversion(id, name, value, currency=currency) for name, value, currency in orders])


def one_by_one(app, *events):
    for event in events:
        app.feed(conversions=[event])


def currency(app):
    return app.status()["campaigns"]["summer"]["currency"]


def test_a_refund_of_an_order_that_never_counted_takes_nothing():
    app = shop(currency="EUR")
    one_by_one(app, conversion("a", "euros", 30), conversion("a", "yen", 9000, currency="JPY"))
    one_by_one(app, conversion("a", "yen", -9000), refund("unknown", -5, campaign="summer"))
    one_by_one(app, conversion("a", "unknown", -5, refund_id="r"))
    assert (app.sales()["A"], app.ledger()["waiting"]) == ((1, 30), 3)
    app.wait(100)
    assert app.ledger() == {"counted": 3, "other_currency": 1, "no_order": 3}


def test_refunds_take_no_more_than_is_left_and_their_ids_tell_them_apart():
    app = shop()
    one_by_one(app, conversion("a", "o", 70), conversion("a", "other", 5))
    one_by_one(app, *(refund("o", -20, id, campaign="summer") for id in (1, 2, "2")))
    assert (app.sales()["A"], app.ledger()["duplicate"]) == ((2, 35), 1)
    one_by_one(app, refund("o", -70, 3), refund("o", -70, 4), conversion("a", "o", -70))
    assert app.sales()["A"] == (2, 5)


@pytest.mark.parametrize(("days", "left", "late"), [(12, 0, 0), (90, 0, 0), (91, 70, 1)])
def test_a_refund_needs_only_the_orders_id_for_90_days(days, left, late):
    app = shop(conversion_window_seconds=100)
    at = app.clock.ms
    one_by_one(app, conversion("a", "o", 70, timestamp=at))
    app.wait(300)
    app.workers.pop().stop()
    reshard(app.cluster, app.settings, 2, app.clock)
    app.settings = app.settings.model_copy(update={"shards": 2})
    one_by_one(app, refund("o", -70, campaign="summer", timestamp=at + days * DAY_MS))
    assert (app.sales()["A"], app.ledger().get("late", 0)) == ((1, left), late)


@pytest.mark.parametrize("nameless", [False, True])
@pytest.mark.parametrize("arrivals", list(itertools.permutations(range(4))))
def test_two_orders_of_one_impression_and_their_refunds_may_come_in_any_order(arrivals, nameless):
    app = shop(nameless=nameless)
    events = [("one", 100), ("two", 90), ("one", -100), ("two", -80)]
    one_by_one(app, *(conversion("a", *events[place]) for place in arrivals))
    assert (app.sales()["A"], sum(app.ledger().values()), "waiting" in app.ledger()) == ((2, 10), 6, False)


@pytest.mark.parametrize("ids", [(None, None), ("credit 1", "credit 2")])
def test_a_refund_with_only_its_impression_goes_to_the_order_that_it_fits(ids):
    app = shop()
    one_by_one(app, conversion("a", "big", 100), conversion("a", "small", 30))
    one_by_one(app, *(conversion("a", id, value) for id, value in zip(ids, (-30, -100), strict=True)))
    assert app.sales()["A"] == (2, 0)


def test_a_refund_is_in_its_orders_currency_and_at_its_rate():
    app = shop(currency="EUR", exchange_rates={"GBP": 1.17})
    one_by_one(app, order("a", "o", "59.90", currency="gbp"), order("a", "p", 0.1), order("a", "q", 9, currency="CHF"))
    assert app.sales()["A"] == (2, 70.183)
    assert "exchange_rates" in " ".join(app.status()["campaigns"]["summer"]["attention"])
    app.apply({"summer": SPEC | {"currency": "EUR", "exchange_rates": {"GBP": "1.333333333"}}})
    one_by_one(app, refund("o", -20), refund("o", -5, currency="EUR", campaign="summer"))
    assert (app.sales()["A"], app.ledger()["other_currency"]) == ((2, 46.783), 1)
    one_by_one(app, order("a", "r", 1, currency="GBP"), refund("o", -39.9), *(refund("r", -0.25, n) for n in range(4)))
    assert app.sales()["A"] == (3, 0.1)


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({"exchange_rates": {"GBP": 1.17}}, "needs `currency`"),
        ({"currency": "EUR", "exchange_rates": {"EUR": 1.17}}, "its own currency"),
        ({"currency": "EUR", "exchange_rates": {"GBP": 0}}, "greater than 0"),
        ({"currency": "EUR", "exchange_rates": {"GBP": "1,17"}}, "valid decimal"),
        ({"currency": "EUR", "exchange_rates": {"pounds": 1}}, "pattern"),
    ],
)
def test_rates_that_make_no_sense_are_refused(spec, reason):
    with pytest.raises(ValueError, match=reason):
        shop(**spec)


def test_an_undo_never_adds_two_currencies():
    app = shop()
    sell(app, "b", ("euros", 100, "EUR"))
    app.command("reset", "summer")
    sell(app, "c", ("yen", 15_000, "JPY"), ad="B")
    one_by_one(app, conversion("b", "more euros", 7, currency="EUR"), conversion("b", "no", 900, currency="JPY"))
    assert (currency(app), app.sales()) == ("JPY", {"A": (0, 0), "B": (1, 15_000)})
    assert "JPY since then, of 15,000.00, no longer count" in app.command("undo", "summer").lines[-1]
    one_by_one(app, refund("yen", -15_000), refund("euros", -1))
    assert (currency(app), app.sales()) == ("EUR", {"A": (2, 106), "B": (0, 0)})


def test_nor_when_the_currencies_are_only_declared():
    app = shop(currency="EUR")
    sell(app, "b", ("euros", 100, None))
    app.command("reset", "summer")
    app.apply({"summer": SPEC | {"currency": "JPY"}})
    sell(app, "c", ("yen", 15_000, None))
    for revenue in (0, 100):
        app.command("undo", "summer")
        assert (currency(app), app.sales()["A"][1]) == ("EUR", revenue)


def test_an_undo_that_could_not_take_the_other_currency_out_is_refused():
    app = shop({"max_clicked_ids": 3})
    sell(app, "b", ("euros", 100, "EUR"))
    app.command("reset", "summer")
    sell(app, "c", *((n, 500, "JPY") for n in range(5)))
    with pytest.raises(AdbanditError, match="nothing was undone"):
        app.command("undo", "summer")


def test_a_declared_currency_replaces_that_of_a_free_order():
    app = shop()
    sell(app, "b", ("free", 0, "USD"))
    app.apply({"summer": SPEC | {"currency": "EUR"}})
    sell(app, "c", ("euros", 30, "EUR"), ("dollars", 5, "USD"))
    assert (currency(app), app.sales()["A"]) == ("EUR", (2, 30))


@pytest.mark.parametrize("arrivals", [*itertools.permutations(range(4)), None])
def test_a_refund_without_an_id_finds_its_order_however_they_arrive(arrivals):
    app = shop()
    sent = [("small", 10), ("big", 50), (None, -30), ("later", 35)]
    events = [conversion("a", *event, timestamp=app.clock.ms + 1000 * second) for second, event in enumerate(sent)]
    one_by_one(app, *(events[place] for place in arrivals)) if arrivals else app.feed(conversions=events)
    one_by_one(app, refund("later", -35))
    assert app.sales()["A"] == (3, 30)


@pytest.mark.parametrize("rates", [{"GBP": 3}, {}])
def test_an_order_that_moves_keeps_its_rate(rates):
    app = shop(currency="EUR", exchange_rates={"GBP": 2})
    at = app.clock.ms
    one_by_one(app, order("a", "o", 100, currency="GBP", timestamp=at + 9000), refund("o", -40))
    app.apply({"summer": SPEC | {"currency": "EUR", "exchange_rates": rates}})
    app.feed([impression("b", "B", customer="a", timestamp=at)], [click("b", timestamp=at + 1000)])
    assert app.sales() == {"A": (0, 0), "B": (1, 120)}


def test_an_order_that_a_reset_erased_does_not_come_back_with_a_late_click():
    app = shop(currency="EUR")
    at = app.clock.ms
    one_by_one(app, order("a", "o", 100, timestamp=at + 9000))
    app.command("reset", "summer")
    app.feed([impression("b", "B", customer="a", timestamp=at)], [click("b", timestamp=at + 1000)])
    assert app.sales() == {"A": (0, 0), "B": (0, 0)}
    app.command("undo", "summer")
    assert app.sales() == {"A": (0, 0), "B": (1, 100)}


def test_an_order_may_be_worth_more_after_conversion_than_one_may_name():
    app = shop(currency="IDR", exchange_rates={"EUR": 17_500})
    one_by_one(app, order("a", "o", 60_000, currency="EUR"))
    assert app.sales()["A"] == (1, 1_050_000_000)


@pytest.mark.parametrize("campaign", [{"campaign": "summer"}, {}], ids=["named", "shared"])
def test_after_the_undo_of_an_overwrite_the_refunds_of_every_order_count(campaign):
    app = shop()
    sell(app, "b", ("exported", 100, "EUR"))
    backup = app.export()
    sell(app, "c", ("overwritten", 200, "EUR"))
    app.import_(backup, overwrite=True)
    sell(app, "d", ("since", 400, "EUR"))
    names = ("exported", "overwritten", "since")
    one_by_one(app, *(refund(name, -10, "before the undo", **campaign) for name in names))
    app.command("undo", "summer")
    one_by_one(app, *(refund(name, -1, "after the undo", **campaign) for name in names))
    assert (app.sales()["A"], app.ledger().get("late", 0)) == ((3, 700 - 33), 0)


def test_after_the_undo_of_an_import_that_brought_the_campaign_a_refund_is_late():
    """Its order stays only in the totals, which no longer say where it counted."""
    old = MemoryApp(conversions_topic="conversions", shards=1)
    old.apply({"summer": SPEC})
    old.feed([impression("exported")])
    app = MemoryApp(old.cluster, app_id="new", shards=1, conversions_topic="conversions")
    app.import_(old.export(with_ids=False))
    sell(app, "b", ("since", 400, "EUR"))
    app.command("undo", "summer")
    app.apply({"summer": SPEC})
    one_by_one(app, refund("since", -10, campaign="summer"))
    assert (app.sales()["A"], app.ledger()["late"]) == ((1, 400), 1)
