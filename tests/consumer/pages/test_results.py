"""What the pages and the CSV files say."""

import csv
import io
import re
from datetime import date
from decimal import Decimal

import pytest

from consumer.journal import format2
from consumer.pages import sheets
from consumer.pages.campaign import CampaignView
from consumer.pages.span import Span, presets
from consumer.results.sections.breakdown import By
from consumer.web.ui import follower
from policies.counts.parts.days import Days
from policies.counts.zone import DAY_MS
from tests.support.pages import Pages
from tests.support.rigs import T0, MemoryApp, click, conversion, impression, refunds_as_in_format_2

SHOP = "/campaigns/shop"


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def stats(html):
    found = re.findall("<dt>(.*?)</dt><dd><b>(.*?)</b>", html)
    return {name.strip(): Decimal(value.replace(",", "")) for name, value in found if "gained" not in name}


def listed(html):
    return re.findall(r'<a href="/campaigns/[^"]*"><bdi>(.*?)</bdi>', html)


@pytest.mark.parametrize("table", [{}, {"by": "hour"}, {"table": "ads"}])
@pytest.mark.parametrize(
    ("span", "impressions"),
    [({}, 3000), ({"from": "2026-05-29", "to": "2026-05-30"}, 1200), ({"to": "2026-05-28"}, 600)],
)
def test_the_rows_add_up_to_the_totals_shown_with_a_removed_ad(shop, table, span, impressions):
    sheet, shown = rows(shop.get(SHOP, format="csv", **table, **span)), stats(shop.get(SHOP, **span))
    assert shown == {name: sum(Decimal(row[name.split()[0].lower()]) for row in sheet) for name in shown}
    assert (len(shown), shown["Impressions"]) == (4, impressions)
    assert {row["ad"] for row in sheet} == {"Sale", "'=Plain", "Old"}


def test_the_page_agrees_with_status_and_has_every_part(shop):
    html, status = shop.get(SHOP), shop.app.status()["campaigns"]["shop"]
    assert f"Sale is the winner: it earns about {status['lift']:,.0%} more per impression than =Plain." in html
    assert f"{status['ads']['Sale']['revenue']:,.2f}" in html
    assert re.findall(r'class="mark-number"[^>]*>(.*?)<', html.split("<h3>By day")[1])[:2] == ["1", "2"]
    for part in ("removes Old", "Holdout, split evenly", "mobile", f"{status['ledger']['counted']:,}"):
        assert part in html
    assert "not the chosen days" not in html
    assert shop.get(SHOP, from_="2026-05-30").count("all time, not the chosen days") == 3


def test_the_holdout_and_the_rest_make_up_the_whole(shop):
    view = CampaignView(shop.site.follower.subject("shop"), Span())
    chosen, held = view.holdout.values()
    assert [a + b for a, b in zip(chosen, held, strict=True)] == pytest.approx(list(map(float, view.total)))
    assert held.revenue == pytest.approx(chosen.revenue / 9, rel=0.6)


def test_days_that_were_not_kept_are_undated_and_in_no_chart(memory):
    memory.apply()
    memory.feed([impression(n, timestamp=T0 - n * DAY_MS) for n in range(300)])
    subject = Pages(memory).follow().site.follower.subject("summer")
    history = subject.case.history
    history.parts[Days] = Days.take({"days": format2.days_from_periods(history)}, history.periods, None, 2)
    view, sheet = CampaignView(subject, Span()), rows(sheets.over_time(subject.case, Span(), By.DAY).decode())
    assert (sheet[0]["day"], int(sheet[0]["impressions"])) == ("undated", view.undated)
    assert sum(int(row["impressions"]) for row in sheet) == 300
    assert 0 < len(view.days) == 300 - view.undated < 300
    assert "Some traffic has no day" in CampaignView(subject, Span(date(2020, 1, 1))).html(T0)


def test_a_day_without_traffic_breaks_the_line(memory):
    memory.apply()
    memory.feed([impression(n, timestamp=T0 - n * DAY_MS) for n in (0, 1, 5)])
    view = CampaignView(Pages(memory).follow().site.follower.subject("summer"), Span())
    [steps] = re.findall(r'class="line color-0" d="([^"]*)"', next(view.plots(view.panels.shown[-1])).svg())
    assert re.findall("[ML]", steps) == ["M", "M", "L"]


