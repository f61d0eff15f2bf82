import pytest

from adbandit._errors import AdbanditError
from producer_sim.compare.reading import formats
from tests.support.data import save
from tests.support.reading import counts, read

ONE_LEVEL = "Shoes,A,900,50|Shoes,B,100,6|Hats,A,200,4|Hats,B,800,15"
TWO_LEVELS = (
    "Shoes,Men,A,900,50|Shoes,Men,B,100,6|Shoes,Kids,A,300,9|Shoes,Kids,B,500,17|Hats,Kids,A,200,4|Hats,Kids,B,800,15"
)


def reading(tmp_path, header, rows):
    dataset = read(save(tmp_path, f"{header},Impressions,Clicks\n" + rows.replace("|", "\n")))
    tests = {name: (test.ads, test.impressions.tolist(), test.clicks.tolist()) for name, test in dataset.tests.items()}
    return dataset.columns, tests


@pytest.mark.parametrize("outer", ["Campaign", "Experiment", "Day", "Product"])
@pytest.mark.parametrize(
    "rows",
    [
        "Shoes,A,900,50|,B,100,6|Shoes Total,,1000,56|Hats,A,200,4|,B,800,15|Hats Total,,1000,19|Grand Total,,2000,75",
        "Shoes,,1000,56|,A,900,50|,B,100,6|Hats,,1000,19|,A,200,4|,B,800,15|Grand Total,,2000,75",
        "Shoes,Total,1000,56|,A,900,50|,B,100,6|Hats,Total,1000,19|,A,200,4|,B,800,15",
        "Shoes,,,|,A,900,50|,B,100,6|Shoes Total,,1000,56|Hats,,,|,A,200,4|,B,800,15|Hats Total,,1000,19",
        "Shoes,,,|,A,900,50|,B,100,6|Hats,,,|,A,200,4|,B,800,15",
        ",,2000,75|Shoes,A,900,50|,B,100,6|,,1000,56|Hats,A,200,4|,B,800,15|,,1000,19",
        "Shoes,A,900,50|,B,100,6|Hats,A,200,4|,B,800,15|Total,A,1100,54|,B,900,21",
    ],
)
def test_a_pivot_reads_as_the_plain_table(tmp_path, outer, rows):
    assert reading(tmp_path, f"{outer},Ad", rows) == reading(tmp_path, f"{outer},Ad", ONE_LEVEL)


@pytest.mark.parametrize("header", ["Campaign,Ad set,Ad", "Campaign,Ad,Device"])
@pytest.mark.parametrize(
    "rows",
    [
        "Shoes,Men,A,900,50|,,B,100,6|,Men Total,,1000,56|,Kids,A,300,9|,,B,500,17|,Kids Total,,800,26|"
        "Shoes Total,,,1800,82|Hats,Kids,A,200,4|,,B,800,15|,Kids Total,,1000,19|Hats Total,,,1000,19",
        "Shoes,,,1800,82|,Men,,1000,56|,,A,900,50|,,B,100,6|,Kids,,800,26|,,A,300,9|,,B,500,17|"
        "Hats,,,1000,19|,Kids,,1000,19|,,A,200,4|,,B,800,15|Grand Total,,,2800,101",
    ],
)
def test_two_levels_of_labels(tmp_path, header, rows):
    assert reading(tmp_path, header, rows) == reading(tmp_path, header, TWO_LEVELS)


def test_most_groups_may_have_one_row(tmp_path):
    rows = "Bags,C,70,1|Belts,D,90,2|Shoes,A,900,50|{},B,100,6"
    assert reading(tmp_path, "Campaign,Ad", rows.format("")) == reading(tmp_path, "Campaign,Ad", rows.format("Shoes"))


def test_a_label_is_carried_from_piece_to_piece(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "CELLS_AT_ONCE", 900)
    pivot = "|".join(f"{day},,300,9|,A,100,4|,B,200,5" for day in range(1, 200))
    plain = "|".join(f"{day},A,100,4|{day},B,200,5" for day in range(1, 200))
    assert reading(tmp_path, "Day,Ad", pivot) == reading(tmp_path, "Day,Ad", plain)


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("Ad", "Shoes,1000,56|A,900,50|B,100,6|Hats,200,4|C,200,4|D,0,0|Grand Total,1200,60"),
        ("Ad", "A,900,50|B,100,6|Shoes,1000,56|A,200,4|B,700,15|Hats,900,19"),
        ("Ad", "Shoes,1800,82|Men,1000,56|A,900,50|B,100,6|Kids,800,26|A,300,9|B,500,17"),
        ("Row Labels", "Shoes,1000,56|A,900,50|B,100,6|Grand Total,1000,56"),
        ("Ad", "Shoes,2105,56|A,1034,31|B,1071,25|Grand Total,2105,56"),
        ("Row Labels", "2026-11-01,1000,56|A,900,50|B,100,6|2026-11-02,900,19|A,200,4|B,700,15"),
    ],
)
def test_levels_in_one_column_are_refused(tmp_path, header, rows):
    with pytest.raises(AdbanditError, match=r"is the sum of rows .* Tabular Form"):
        reading(tmp_path, header, rows)


@pytest.mark.parametrize("header", ["Ad", "Row Labels"])
def test_a_pivot_of_one_level_is_read(tmp_path, header):
    text = f"{header},Sum of Impressions,Sum of Clicks\nA,200,9\nB,100,4\nC,100,6\nGrand Total,400,19\n"
    assert counts(read(save(tmp_path, text))) == {"A": (200, 9), "B": (100, 4), "C": (100, 6)}


def test_equal_ads_are_no_groups(tmp_path):
    text = "ad,impressions,clicks\n" + "".join(f"{ad},100,5\n" for ad in "ABCDEF")
    assert counts(read(save(tmp_path, text))) == dict.fromkeys("ABCDEF", (100, 5))


@pytest.mark.parametrize("shown", [21, 1000], ids=["small", "round"])
def test_one_sum_that_can_be_chance_is_no_group(tmp_path, shown):
    text = f"ad,impressions,clicks\nA,{2 * shown},10\nB,{shown},4\nC,{shown},6\n"
    assert counts(read(save(tmp_path, text))) == {"A": (2 * shown, 10), "B": (shown, 4), "C": (shown, 6)}
