"""Orders after a click and after a view, wherever results are shown."""

import csv
import io
import re
from datetime import date

import pytest

from consumer.admin.status.read import read_status
from consumer.cli.breakdown import breakdown_as_json
from consumer.cli.status_text import print_status
from consumer.pages import sheets
from consumer.pages.span import Span
from consumer.results.sections.breakdown import By
from consumer.worker.metrics import WorkerCollector
from policies.counts.parts import days
from tests.support.pages import Pages
from tests.support.rigs import MemoryApp, click, impression, order, refund

CAMPAIGNS = {"summer": {"ads": ["A", "B"], "view_window_seconds": 3600, "currency": "EUR"}, "plain": {"ads": ["A"]}}


def sell_for_a_day(app, day):
    """A sells for 10 after a click and for 20 after a view. B is never clicked, and sells for 30, less a refund."""
    shown = [impression(f"{day}{who}", ad, customer=f"{day}{who}") for who, ad in zip("xyz", "AAB", strict=True)]
    shown.append(impression(day, campaign="plain", customer=f"{day}x"))
    orders = [order(f"{day}{who}", f"{day}{who}", value) for who, value in zip("xyz", (10, 20, 30), strict=True)]
    app.feed(shown, [click(f"{day}x"), click(day, "plain")], conversions=[*orders, refund(f"{day}z", -0.5)])


def two_days(apart=1):
    """The first is 28 May 2026."""
    app = MemoryApp(conversions_topic="conversions")
    app.apply(CAMPAIGNS)
    app.step()
    sell_for_a_day(app, 1)
    app.clock.sleep(apart * 86_400)
    sell_for_a_day(app, 2)
    return app


@pytest.fixture(scope="module")
def sold():
    return two_days()


def rows_of(sheet):
    return list(csv.DictReader(io.StringIO(sheet if isinstance(sheet, str) else sheet.decode())))


def after_view(rows):
    return [sum(float(row[f"{name}_after_view"]) for row in rows) for name in ("conversions", "revenue")]


def orders_on(page):
    section = page.partition('id="orders"')[2].partition("</section>")[0]
    return " ".join(re.sub("<[^>]*>", " ", section).split())


def test_status(sold, capsys):
    campaigns = sold.status()["campaigns"]
    assert [row["after_view"] for row in campaigns["summer"]["ads"].values()] == [
        {"conversions": 2, "revenue": 40},
        {"conversions": 2, "revenue": 59},
    ]
    assert "after_view" not in str(campaigns["plain"])
    assert "after_view" not in campaigns["summer"]
    print_status(read_status(sold.cluster, sold.settings, sold.clock, exact=True))
    text = " ".join(capsys.readouterr().out.split())
    assert text.count("after a view") == 1
    assert "A 2 20.00 2 40.00 B 0 0.00 2 59.00" in text
    assert breakdown_as_json(sold.case(), By.HOUR)["by_hour"][1]["after_view"] == {"conversions": 1, "revenue": 29.5}


@pytest.mark.parametrize("query", [{}, {"by": "hour"}, {"table": "ads"}])
def test_each_csv_adds_up(sold, query):
    pages = Pages(sold).settle()
    assert after_view(rows_of(pages.get("/campaigns/summer", format="csv", **query))) == [4, 99]
    assert after_view(rows_of(pages.get("/campaigns/summer", format="csv", from_="2026-05-29", **query))) == [2, 49.5]
    assert "after_view" not in pages.get("/campaigns/plain", format="csv", **query)


def test_the_csv_of_all_campaigns_has_the_columns_in_every_row(sold):
    assert after_view(rows_of(sheets.all_over_time(map(sold.case, ["plain", "summer"]), Span(), By.DAY))) == [4, 99]
    assert b"after_view" not in sheets.all_over_time([sold.case("plain")], Span(), By.DAY)


def test_the_page(sold):
    pages = Pages(sold).settle()
    page = pages.get("/campaigns/summer")
    assert "A 2 20.00 EUR 2 40.00 EUR 1.000" in orders_on(page)
    assert "B 0 0.00 EUR 2 59.00 EUR -" in orders_on(page)
    assert "4 of them after a view" in page
    assert "of clicks" not in page
    for by in ("day", "hour"):
        page = pages.get("/campaigns/summer", to="2026-05-28", by=by)
        assert "All ads 1 10.00 EUR 2 49.50 EUR" in orders_on(page)
        assert "49.50 after a view" in page
    assert "after a view" not in pages.get("/campaigns/plain")


def test_metrics(sold):
    samples = [each for family in WorkerCollector(sold.workers[0], sold.clock).collect() for each in family.samples]
    assert {(each.name, *each.labels.values()): each.value for each in samples if "view" in each.name} == {
        ("adbandit_campaign_view_window_seconds", "summer"): 3600,
        ("adbandit_conversions_after_view", "summer", "A"): 2,
        ("adbandit_conversions_after_view", "summer", "B"): 2,
        ("adbandit_revenue_after_view", "summer", "A"): 40,
        ("adbandit_revenue_after_view", "summer", "B"): 59,
    }


def test_they_stay_apart_without_the_window_and_for_a_removed_ad():
    app = two_days()
    app.apply({"summer": {"ads": ["A"], "currency": "EUR"}})
    app.step()
    assert after_view(rows_of(sheets.by_ad(app.case(), Span()))) == [4, 99]


def test_days_that_have_lost_their_hours_do_not_pass_them_off_as_after_a_click(monkeypatch):
    monkeypatch.setattr(days, "MOST_HOUR_ROWS", 2)
    monkeypatch.setattr(days, "LEAST_DAYS_BY_HOUR", 1)
    app = two_days(apart=3)
    app.feed([impression(n) for n in range(50)])
    rows = rows_of(sheets.over_time(app.case(), Span(), By.DAY))
    assert [row["conversions_after_view"] for row in rows] == ["", "", "1", "1"]
    assert after_view(rows_of(sheets.by_ad(app.case(), Span(date(2026, 5, 29))))) == [2, 49.5]
    assert "cannot be told apart" in Pages(app).settle().get("/campaigns/summer", to="2026-05-28")
