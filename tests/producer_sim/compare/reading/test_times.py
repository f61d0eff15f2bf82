import pandas as pd
import pytest
from typer.testing import CliRunner

from adbandit._errors import AdbanditError
from producer_sim.cli import app
from producer_sim.compare.logs.export import export_of
from producer_sim.compare.logs.log import Asked
from producer_sim.compare.reading import table
from producer_sim.compare.reading.dataset import read_dataset
from tests.support.data import save
from tests.support.reading import only_test

MONTH_STARTS = ["1/1/2026", "2/1/2026", "3/1/2026"]


def file_of(tmp_path, header, times):
    """Ad A has one click more in each time than in the one before."""
    rows = "".join(f'"{time}",A,900,{at}\n"{time}",B,800,7\n' for at, time in enumerate(times))
    return save(tmp_path, f"{header},Ad,Impressions,Clicks\n{rows}")


def exported(tmp_path, header, times):
    return read_dataset(file_of(tmp_path, header, times), asked=Asked(for_export=True))


def dates(dataset):
    return pd.to_datetime(only_test(dataset).rows["ms"].unique(), unit="ms").tolist()


@pytest.mark.parametrize("first", ["2026-11-25", "2026-12-01", "2026-12-28"])
@pytest.mark.parametrize(
    "form",
    [
        "%d.%m.%y",
        "%d/%m/%y",
        "%m/%d/%y",
        "%d-%m-%y",
        "%y-%m-%d",
        "%d/%m/%Y",
        "%d-%b-%y",
        "%a %d.%m.%y",
        "%d/%m/%y %H:%M",
        "%m/%d/%y %I:%M %p",
    ],
)
def test_a_column_has_one_order(tmp_path, first, form):
    days = pd.date_range(f"{first} 14:30" if "%M" in form else first, periods=9)
    assert dates(exported(tmp_path, "Date", days.strftime(form))) == days.tolist()


@pytest.mark.parametrize(
    ("header", "times", "meant"),
    [
        ("Month", MONTH_STARTS, ["2026-01-01", "2026-02-01", "2026-03-01"]),
        ("Day", MONTH_STARTS, ["2026-01-01", "2026-01-02", "2026-01-03"]),
        ("Date", ["01.01.26", "01.02.26"], ["2026-01-01", "2026-02-01"]),
        ("Month", ["Dec-25", "Jan-26"], ["2025-12-01", "2026-01-01"]),
        ("Date", ["11/25", "12/25", "01/26"], ["2025-11-01", "2025-12-01", "2026-01-01"]),
        ("Date", ["30/11/2026", "2026-12-01"], ["2026-11-30", "2026-12-01"]),
        ("Date", ["46351", "46352.25"], ["2026-11-25", "2026-11-26 06:00"]),
        ("Date", ["2026-W53", "2027-W01"], ["2026-12-28", "2027-01-04"]),
        ("Week", ["2026-05", "KW 6/2026"], ["2026-01-26", "2026-02-02"]),
    ],
)
def test_dates_as_spreadsheets_save_them(tmp_path, header, times, meant):
    assert dates(exported(tmp_path, header, times)) == list(map(pd.Timestamp, meant))


def test_serial_dates_in_a_long_file(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "LONG", 4)
    assert dates(exported(tmp_path, "Date", [46351, 46352])) == pd.date_range("2026-11-25", periods=2).tolist()


def test_a_choice_between_orders_is_noted(tmp_path):
    [note] = exported(tmp_path, "Date", ["01/11/2026", "02/11/2026"]).notes
    assert "day first, from 2026-11-01 to 2026-11-02" in note


def test_an_ambiguous_column_is_exported_only_with_the_flag(tmp_path):
    with pytest.raises(AdbanditError, match=r"2 Jan 2026 or 1 Feb 2026\. Add --date-order dmy or --date-order mdy"):
        exported(tmp_path, "Date", MONTH_STARTS)
    file, report = file_of(tmp_path, "Date", MONTH_STARTS), tmp_path / "out.html"
    flags = ["--runs", "1", "--policies", "ucb", "--date-order", "mdy", "--report", str(report)]
    assert (
        CliRunner().invoke(app, ["compare", str(file), *flags, "--export", str(tmp_path / "out.json")]).exit_code == 0
    )
    assert "<figure" in report.read_text()


def test_an_ambiguous_column_gets_a_verdict_only_if_its_order_is_sure(tmp_path):
    dataset = read_dataset(file_of(tmp_path, "Date", MONTH_STARTS))
    assert (only_test(dataset).clicks[:, 0].tolist(), only_test(dataset).hourly) == ([0, 1, 2], None)
    assert "--date-order" in dataset.notes[0]
    with pytest.raises(AdbanditError, match="Add --date-order"):
        read_dataset(file_of(tmp_path, "Date", ["05/06/2026", "06/05/2026"]))


def test_a_column_of_two_orders_is_refused(tmp_path):
    with pytest.raises(AdbanditError, match="'11/26/2026' is no date with the day first, and '25/11/2026' is no"):
        exported(tmp_path, "Date", ["25/11/2026", "11/26/2026"])


@pytest.mark.parametrize("form", ["%d-%b", "%b %d", "%d/%m", "%m/%d", "%d.%m."])
def test_days_without_a_year_keep_their_order_and_the_export_says_it_has_no_dates(tmp_path, form):
    dataset = exported(tmp_path, "Date", pd.date_range("2026-12-30", periods=5).strftime(form))
    assert only_test(dataset).clicks[:, 0].tolist() == [0, 1, 2, 3, 4]
    [note] = export_of(dataset, dataset, "hero", None, None, 0).notes
    assert "the times in 'Date' are not full dates, so the counts are undated" in note


def test_dates_that_a_spreadsheet_swapped_are_refused(tmp_path):
    with pytest.raises(AdbanditError, match="seems to have swapped"):
        exported(tmp_path, "Date", ["29/11/2026", "30/11/2026", "2026-01-12", "2026-02-12"])
