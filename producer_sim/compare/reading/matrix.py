"""A table with a column per ad: would this visitor click it (0 or 1), or at what rate does it get clicks."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from adbandit._errors import AdbanditError
from consumer.config.campaigns_file import MAX_ADS, CampaignSpec
from consumer.config.files import explained
from policies.counts.evidence import Counts
from producer_sim.compare.reading.columns.guess import guess_roles
from producer_sim.compare.reading.roles import Roles
from producer_sim.compare.reading.rows import visitor_groups, visitor_ids
from producer_sim.compare.reading.table import Table, read_table
from producer_sim.compare.reading.values import WORDS, count, each, is_total, meaning_of, number, plain
from producer_sim.worlds.drifting import CLASSIC_RATES

MAX_CELLS = 500_000_000
MAX_SUMMARY_ROWS = 5
NAMES_AN_AD = {"ad", "ad_id", "group", "test"}


@dataclass
class Matrix:
    ads: list[str]
    cells: NDArray[np.float32]
    notes: list[str] = field(default_factory=list)
    visitors: Counts | None = None  # Each row's group.

    @property
    def is_binary(self) -> bool:
        return bool(((self.cells == 0) | (self.cells == 1)).all())


def synthetic(rounds: int = 10_000, seed: int = 0) -> Matrix:
    """A sample with the shape and click rates of the classic course file."""
    cells = np.random.default_rng(seed).random((rounds, len(CLASSIC_RATES))) < CLASSIC_RATES
    ads = [f"Ad {n}" for n in range(1, len(CLASSIC_RATES) + 1)]
    return Matrix(ads, cells.astype(np.float32), ["The data is synthetic."])


def read_rounds(path: Path) -> Matrix:
    table = read_table(path)
    if "clicks" in (meanings := {meaning_of(name).kind for name in table.names}) and meanings & {
        "ad",
        "ad_id",
        "group",
    }:
        raise table.refusal("this is a file for `compare`. A replay needs a column for each ad, with 0 or 1 in it.")
    if not (matrix := read_matrix(table, guess_roles(table, {}, is_matrix=True))).is_binary:
        raise AdbanditError(f"{path} holds rates. A replay needs a 0 or 1 for every ad in every row.")
    table.notes += [f"Skipped the column {name!r}: it is not an ad." for name in table.names if name not in matrix.ads]
    return matrix


def read_matrix(table: Table, roles: Roles) -> Matrix:
    """Gives the ads' columns their role."""
    roles["ad"] = columns = _ad_columns(table, roles)
    ads = [table.names[at] or f"Ad {n}" for n, at in enumerate(columns, 1)]
    with explained(str(table.path)):
        CampaignSpec(ads=ads)
    parts, visitors, size = [], [], 0
    not_rates, not_binary = [], []  # Of each piece, one more such row than could be a summary.
    for piece in table.pieces:
        size += len(piece) * len(ads)
        if size > MAX_CELLS:
            raise table.error(piece.index[-1], f"the file is over the limit of {MAX_CELLS:,} cells.")
        texts = pd.concat([piece[at] for at in columns], ignore_index=True)
        part = each(texts, number, np.float32).reshape(len(ads), -1).T
        parts.append(part)
        visitors.append(visitor_groups(visitor_ids(piece, roles)))
        not_rates.append(piece[~((part >= 0) & (part <= 1)).all(axis=1)][: MAX_SUMMARY_ROWS + 1])
        not_binary.append(piece[~((part == 0) | (part == 1)).all(axis=1)][: MAX_SUMMARY_ROWS + 1])
        last_rows = piece[-MAX_SUMMARY_ROWS:]
    cells = np.ascontiguousarray(np.concatenate(parts))
    summary = _summary_lines(last_rows, columns, cells)
    cells = cells[: len(cells) - len(summary)]

    _refuse_other_cells(table, ads, pd.concat(not_rates).drop(summary, errors="ignore")[columns])
    rate_lines = pd.concat(not_binary).drop(summary, errors="ignore").index
    if len(rate_lines) and (cells % 1 > 0).any(axis=1).sum() * 10 < len(cells):
        raise table.error(rate_lines[0], "this row holds rates, but nearly all the others hold only 0 and 1.")
    table.skip("the totals", summary)
    return Matrix(ads, cells, table.notes, np.concatenate(visitors)[: len(cells)] if roles["visitor"] else None)