def test_formulas_stay_text_and_refunds_stay_numbers():
    app, ads = MemoryApp(conversions_topic="conversions"), ["=1+1", "+1", "-1", "@a", " =b", 'c;"=d', "広告"]
    app.apply({"summer": {"ads": ads}})
    with refunds_as_in_format_2():
        app.feed([impression(n, ad) for n, ad in enumerate(ads)], [click(0)], conversions=[conversion(0, "a", "-9.5")])
    pages = Pages(app).follow()
    sheet = rows(pages.get("/campaigns/summer", format="csv"))
    assert [row["ad"] for row in sheet] == [f"'{ad}" for ad in ads[:5]] + ads[5:]
    assert float(sheet[0]["revenue"]) == -9.5
    assert 'class="chart"' in pages.get("/campaigns/summer")


def test_many_ads_are_paged_but_all_are_in_the_report_and_the_charts(memory):
    memory.apply({"summer": {"ads": [f"ad{n}" for n in range(120)]}})
    memory.feed([impression(n, f"ad{n}") for n in range(120)])
    pages = Pages(memory).follow()
    shown = [
        len(re.findall(r"<bdi>ad\d+</bdi>\n", pages.get("/campaigns/summer", **query)))
        for query in ({}, {"page": "3"}, {"page": "99"}, {"format": "html"})
    ]
    assert shown == [50, 20, 20, 120]
    assert "115 other ads" in pages.get("/campaigns/summer")


def test_the_list_is_searched_sorted_filtered_and_paged_and_works_out_what_is_viewed_first(memory):
    memory.apply({f"C{n:02}": {"ads": ["A"]} for n in range(60)} | {"bare": {"ads": []}})
    memory.feed([impression(k, campaign=f"C{n:02}") for n in range(60) for k in range(n + 1)])
    pages = Pages(memory).follow()
    assert "Still working out 60 verdicts" in pages.get(q="c")
    assert "Still working out 1 verdict," in pages.get(q="c07")
    pages.site.briefs.step()
    assert list(pages.site.briefs.known) == ["C07"]
    assert listed(pages.get(q="c0", sort="-name")) == [f"C0{n}" for n in range(9, -1, -1)]
    assert listed(pages.get(sort="impressions", page="2")) == [*listed(pages.get(q="c0")), "bare"]
    assert listed(pages.get(show="attention")) == ["bare"]
    assert "Still working out" not in pages.settle().get()
    assert len(rows(pages.get(format="csv", show="open"))) == 60


def test_a_verdict_in_the_list_follows_the_events(memory):
    memory.apply()
    memory.feed([impression(n, "AB"[n % 2]) for n in range(600)])
    pages = Pages(memory).settle()
    assert listed(pages.get(show="winner")) == []
    memory.feed(clicks=[click(n) for n in range(600) if n % 4 == 0 or n % 50 == 1])
    assert listed(pages.settle().get(show="winner")) == ["summer"]


@pytest.mark.parametrize(
    ("path", "query", "status", "words"),
    [
        (SHOP, {"from": "May"}, 400, "must be a day such as"),
        (SHOP, {"from": "2026-06-02", "to": "2026-06-01"}, 400, "before it starts"),
        (SHOP, {"from": "0001-01-01", "to": "9999-12-31"}, 200, "is the winner"),
        (SHOP, {"to": "2001-01-01"}, 200, "No impressions are known for these days"),
        (SHOP, {"format": "pdf"}, 400, "must be csv or html"),
        (SHOP, {"by": "week"}, 400, "must be day or hour"),
        (SHOP, {"by": "hour", "from": "0001-01-01", "to": "9999-12-31"}, 200, "Click rate, each hour"),
        (SHOP, {"by": "hour", "to": "2001-01-01"}, 200, "No impressions are known for these days"),
        ("/", {"page": "0"}, 400, "must be a number from 1"),
        ("/", {"sort": "luck"}, 400, "must be one of"),
        ("/", {"q": "zebra"}, 200, "No campaign matches"),
        ("/campaigns/nope", {}, 404, "no such campaign"),
        ("/nope", {}, 404, "no such page"),
    ],
)
def test_an_odd_request_is_answered_in_words(shop, path, query, status, words):
    assert words in shop.get(path, status, **query)


def test_last_week_is_monday_to_sunday():
    assert presets(date(2026, 6, 14))["Last week"] == (date(2026, 6, 1), date(2026, 6, 7))


