"""One file for each kind of fault, as it came and as people would save it again."""

import csv
import random
import re

import pytest

from adbandit._errors import AdbanditError
from tests.support.data import CASES
from tests.support.reading import counts, only_test, read, winner, winners

USUAL = {"Kite": (5000, 250), "Boat": (5000, 100)}
ANSWERS = {
    "account-total.csv": (USUAL, "Kite"),
    "blank-clicks.csv": ({"Kite": (5012, 250), "Boat": (5900, 120)}, "Kite"),
    "click-as-time.csv": ({"A": (3, 2), "B": (3, 1)}, None),
    "click-after-send.csv": ({"A": (200, 20), "B": (200, 100)}, "B"),
    "clicks-over-impressions.csv": ({"Kite": (5001, 252), "Boat": (5900, 120)}, "Kite"),
    "event-rows.csv": ({"A": (2, 1), "B": (2, 0)}, None),
    "german.csv": ({"Drachen": (5120, 250), "Boot": (5040, 100)}, "Drachen"),
    "group-converted.csv": ({"control": (4, 1), "treatment": (4, 2)}, None),
    "hash-headers.csv": (USUAL, "Kite"),
    "headline-as-segment.csv": (
        {
            "Fresh Bread / Free Delivery": (9000, 450),
            "Fresh Bread / Order Today": (9000, 900),
            "Old Bakery Ad": (9000, 400),
            "Older Bakery Ad": (8000, 350),
            "Rye Loaves / Order Today": (7000, 280),
            "Warm Rolls / Free Delivery": (9000, 440),
            "Warm Rolls / Order Today": (9000, 300),
        },
        "Fresh Bread / Order Today",
    ),
    "high-rates.csv": ({"Kite": (1000, 900), "Boat": (1000, 790)}, "Kite"),
    "id-and-name.csv": (USUAL, "Kite"),
    "log-no-time.csv": ({"Kite": (480, 120), "Boat": (480, 40)}, "Kite"),
    "log-unsorted.csv": ({"Kite": (500, 125), "Boat": (500, 50)}, None),
    "low-rates.csv": ({"Kite": (800_000, 195), "Boat": (500_000, 117)}, None),
    "named-total.csv": (
        {
            "Cardio": (57_191, 1038),
            "Total - Body Workout": (56_814, 1665),
            "Total Comfort": (52_400, 1086),
            "Yoga": (52_025, 1245),
        },
        "Total - Body Workout",
    ),
    "numeric-log.csv": ({"0": (200, 20), "1": (200, 20)}, None),
    "pooled-rates-mislead.csv": ({"Video": (100_000, 3680), "Static": (100_000, 1560)}, "Static"),
    "repeat-visitor.csv": ({"A": (245, 55), "B": (200, 10)}, None),
    "repeated-click.csv": ({"A": (300, 30), "B": (300, 30)}, None),
    "sheet-per-ad.xlsx": ({"New bid": (17_900, 820), "Old bid": (18_100, 410)}, "New bid"),
    "summary-row-first.csv": (
        {"Summer Sale \u2013 20% off": (50_000, 1550), "Free shipping": (50_000, 1200), "Premium range": (50_000, 899)},
        "Summer Sale \u2013 20% off",
    ),
    "total-clicks.csv": ({"Spring note A": (4000, 200), "Spring note B": (4000, 198)}, None),
    "totals-with-dashes.csv": (USUAL, "Kite"),
    "totals.csv.gz": (USUAL, "Kite"),
    "totals.xlsx": (USUAL, "Kite"),
    "two-campaigns.csv": ({"Kite": (10_000, 550), "Boat": (10_000, 150)}, None),
    "unknown-date-header.csv": ({"Kite": (15_000, 600), "Boat": (15_000, 350)}, None),
    "unshown-ad.csv": ({"Kite": (50_000, 5000), "Boat": (50_000, 1000), "Tram": (0, 0)}, "Kite"),
    "utf16.csv": (USUAL, "Kite"),
}
ODD = ("account-total.csv", "named-total.csv", "german.csv", "hash-headers.csv", "totals-with-dashes.csv", "utf16.csv")


@pytest.mark.parametrize("name", ANSWERS)
def test_a_case(name):
    dataset = read(CASES / name)
    assert (counts(dataset), winner(dataset)) == ANSWERS[name]


