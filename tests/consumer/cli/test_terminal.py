import pytest

from consumer.cli.terminal import out, print_table

HEADERS = ["ad", "impressions", "clicks", "conversions", "revenue", "revenue per 1,000", "95% interval", "weight"]
ROW = ["A rather long name", "19,067", "2,752", "824", "1,441,680.58", "2,186.01", "1,864.89 to 2,540.60", "0.1%"]


@pytest.mark.parametrize(("width", "tables"), [(80, 2), (110, 1), (160, 1)])
def test_no_figure_is_broken_across_lines(capsys, monkeypatch, width, tables):
    monkeypatch.setattr(out, "_width", width)
    print_table(HEADERS, [ROW])
    words = capsys.readouterr().out.split()
    assert set(" ".join(HEADERS + ROW).split()) <= set(words)
    assert words.count("ad") == tables


def test_in_one_line_a_name_is_cut_short_before_a_figure(capsys, monkeypatch):
    monkeypatch.setattr(out, "_width", 80)
    print_table(HEADERS[:5], [["long" * 20, *ROW[1:5]]], one_line=True)
    assert set(HEADERS[1:5] + ROW[1:5]) <= set(capsys.readouterr().out.split())
