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