@pytest.mark.parametrize("name", [name for name in ANSWERS if name.endswith(".csv") and name not in ODD])
@pytest.mark.parametrize(
    ("mark", "encoding", "date"), [(";", "cp1252", r"\3.\2.\1"), ("\t", "utf-16", r"\2/\3/\1")], ids=["de", "us"]
)
def test_a_case_saved_another_way(tmp_path, name, mark, encoding, date):
    text = re.sub(r"(\d{4})-(\d\d)-(\d\d)", date, (CASES / name).read_text("utf-8"))
    header, *rows = csv.reader(text.splitlines())
    random.Random(0).shuffle(rows)
    with (tmp_path / name).open("w", encoding=encoding, newline="") as file:
        top = [["Spring report"], ["Exported", "2026"], [], [cell.upper() for cell in header]]
        csv.writer(file, delimiter=mark).writerows([*top, *rows[:1], [""] * len(header), *rows[1:], [], ["© Acme"]])
    dataset = read(tmp_path / name)
    assert (counts(dataset), winner(dataset)) == ANSWERS[name]


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        (
            "interactions.csv",
            {},
            "'Interactions' or 'Conversions' could stand for them. Choose one with --click-column",
        ),
        ("error-cell.xlsx", {}, "line 4: 'Clicks' has '#REF!'"),
        ("currency-header.csv", {"value": "Sales"}, "by 'Budget currency', the values are in JPY, USD"),
        ("other-language.csv", {}, "the headers do not say.*--ad-column and --click-column.*--impressions-column"),
        ("sheet-per-ad.xlsx", {"sheet": "Old bid"}, "a file or a sheet for each ad"),
    ],
)
def test_a_case_that_gets_a_question(name, flags, message):
    with pytest.raises(AdbanditError, match=message):
        read(CASES / name, **flags)


def test_the_flags_that_a_question_names_settle_it():
    assert winner(read(CASES / "interactions.csv", clicks="Interactions")) == "Otter"
    flags = {"ad": "Nome dell'inserzione", "impressions": "Visualizzazioni totali", "clicks": "Clic sul collegamento"}
    assert winner(read(CASES / "other-language.csv", **flags)) == "Faro"
    assert winner(read(CASES / "currency-header.csv", value="Sales", currency="none")) == "Desk"


def test_a_visitors_outcome_is_not_divided_by_their_views():
    dataset = read(CASES / "outcome-as-impressions.csv", clicks="returned")
    assert counts(dataset) == {"new": (300, 60), "old": (300, 60)}
    assert "--impressions-column 'sum_views'" in dataset.caveats[0]


@pytest.mark.parametrize("name", ["repeated-order.csv", "order-before-view.csv"])
def test_orders_that_the_worker_would_not_count(name):
    dataset = read(CASES / name, value="revenue")
    revenue = only_test(dataset).revenue
    assert (revenue.orders.tolist(), revenue.micros, winner(dataset)) == ([40, 40], [1600 * 10**6] * 2, None)
    assert dataset.caveats[0].endswith("and 110 more.")


@pytest.mark.parametrize(
    ("name", "leader", "left_out"),
    [
        ("no-overlap.csv", "Maple", "Cedar"),
        ("retired-ad.csv", "20% off everything", "Winter sale"),
        ("barely-shown.csv", "20% off everything", "Draft copy"),
    ],
)
def test_an_ad_that_cannot_be_compared_is_named_and_keeps_its_rate(name, leader, left_out):
    test = only_test(read(CASES / name))
    assert (test.finding.leader, test.finding.not_judged) == (leader, [left_out])
    at = test.ads.index(left_out)
    assert (test.adjusted() or test.pooled()).rate[at] == test.pooled().rate[at]


def test_ads_that_ran_one_after_another_get_no_adjusted_rate():
    assert only_test(read(CASES / "one-after-another.csv")).adjusted() is None


@pytest.mark.parametrize("name", ["lift-outside.csv", "leader-behind.csv"])
def test_a_lift_agrees_with_its_interval_and_its_rates(name):
    finding = only_test(read(CASES / name)).finding
    (first, second), (low, high) = finding.compared_rates, finding.lift_interval
    assert (finding.winner, finding.lift) == (None, pytest.approx(first / second - 1, abs=0.005))
    assert low <= finding.lift <= (high or finding.lift)
    assert finding.lift > 0


@pytest.mark.filterwarnings("error")
def test_steady_revenue_raises_no_warning():
    assert only_test(read(CASES / "runtime-warning.csv", value="Revenue")).finding.leader == "X"


def test_each_test_gets_a_verdict():
    assert winners(read(CASES / "two-tests.csv")) == {"t1": "Kites are back", "t2": None}


def test_ads_are_compared_within_days_and_devices(tmp_path):
    """B's lead is 2.7 standard errors, which is short of what repeated looks demand. Twice the days settle it."""
    file = CASES / "day-and-device.csv"
    assert (only_test(read(file)).finding.leader, winner(read(file, segment="none"))) == ("B", "A")
    (longer := tmp_path / "longer.csv").write_text(file.read_text() + file.read_text().replace("2026-12", "2027-01"))
    assert winner(read(longer)) == "B"


def test_what_is_unusual_is_mentioned():
    assert "dates a click by its own day" in read(CASES / "clicks-over-impressions.csv").notes[0]
    assert only_test(read(CASES / "unshown-ad.csv")).finding.left_out == ["Tram"]
    assert read(CASES / "account-total.csv").notes == [
        "Skipped the title on lines 1, 2.",
        "Skipped the totals on lines 6, 7.",
    ]
