"""Several files are read as one table."""

import json

import pytest

from adbandit._errors import AdbanditError
from producer_sim.compare.reading import table
from tests.support.reading import counts, read, winner
from tests.support.rigs import run_command

OLD = "Day,Impressions,Clicks\n2026-03-01,9000,450\n2026-03-02,1000,10\nTotal,10000,460\n"
NEW = "Spring report\n\nCLICKS;DAY;IMPRESSIONS\n50;2026-03-01;1000\n90;2026-03-02;9000\n"


def files(tmp_path, **texts):
    for name, text in texts.items():
        (tmp_path / f"{name}.csv").write_text(text)
    return [tmp_path / f"{name}.csv" for name in texts]


@pytest.mark.parametrize("long", [1, 10**6])
def test_a_file_for_each_ad_is_compared_within_days(tmp_path, monkeypatch, long):
    monkeypatch.setattr(table, "LONG", long)
    dataset = read(files(tmp_path, old=OLD, new=NEW))
    assert (counts(dataset), winner(dataset)) == ({"new": (10_000, 140), "old": (10_000, 460)}, None)
    assert {"Skipped the totals on line 4 of 'old'.", "new: Skipped the title on line 1."} <= set(dataset.notes)


def test_files_that_name_their_ads_are_compared_within_each_file(tmp_path):
    header = "ad,impressions,clicks\n"
    dataset = read(files(tmp_path, may=header + "A,9000,450\nB,1000,50\n", june=header + "A,1000,10\nB,9000,90\n"))
    assert (counts(dataset)["A"], dataset.columns["segment"], winner(dataset)) == ((10_000, 460), ["file"], None)


def test_files_of_several_campaigns_get_a_question(tmp_path):
    text = "campaign,impressions,clicks\nx,900,9\ny,900,90\n"
    with pytest.raises(AdbanditError, match="'campaign' and 'file' could each be the ad column"):
        read(both := files(tmp_path, one=text, two=text))
    assert list(counts(read(both, ad="file"))) == ["one", "two"]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("Impressions,Clicks\n900,9\n", "'old' and 'new' must have the same columns, but only one of them has 'Day'"),
        ("Day,Impressions,Clicks\n2026-03-01,900,many\n", "Line 2 of 'new': 'Clicks' has 'many'"),
    ],
)
def test_a_fault_names_its_file(tmp_path, second, message):
    with pytest.raises(AdbanditError, match=message):
        read(files(tmp_path, old=OLD, new=second))


def test_a_file_is_not_counted_twice(tmp_path):
    with pytest.raises(AdbanditError, match="given twice"):
        read(files(tmp_path, old=OLD) * 2)


@pytest.mark.heavy
def test_the_command_takes_several_files(tmp_path):
    flags = ["--policies", "thompson", "--runs", "1", "--json"]
    result = json.loads(run_command("adbandit-sim", "compare", *files(tmp_path, old=OLD, new=NEW), *flags).stdout)
    assert {ad: row["clicks"] for ad, row in result["ads"].items()} == {"new": 140, "old": 460}


def log_of(rows, header="timestamp,ad,clicked"):
    return "\n".join([header, *rows]) + "\n"


def views(first, last, server=0):
    return [
        f"2026-03-01 10:{n // 60:02}:{n % 60:02},{'AB'[n % 2]},{int((n + server) % 7 == 0)}" for n in range(first, last)
    ]


def days(first, last):
    rows = [f"2026-03-{day:02},{ad},{5000 + day},{100 + day}" for ad in "AB" for day in range(first, last)]
    return log_of(rows, "date,ad,impressions,clicks")


@pytest.mark.parametrize(("one", "two"), [(days(1, 9), days(8, 15)), (log_of(views(0, 400)), log_of(views(350, 900)))])
def test_files_that_overlap_are_refused(tmp_path, one, two):
    with pytest.raises(AdbanditError, match=r"Line 2 of 'two' and \d+ more are in an earlier file"):
        read(files(tmp_path, one=one, two=two))


def test_rows_that_agree_by_chance_are_no_overlap(tmp_path):
    dataset = read(files(tmp_path, one=log_of(views(0, 400)), two=log_of(views(0, 400, server=1))))
    assert counts(dataset)["A"][0] == 400


def test_a_file_that_sums_up_the_others_is_no_ad(tmp_path):
    combined = "Day,Impressions,Clicks\n2026-03-01,10000,500\n2026-03-02,10000,100\n"
    with pytest.raises(AdbanditError, match="'combined' is the sum of the others"):
        read(files(tmp_path, old=OLD, new=NEW, combined=combined))


def test_ids_that_start_again_in_each_file_get_a_question(tmp_path):
    def numbered(rows):
        return log_of([f"{row},{id}" for id, row in enumerate(rows, 1)], "timestamp,ad,clicked,impression_id")

    with pytest.raises(AdbanditError, match="To count every row, add --impression-id-column none"):
        read(files(tmp_path, one=numbered(views(0, 900)), two=numbered(views(900, 1100))))


def test_a_click_without_an_ad_gets_that_of_its_visitor(tmp_path):
    rows = ["u1,A,view", "u2,B,view", "u3,A,view", "u3,B,view", "u1,,click", "u3,,click", "u4,,click"]
    dataset = read(files(tmp_path, log=log_of(rows, "user_id,variant,event")))
    assert counts(dataset) == {"A": (2, 1), "B": (2, 0)}
    assert "saw none or several on lines 7" in dataset.caveats[-1]
