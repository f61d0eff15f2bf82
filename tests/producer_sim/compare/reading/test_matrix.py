import numpy as np
import pytest

from adbandit._errors import AdbanditError
from producer_sim.compare.reading.dataset import read_dataset
from producer_sim.compare.reading.matrix import read_rounds
from tests.support.data import save
from tests.support.reading import counts, read, winner

CELLS = [[1, 0, 0], [0, 0, 0], [1, 1, 0], [0, 1, 1]]


@pytest.mark.parametrize(
    "text",
    [
        "a,b,c\n1,0,0\n0,0,0\n1,1,0\n0,1,1",
        "\ufeffa\tb\tc\r\n1\t0\t0\r\n0\t0\t0\r\n1\t1\t0\r\n0\t1\t1\r\n",
        "sep=;\na;b;c\n1,0;0,0;0,0\n0,0;0,0;0,0\n1,0;1,0;0,0\n0,0;1,0;1,0\n",
        'Summer test,,\n"1 June, 2026"\n,,\na,b,c\n1,0,0\n\n0,0,0\n1,1,0\n0,1,1\n,,\nSource: ad server\n',
        'a, b ,"c",\nTRUE,FALSE,false,\n0.0, 0, 0,\n"1",1.0,0,\n0,1,1,\n',
        ",a,b,c\n0,1,0,0\n1,0,0,0\n2,1,1,0\n3,0,1,1\n",
        "Visitor no.,a,b,c,Total\nv1,1,0,0,1\nv2,0,0,0,0\nv3,1,1,0,2\nv4,0,1,1,2\nTotal,2,2,1,5\n",
        "a,b,c\n1,0,0\n0,0,0\na,b,c\n1,1,0\n0,1,1\n2,2,1\n",
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    matrix = read_rounds(save(tmp_path, text))
    assert (matrix.ads, matrix.cells.tolist()) == (["a", "b", "c"], CELLS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,0\n2,0\n0,1\n", "line 3: 'a' has '2'"),
        ("a,b\n1,0\n0,1\n5,5\n", "line 4: 'a' has '5'"),
        ("a,b,c\n1,0,0\n1,,0\n0,0,0\n", "line 3: 'b' has an empty cell"),
        ("a,b\n1,0\n1,0,1\n0,0\n", "line 3: there are 3 columns"),
        ("a,b,\n1,0,0,0,1\n0,0,0,1,1\n", "line 1: the header names 2 columns, but the rows have 5"),
        ("a,a\n1,0\n", "2 columns named 'a'"),
        ("a,b\n0.1,0.2\n", "holds rates"),
        ("ad,click\nA,1\nB,0\n", "a file for `compare`"),
    ],
)
def test_an_ambiguous_file_names_the_cause(tmp_path, text, message):
    with pytest.raises(AdbanditError, match=message):
        read_rounds(save(tmp_path, text))


def test_real_copies_of_the_classic_file(data):
    clean = read_rounds(data / "Ads_CTR_Optimisation.csv")
    for name in ("ads_tab_crlf.csv", "ads_bom_crlf.csv", "ads_totals_row.csv"):
        copy = read_rounds(data / name)
        assert copy.ads == clean.ads
        assert np.array_equal(copy.cells, clean.cells)
    assert copy.notes == ["Skipped the totals on line 10002."]
    with pytest.raises(AdbanditError, match="line 1: the header names 4 columns"):
        read_rounds(data / "ads_truncated_header.csv")


def test_averages_below_a_matrix_are_skipped_and_a_stray_rate_is_refused(tmp_path):
    rows = "A,B\n" + "1,0\n0,0\n" * 20
    for ending in ("0.5,0\n", "20,0\n50%,0%\n"):
        assert counts(read(save(tmp_path, rows + ending))) == {"A": (40, 20), "B": (40, 0)}
    with pytest.raises(AdbanditError, match="line 42: this row holds rates"):
        read(save(tmp_path, rows + "0.1,0\n1,0\n"))


def test_a_log_under_unknown_headers_is_not_taken_for_a_matrix(tmp_path):
    file = save(tmp_path, "saw_new,bought\n" + "0,0\n1,0\n" * 90 + "0,1\n1,1\n" * 10)
    with pytest.raises(AdbanditError, match=r"a log or a matrix.*--click-column.*--matrix.*'saw_new', 'bought'"):
        read(file)
    assert counts(read(file, ad="saw_new", clicks="bought")) == {"0": (100, 10), "1": (100, 10)}
    assert winner(read_dataset(file, is_matrix=True)) == "saw_new"


def test_a_matrix_has_the_rule_for_repeat_visitors(tmp_path):
    rows = [f"u{n},{int(n < 10)},{int(10 <= n < 20)}\n" for n in range(200)] + ["fan,1,0\n"] * 60
    file = save(tmp_path, "user,A,B\n" + "".join(rows))
    assert winner(read(file)) is None
    assert winner(read(save(tmp_path, "A,B\n" + "".join(row.split(",", 1)[1] for row in rows)))) == "A"


def test_an_ad_may_have_the_name_of_a_role(tmp_path):
    assert read_rounds(save(tmp_path, "Day,Night,Reward\n1,0,0\n0,0,1\n0,1,0\n")).ads == ["Day", "Night", "Reward"]
