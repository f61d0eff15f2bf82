"""Whatever could favour an ad is allowed for. In most of these files the ads are equal, and pooling says otherwise."""

import numpy as np
import pandas as pd
import pytest

from adbandit._errors import AdbanditError
from producer_sim.compare.reading import table
from producer_sim.compare.reading.dataset import read_dataset
from tests.support.data import save
from tests.support.reading import counts, only_test, read, winner, winners

SKEWED = "{0},A,9000,450\n{0},B,1000,50\n{1},A,1000,10\n{1},B,9000,90\n"


def skewed_log(tmp_path, **columns):
    """A has most of the first half, in which everyone clicks more."""
    random, early = np.random.default_rng(0), np.arange(4000) < 2000
    log = pd.DataFrame({"ad": np.where(random.random(4000) < np.where(early, 0.9, 0.1), "A", "B"), **columns})
    log["click"] = (random.random(4000) < np.where(early, 0.3, 0.05)).astype(int)
    return save(tmp_path, log.sample(frac=1, random_state=0).to_csv(index=False))


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("day", "Mon", "Tue"),
        ("Datum", "1. März 2026", "2. März 2026"),
        ("whenever", '"Mar 1, 2026"', '"Mar 2, 2026"'),
        ("wk", 1, 2),
        ("surface", "feed", "story"),
        ("Ad set", "warm", "cold"),
    ],
)
def test_totals_are_compared_within_whatever_tells_the_rows_apart(tmp_path, header, first, second):
    file = save(tmp_path, f"{header},ad,impressions,clicks\n" + SKEWED.format(first, second))
    assert winner(read(file)) is None
    assert winner(read(file, time="none", segment="none", test="none")) == "A"


@pytest.mark.parametrize("long", [False, True])
@pytest.mark.parametrize(
    "form", ["%Y-%m-%dT%H:%M:%S.%fZ", "%d/%m/%Y %H:%M:%S", "%b %d, %Y %I:%M %p", "%d.%m.%Y", "%Y%m%d", "unix"]
)
def test_a_time_is_known_by_its_values(tmp_path, monkeypatch, form, long):
    monkeypatch.setattr(table, "LONG", 100 if long else 10**6)
    times = pd.date_range("2026-03-01", periods=4000, freq="432s", unit="s")
    file = skewed_log(tmp_path, whenever=times.astype(int) if form == "unix" else times.strftime(form))
    assert (winner(read(file)), winner(read(file, time="none", segment="none"))) == (None, "A")
    assert len(only_test(read(file)).periods) >= 20


def test_a_date_and_a_clock_make_one_time(tmp_path):
    times = pd.date_range("2026-03-01 12:00", periods=4000, freq="40s")
    dataset = read(skewed_log(tmp_path, date=times.strftime("%d.%m.%Y"), time=times.strftime("%H:%M:%S")))
    assert (dataset.columns["time"], winner(dataset)) == (["date", "time"], None)


def test_times_that_cannot_be_read_are_refused(tmp_path):
    with pytest.raises(AdbanditError, match="cannot all be read"):
        read(skewed_log(tmp_path, timestamp=[f"tick {n} of 4000" for n in range(4000)]))