def test_an_open_verdict_gives_no_advice_for_a_range_and_no_lead_to_level_ads(memory):
    memory.apply()
    memory.feed([impression(n, "AB"[n % 2]) for n in range(400)], [click(n) for n in range(40)])
    pages = Pages(memory).follow()
    whole, part = pages.get("/campaigns/summer"), pages.get("/campaigns/summer", from_="2026-05-01")
    assert "settle it" in whole
    assert "settle it" not in part
    for html in (whole, part):
        assert "is level with" in html
        assert "leads, but" not in html


def test_a_filter_counts_what_its_link_opens(memory):
    memory.apply({name: {"ads": []} for name in ("summer", "winter")})
    html = Pages(memory).follow().get(q="sum")
    assert 'href="/?q=sum&amp;show=attention">Need attention <b>1</b>' in html


def test_the_lists_csv_names_the_currency(shop):
    assert [row["currency"] for row in rows(shop.get(format="csv"))] == ["EUR"]


def test_revenue_from_a_refund_alone_is_shown():
    app = MemoryApp(conversions_topic="conversions")
    app.apply()
    with refunds_as_in_format_2():
        app.feed([impression(0)], [click(0)], conversions=[conversion(0, "a", "-9.5")])
    assert "\N{MINUS SIGN}9.50" in Pages(app).follow().get("/campaigns/summer")


def test_a_range_leaves_out_of_its_rates_the_time_before_conversions_were_read(memory):
    def serve(part, counts, sold):
        ids = [(f"{part}{ad}{n}", ad, n) for ad, count in counts.items() for n in range(count)]
        orders = [conversion(id, id) for id, _, n in ids if sold and n % 10 == 0]
        clicks = [click(id) for id, _, n in ids if n % 2 == 0]
        memory.feed([impression(id, ad) for id, ad, _ in ids], clicks, conversions=orders)

    memory.apply()
    serve(0, {"A": 1000, "B": 100}, sold=False)
    memory.wait(7200)
    memory.kill()
    memory.settings = memory.settings.model_copy(update={"conversions_topic": "conversions"})
    memory.apply({"summer": {"ads": ["A", "B"], "reward": "conversions"}})
    memory.step()
    serve(1, {"A": 500, "B": 500}, sold=True)
    sheet = rows(Pages(memory).follow().get("/campaigns/summer", format="csv", table="ads", from_="2026-05-01"))
    assert [float(row["reward_rate"]) for row in sheet] == pytest.approx([0.1, 0.1])


def test_no_ad_leads_before_the_first_click(memory):
    memory.apply()
    memory.feed([impression(n, "AB"[n % 2]) for n in range(200)], [])
    pages = Pages(memory).follow()
    assert "too few clicks to compare the ads" in pages.get("/campaigns/summer")
    assert "leads</" not in pages.get("/campaigns/summer") + pages.get("/")


@pytest.mark.parametrize(("context", "heading"), [([], "Traffic now"), (["device"], "Default share")])
def test_with_context_the_weights_are_not_called_the_traffic(memory, context, heading):
    memory.apply({"summer": {"ads": ["A", "B"], "context": context}})
    memory.feed([impression(0)], [])
    assert f">{heading}</th>" in Pages(memory).follow().get("/campaigns/summer")


def test_a_range_with_too_many_former_ads_has_its_counts_and_says_where_its_verdict_is(memory, monkeypatch):
    for number in range(3):
        ads = [f"ad-{number}-{each}" for each in range(25)]
        memory.apply({"summer": {"ads": ads, "context": ["device"]}})
        memory.feed([impression(ad, ad, context={"device": "phone"}) for ad in ads], [click(ad) for ad in ads[:5]])
    pages = Pages(memory).follow()
    monkeypatch.setattr(follower, "MOST_FORMER_ADS", 30)
    assert "Gain over" in pages.get("/campaigns/summer", from_="2001-01-01")
    monkeypatch.setattr(follower, "MOST_FORMER_ADS", 29)
    html = pages.get("/campaigns/summer", from_="2001-01-01")
    assert "compares at most 29 removed ads" in html
    assert "Gain over" not in html
    assert "Segments" in html
    by_ad = rows(pages.get("/campaigns/summer", from_="2001-01-01", format="csv", table="ads"))
    assert [(row["impressions"], row["reward_rate"]) for row in by_ad] == [("1", "")] * 75
    assert "Gain over" in pages.get("/campaigns/summer")
    assert len(memory.case().result(date(2001, 1, 1)).answers.rates) == 75
