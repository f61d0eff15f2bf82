"""Files that say what really happened: totals per ad, or a log with a row per impression."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from adbandit._errors import AdbanditError
from consumer.campaigns import MAX_ADS
from consumer.userfiles import suggest
from policies.evidence import Counts
from producer_sim.matrix import check_ads
from producer_sim.sheet import TOTAL, Row, Sheet, number, plain, tidy

NOUNS = (
    "ad",
    "creative",
    "variant",
    "variation",
    "headline",
    "item",
    "arm",
    "banner",
    "treatment",
    "version",
)
SPELLINGS = {
    "ad": {noun + ending for noun in NOUNS for ending in ("", "s", "id", "name", "title")} | {"name"},
    "impressions": {
        "impressions",
        "impression",
        "impr",
        "imps",
        "views",
        "shown",
        "displays",
        "exposures",
        "n",
    },
    "clicks": {"clicks", "click", "clicked", "isclick", "isclicked", "linkclicks", "reward", "rewards"},
    "group": {"test", "testid", "experiment", "experimentid"},
}
AFFIXES = re.compile(r"^(total|numberof|num|noof|sumof)|(total|count|all)$")
GROUPED = re.compile(r"\d{1,3}([,.' \u00a0\u202f\u2019])\d{3}(\1\d{3})*|\d{1,2}(,\d\d)+,\d{3}", re.ASCII)
MAX_COUNT = 10**12
MAX_PERIODS = 128


@dataclass
class Observed:
    ads: list[str]
    impressions: Counts  # A row per period. Totals are one period.
    clicks: Counts


def find_column(sheet: Sheet, role: str, given: str | None = None) -> int | None:
    header = sheet.header or []
    if given is not None:
        found = [at for at, name in enumerate(header) if name == given]
        found = found or [at for at, name in enumerate(header) if plain(name) == plain(given)]
        if not found:
            raise AdbanditError(f"{sheet.path} has no column {given!r}. {suggest(given, header)}")
    else:
        found = [at for at, name in enumerate(header) if AFFIXES.sub("", plain(name)) in SPELLINGS[role]]
    if len(found) > 1:
        flag = {"ad": " or use --ad-column", "clicks": " or use --click-column"}.get(role, "")
        names = " and ".join(repr(header[at]) for at in found)
        raise AdbanditError(f"{sheet.path}: {names} could each be the {role} column. Remove one{flag}.")
    return found[0] if found else None


def read_totals(sheet: Sheet, ad_column: int, shown_column: int, click_column: int) -> Observed:
    """Rows of one ad, such as a row per day, are added up."""
    totals: dict[str, list[int]] = {}
    group_column, group, rows = find_column(sheet, "group"), None, 0
    for row in sheet.rows:
        ad = tidy(row.cells[ad_column])
        labelled = any(TOTAL.fullmatch(row.cells[at]) for at in (0, ad_column)) or ad.lower().startswith("total:")
        if labelled:
            sheet.notes.append(f"Skipped the totals row on line {row.line}.")
            continue
        shown, clicks = _count(sheet, row, shown_column), _count(sheet, row, click_column)
        if ad.lower() in ("", "all", "all ads", "overall") and [shown, clicks] == [
            *map(sum, zip(*totals.values(), strict=True))
        ]:
            sheet.notes.append(f"Skipped the totals row on line {row.line}.")
            continue
        if clicks > shown:
            raise sheet.error(row.line, f"{ad!r} has more clicks ({clicks:,}) than impressions ({shown:,}).")
        if group_column is not None and (group := group or row.cells[group_column]) != row.cells[group_column]:
            raise sheet.error(row.line, "a second test starts here. Give compare one test's rows at a time.")
        _check_name(sheet, row, ad, len(totals))
        sums = totals.setdefault(ad, [0, 0])
        sums[:] = sums[0] + shown, sums[1] + clicks
        rows += 1
    if rows > len(totals):
        sheet.notes.append(f"Added up {rows:,} rows into {len(totals):,} ads.")
    check_ads(sheet, list(totals))
    impressions, clicked = np.array([*totals.values()], np.int64).T
    if not impressions.any():
        raise AdbanditError(f"{sheet.path} has no impressions.")
    return Observed(list(totals), impressions[None], clicked[None])


def read_log(sheet: Sheet, ad_column: int, click_column: int) -> Observed:
    """Stretches of rows become periods, so that the verdict compares ads shown at about the same time."""
    ads: dict[str, int] = {}
    periods: list[Counter[tuple[int, float]]] = []
    rows, per_period, switches, previous, clicks = 0, 256, 0, "", 0.0
    for row in sheet.rows:
        ad, clicked = tidy(row.cells[ad_column]), number(row.cells[click_column])
        if TOTAL.fullmatch(row.cells[0]) or TOTAL.fullmatch(ad) or (not ad and rows and clicked == clicks):
            sheet.notes.append(f"Skipped the totals row on line {row.line}.")
            continue
        if clicked not in (0, 1):
            raise sheet.error(
                row.line,
                f"the click column has {row.cells[click_column][:40]!r}. A log needs 0 or 1 there; "
                "totals need a column named impressions.",
            )
        if ad not in ads:
            _check_name(sheet, row, ad, len(ads))
            ads[ad] = len(ads)
        if rows == per_period * MAX_PERIODS:
            periods, per_period = (
                [a + b for a, b in zip(periods[::2], periods[1::2], strict=True)],
                per_period * 2,
            )
        if rows % per_period == 0:
            periods.append(Counter())
        periods[-1][ads[ad], clicked] += 1
        rows, switches, previous, clicks = rows + 1, switches + (ad != previous), ad, clicks + clicked
    check_ads(sheet, list(ads))
    table = np.zeros((2, len(periods), len(ads)), np.int64)
    for at, period in enumerate(periods):
        for (column, was_clicked), count in period.items():
            table[int(was_clicked), at, column] = count
    # Rows sorted by ad or by outcome say nothing about time.
    ends_with_one_outcome = min(np.count_nonzero(outcome.sum(axis=1)) for outcome in table) * 2 < len(periods)
    sorted_by_click = ends_with_one_outcome and np.count_nonzero(table.sum(axis=2).all(axis=0)) <= 1
    if len(periods) > 1 and (switches == len(ads) or sorted_by_click):
        sheet.notes.append("The rows are not in time order, so the verdict assumes that the ads ran side by side.")
        table = table.sum(axis=1, keepdims=True)
    names = sorted(ads, key=lambda name: [(len(p), p) if p.isdigit() else (0, p) for p in re.split(r"(\d+)", name)])
    table = table[:, :, [ads[name] for name in names]]
    return Observed(names, table.sum(axis=0), table[1])


def _check_name(sheet: Sheet, row: Row, ad: str, known: int) -> None:
    if not ad:
        raise sheet.error(row.line, "the ad has no name.")
    if known > MAX_ADS:
        raise sheet.error(row.line, f"there are more than {MAX_ADS:,} ads. Is this the right ad column?")


def _count(sheet: Sheet, row: Row, column: int) -> int:
    """Counts are whole, so 1,234 and 1.234 can only be thousands. 12.000 could be either."""
    cell = row.cells[column]
    if re.fullmatch(r"\d{1,3}\.000", cell) and not any(
        re.fullmatch(r"\d{1,3}(\.\d{3})*\.(?!000)\d{3}|\d{1,3}(\.\d{3}){2,}|\d{1,3}", other)
        for sampled in sheet.sample
        for other in sampled.cells[1:]
    ):
        raise sheet.error(row.line, f"{cell!r} could be a decimal or thousands. Save counts as plain numbers.")
    value = float(re.sub(r"\D", "", cell)) if GROUPED.fullmatch(cell) and cell[0] != "0" else number(cell)
    if value is None or cell.isalpha() or "%" in cell or not 0 <= value <= MAX_COUNT or value % 1:
        name = (sheet.header or [])[column]
        raise sheet.error(row.line, f"{name!r} has {cell[:40]!r}, where a whole number up to 10^12 belongs.")
    return int(value)