def _refuse_other_cells(table: Table, ads: list[str], rows: pd.DataFrame) -> None:
    for line, row in zip(rows.index, rows.to_numpy().tolist(), strict=True):
        for ad, cell in zip(ads, row, strict=True):
            if not 0 <= number(cell) <= 1:
                found = repr(cell[:40]) if cell else "an empty cell"
                raise table.error(line, f"{ad!r} has {found}, where 0, 1 or a rate between them belongs.")


def _summary_lines(last_rows: pd.DataFrame, columns: list[int], cells: NDArray[np.float32]) -> "pd.Index[int]":
    """The longest run of rows at the end that sum up those above. `cells` includes them."""
    for length in range(len(last_rows), 0, -1):
        if _sum_up(last_rows[-length:], columns, cells[:-length]):
            return last_rows.index[-length:]
    return last_rows.index[:0]


def may_be_a_log(table: Table, matrix: Matrix) -> bool:
    """Arms numbered 0 and 1 look like an ad that every other visitor would click."""
    meanings = {meaning_of(ad).kind for ad in matrix.ads}
    alike = len({re.sub(r"[\d\W_]|(?<![a-z])[a-z](?![a-z])", "", ad.lower()) for ad in matrix.ads}) == 1
    halves = len(matrix.cells) >= 20 and (np.abs(matrix.cells.mean(axis=0) - 0.5) < 0.2).any()
    named = len(meanings & {*NAMES_AN_AD, "segment", "other"}) > (len(matrix.ads) > 2)  # Banner is a kind of ad too.
    return matrix.is_binary and not alike and "control" not in map(plain, matrix.ads) and (named or halves)


def _sum_up(rows: pd.DataFrame, columns: list[int], above: NDArray[np.float32]) -> bool:
    """Whether each of these rows is labelled as the totals or the averages, or holds them."""
    sums = above.sum(axis=0, dtype=np.float64)

    def summarises(row: list[str]) -> bool:
        given = [row[at] for at in columns]
        numbers = np.array(list(map(number, given)))
        if any(is_total(cell) or plain(cell) in WORDS["average"] | WORDS["rate"] for cell in row):
            return True
        if not (numbers > 1).any() and not ((numbers % 1 > 0).any() and len(above) > 10 and not (above % 1).any()):
            return np.isnan(numbers).any() and list(map(count, given)) == sums.tolist()
        fits = (np.allclose(numbers, each, rtol=0, atol=0.0051) for each in (sums, sums / len(above)))
        return list(map(count, given)) == sums.tolist() or any(fits)

    return len(above) > 0 and all(map(summarises, rows.to_numpy().tolist()))


def _ad_columns(table: Table, roles: Roles) -> list[int]:
    _release_columns(table, roles)
    columns: list[int] = []
    for at in roles.free():
        if _holds_an_ad(table, at, is_first=not columns):
            columns.append(at)
    if not 2 <= len(columns) <= MAX_ADS:
        raise table.refusal(f"a matrix needs 2 to {MAX_ADS:,} ads, and this has {len(columns):,}.")
    if not table.line:
        table.notes.append("The first row is taken as data, so the ads are called Ad 1, Ad 2 and so on.")
        return columns
    names = pd.Index([table.names[at] for at in columns])
    if names.has_duplicates:
        name = names[names.duplicated()][0]
        raise AdbanditError(
            f"{table.path} has {(names == name).sum()} columns named {name!r}. Give each ad its own name."
        )
    return columns


def _release_columns(table: Table, roles: Roles) -> None:
    """A matrix has no segments or tests, and an ad may be called Day."""
    for role in ("maybe", "test", "campaign"):
        roles.pop(role, None)
    if len(table.sample) > 2:
        for role in {"time", "visitor"} - roles.given:
            roles[role] = [at for at in roles[role] if not table.sample[at][:3].map(number).between(0, 1).all()]


def _holds_an_ad(table: Table, at: int, is_first: bool) -> bool:
    """`is_first`: no column before it does, so it may number the rows."""
    cells = [cell for cell in table.sample[at][:300].tolist() if cell]
    misfits = sum(not 0 <= number(cell) <= 1 for cell in cells)
    has_header = bool(table.line)
    if has_header and not table.names[at]:
        if len(cells) > 2 and not misfits:
            raise table.error(table.line, f"column {at + 1} has no name.")
        return False
    if not has_header and not cells:
        return False
    numbers_the_rows = is_first and len(set(cells)) == len(cells) > 2 and misfits * 2 > len(cells)
    return not numbers_the_rows and meaning_of(table.names[at]).kind != "label"
