import gzip
import zipfile

import pandas as pd
import pytest

from adbandit._errors import AdbanditError
from producer_sim.compare.reading import formats, table
from tests.support.data import CASES, save
from tests.support.reading import counts, only_test, read


def workbook(path, **sheets):
    """The smallest that a spreadsheet program opens."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as book:
        listed = "".join(f'<sheet name="{name}" sheetId="1" r:id="{name}"/>' for name in sheets)
        links = "".join(
            f'<Relationship Id="{name}" Target="worksheets/{name}.xml" Type="x/worksheet"/>' for name in sheets
        )
        book.writestr("_rels/.rels", zipfile.Path(CASES / "totals.xlsx", "_rels/.rels").read_text())
        book.writestr("xl/workbook.xml", f'<workbook xmlns:r="r"><sheets>{listed}</sheets></workbook>')
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        for name, text in sheets.items():
            cell = '<c t="inlineStr"><is><t>{}</t></is></c>'.format
            rows = "".join(f"<row>{''.join(map(cell, line.split(',')))}</row>" for line in text.splitlines())
            book.writestr(f"xl/worksheets/{name}.xml", f"<worksheet><sheetData>{rows}</sheetData></worksheet>")
    return path


def test_a_workbook_is_read_from_the_sheet_that_has_the_table(tmp_path):
    may, june = (f"ad,impressions,clicks\nA,{n},1\nB,{n},2" for n in (10, 20))
    one = workbook(tmp_path / "one.xlsx", About="Made by,us\nOn,Monday", May=may)
    assert counts(read(one)) == {"A": (10, 1), "B": (10, 2)}
    two = workbook(tmp_path / "two.xlsx", May=may, June=june)
    assert counts(read(two, sheet="June"))["A"] == (20, 1)
    with pytest.raises(AdbanditError, match=r"the sheets May, June\. Choose one with --sheet"):
        read(two)
    assert counts(read(two, sheet=["May", "June"]))["A"] == (30, 2)


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_a_log_in_many_pieces(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(formats, "CELLS_AT_ONCE", 900)
    log = pd.DataFrame({"seen": pd.date_range("2026-03-01", periods=1000, freq="min", tz="UTC")})
    log["variant"], log["clicked"] = [0] * 500 + [1] * 500, log.index % 10 == 0
    getattr(log, f"to_{kind}")(file := tmp_path / f"log.{kind}")
    dataset = read(file)
    assert (counts(dataset), dataset.columns["time"]) == ({"0": (500, 50), "1": (500, 50)}, ["seen"])


def test_what_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    text = "ad,click\n" + "A,1\nB,0\n" * 1000
    (tmp_path / "log.csv.gz").write_bytes(gzip.compress(text.encode()))
    for limit, file in (
        ("MAX_TEXT_BYTES", tmp_path / "log.csv.gz"),
        ("MAX_WORKBOOK_BYTES", workbook(tmp_path / "log.xlsx", S=text)),
    ):
        assert counts(read(file))["A"] == (1000, 1000)
        monkeypatch.setattr(formats, limit, 5000)
        with pytest.raises(AdbanditError, match="the limit of"):
            read(file)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("cut.csv.gz", (CASES / "totals.csv.gz").read_bytes()[:40]),
        ("plain.csv.gz", b"ad,click\nA,1\n"),
        ("cut.xlsx", (CASES / "totals.xlsx").read_bytes()[:400]),
        ("book.csv", (CASES / "totals.xlsx").read_bytes()),
        ("text.parquet", b"ad,click\nA,1\n"),
        ("quote.csv", b'ad,click\n"A,1\nB,0\n'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(AdbanditError, match=rf"{name}(?!: None)"):
        read(tmp_path / name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_names_keep_their_accents(tmp_path, encoding):
    text = "Nom de la publicité;Impressions;Clics sur un lien\nÉté;1\u00a0200;30\nNoël;900;9\n"
    assert counts(read(save(tmp_path, text.encode(encoding)))) == {"Été": (1200, 30), "Noël": (900, 9)}


@pytest.mark.parametrize("order", ["group", "event"])
@pytest.mark.parametrize("ascending", [True, False])
def test_a_long_log_may_be_sorted_by_anything(tmp_path, monkeypatch, order, ascending):
    monkeypatch.setattr(formats, "CELLS_AT_ONCE", 900)
    monkeypatch.setattr(table, "LONG", 100)
    log = pd.DataFrame({"user": range(1200), "group": ["A", "B"] * 600, "event": ["click", "view", "view"] * 400})
    log.sort_values(order, ascending=ascending).to_csv(file := tmp_path / "log.csv", index=False)
    assert counts(read(file)) == {"A": (600, 200), "B": (600, 200)}


def test_rows_skipped_in_many_pieces_get_one_note(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "CELLS_AT_ONCE", 900)
    [note] = read(save(tmp_path, "ad,event\n" + "A,view\nB,view\nB,scroll\n" * 500)).notes
    assert note.endswith("28, 31 and 490 more.")


def test_a_table_may_start_in_any_column_of_a_sheet(tmp_path):
    file = workbook(tmp_path / "book.xlsx", S=",ad,impressions,clicks\n,A,10,1\n,B,10,2\n,Made by Jane")
    assert counts(read(file)) == {"A": (10, 1), "B": (10, 2)}


def test_a_column_of_bytes_in_parquet_can_be_the_visitor(tmp_path):
    ids = [bytes([255, n]) for n in range(100)]
    pd.DataFrame({"user_id": ids, "ad": ["A", "B"] * 50, "click": 1}).to_parquet(file := tmp_path / "log.parquet")
    dataset = read(file)
    assert counts(dataset) == {"A": (50, 50), "B": (50, 50)}
    assert only_test(dataset).by_visitor[0].any(axis=0).sum() > 10


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("rows", [2500, 12_000])
def test_the_first_accent_may_come_late(tmp_path, encoding, rows):
    text = "ad,click,remark\n" + f"A,0,{'x' * 100}\n" * rows + "Café,1,\n"
    assert counts(read(save(tmp_path, text.encode(encoding)))) == {"A": (rows, 0), "Café": (1, 1)}


def test_merged_cells_are_filled_in_across_the_pieces_of_a_long_file(tmp_path, monkeypatch):
    rows = [f"{'' if day else ad},{day},100,{n}\n" for n, ad in enumerate("ABCDEFG") for day in range(90)]
    file = save(tmp_path, "ad,day,impressions,clicks\n" + "".join(rows))
    monkeypatch.setattr(formats, "CELLS_AT_ONCE", 900)
    monkeypatch.setattr(table, "LONG", 100)
    assert counts(read(file)) == {ad: (9000, 90 * n) for n, ad in enumerate("ABCDEFG")}