def test_a_log_is_compared_within_a_column_that_skews_the_split(tmp_path):
    dataset = read(skewed_log(tmp_path, is_member=np.arange(4000) // 2000, coin=np.arange(4000) % 2))
    assert (dataset.columns["segment"], dataset.columns["not used"], winner(dataset)) == (["is_member"], ["coin"], None)


def test_what_follows_from_the_ad_or_the_click_is_no_segment(tmp_path):
    text = (
        "ad,colour,signed_up,click\n"
        + "A,red,0,0\nB,blue,0,0\n" * 400
        + "A,red,1,1\n" * 90
        + "B,blue,0,1\nA,red,0,1\n" * 30
    )
    dataset = read(save(tmp_path, text))
    assert (dataset.columns["not used"], winner(dataset)) == (["colour", "signed_up"], "A")


@pytest.mark.parametrize("order", ["ad", "click"])
def test_row_order_means_nothing(tmp_path, order):
    log = pd.DataFrame({"ad": np.arange(20_000) % 2})
    log["click"] = np.random.default_rng(0).random(len(log)) < np.where(log["ad"], 0.08, 0.05)
    first, second = (
        only_test(read(save(tmp_path, each.to_csv(index=False)))) for each in (log, log.sort_values(order))
    )
    assert (first.finding, first.finding.winner) == (second.finding, "1")


@pytest.mark.parametrize("header", ["Day,2026-03-01,2026-03-02", "Device,Phone,PC"])
def test_ads_that_never_met_have_no_winner(tmp_path, header):
    name, first, second = header.split(",")
    dataset = read(save(tmp_path, f"{name},ad,impressions,clicks\n{first},A,9000,900\n{second},B,9000,90\n"))
    assert winner(dataset) is None
    assert "-column none" in dataset.notes[0]


def test_the_day_on_which_an_ad_was_made_is_no_time(tmp_path):
    assert winner(read(save(tmp_path, "made,ad,impressions,clicks\n2026-03-01,A,900,90\n2026-03-02,B,900,9\n"))) == "A"


def test_campaigns_get_a_verdict_each_if_their_ads_or_their_winners_differ(tmp_path):
    text = "campaign,ad,impressions,clicks\nx,A,900,90\nx,B,900,9\ny,{},900,9\ny,{},900,80\n"
    assert winners(read(save(tmp_path, text.format("A", "B")))) == {"x": "A", "y": "B"}
    assert winners(read(save(tmp_path, text.format("C", "D")))) == {"x": "A", "y": "D"}
    assert winner(read(save(tmp_path, text.format("B", "A")))) == "A"


def test_an_ad_set_for_each_ad_is_one_test(tmp_path):
    dataset = read(save(tmp_path, "Ad set name,Ad name,Impressions,Clicks\nx,A,900,90\ny,B,900,9\n"))
    assert (winner(dataset), dataset.notes[0][:36]) == ("A", "Each ad has its own 'Ad set name', w")


def test_an_ad_keeps_its_name_across_ad_sets(tmp_path):
    text = "Ad set,Ad ID,Ad,Impressions,Clicks\nx,1,A,900,90\nx,2,B,900,9\ny,3,A,900,90\ny,4,B,900,9\n"
    assert counts(read(save(tmp_path, text))) == {"A": (1800, 180), "B": (1800, 18)}


def test_a_lead_that_changed_hands_is_seen_in_any_row_order(tmp_path):
    lines = [f"{day}/3/2026,A,9000,{900 if day < 14 else 300}\n{day}/3/2026,B,9000,450\n" for day in range(20, 0, -1)]
    finding = only_test(read(save(tmp_path, "day,ad,impressions,clicks\n" + "".join(lines)))).finding
    assert (finding.winner, finding.leader, finding.favoured_now) == (None, "A", "B")


def test_the_way_that_a_name_is_typed_splits_no_segment_and_no_ad_unnoticed(tmp_path):
    text = "device,ad,impressions,clicks\nPhone,A,900,90\nPHONE,B,900,9\nphone.,b,900,9\n"
    dataset = read(save(tmp_path, text))
    assert (winner(dataset), dataset.notes[0][:30]) == ("A", "'b' differs from another name ")


def test_a_step_towards_the_click_is_no_segment(tmp_path):
    text = "ad,in_cart,converted\n" + "A,0,0\nB,0,0\n" * 900 + "A,1,0\nA,1,1\n" * 150 + "B,1,0\nB,1,1\n" * 30
    dataset = read(save(tmp_path, text))
    assert winner(dataset) == "A"
    assert "'in_cart', which looks like their result" in dataset.caveats[0]


def test_the_date_of_a_purchase_is_no_time(tmp_path):
    text = (
        "ad,bought_on,converted\n" + "A,NULL,0\nB,NULL,0\n" * 900 + "A,2026-03-01,1\n" * 150 + "B,2026-03-02,1\n" * 30
    )
    assert winner(read(save(tmp_path, text))) == "A"


def test_a_merged_cell_holds_for_the_rows_beside_it(tmp_path):
    text = "campaign,ad,impressions,clicks\nx,A,9000,450\n,B,1000,50\ny,A,1000,10\n,B,9000,90\n"
    assert winner(read(save(tmp_path, text))) is None


def test_the_second_at_which_a_row_was_made_is_no_time(tmp_path):
    lines = [f"2014-11-20 06:43:1{n},{'AB'[n % 2]},image {n // 2},3000,{30 if n % 2 else 150}\n" for n in range(4)]
    assert winner(read(save(tmp_path, "created_at,headline,eyecatcher,impressions,clicks\n" + "".join(lines)))) == "A"


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("story,ad,impressions,clicks\np,A,900,90\np,B,900,9\nq,C,900,9\nq,D,900,9\n", "'story' divides the ads"),
        ("ad,impressions,clicks\nA,900,90\nB,900,\n", "Took the empty clicks for 0 on line 3."),
        (
            "day,ad,impressions,clicks\n" + "".join(f"{n},{ad},{n}00,{n}\n" for n in range(1, 9) for ad in "AB"),
            "running totals",
        ),
    ],
)
def test_what_the_file_cannot_settle_is_mentioned(tmp_path, text, note):
    [only] = read(save(tmp_path, text)).notes
    assert note in only


def test_no_test_is_lost_to_another_whose_name_prints_the_same(tmp_path):
    text = "test,ad,impressions,clicks\nBig sale,A,900,90\nBig sale,B,900,9\nBig  sale,A,100,1\nBig  sale,B,100,2\n"
    assert counts(read(save(tmp_path, text))) == {"A": (1000, 91), "B": (1000, 11)}
    text = (
        "test,experiment,ad,impressions,clicks\nx / y,z,A,900,90\nx / y,z,B,900,9\nx,y / z,C,900,90\nx,y / z,D,900,9\n"
    )
    assert winners(read(save(tmp_path, text))) == {"x / y / z": "A", "x / y / z (2)": "C"}


def test_tests_keep_the_order_of_the_file(tmp_path):
    file = save(tmp_path, "test,ad,impressions,clicks\n" + SKEWED.format("Spring", "Autumn"))
    assert list(read(file).tests) == ["Spring", "Autumn"]


@pytest.mark.parametrize("role", ["test", "segment"])
def test_a_column_that_is_named_twice_counts_once(tmp_path, role):
    file = save(tmp_path, "shop,campaign,ad,impressions,clicks\n" + SKEWED.format("x,warm", "x,cold"))
    assert read_dataset(file, {role: ["shop", "shop"]}).columns == read_dataset(file, {role: ["shop"]}).columns
