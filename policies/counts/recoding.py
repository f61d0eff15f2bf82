"""Forgets the values of a history's features, or gives them other codes.

The counts by segment are in two forms, which must change alike: the tables of parts/segments.py, and cells on the
shelf. What is forgotten stays in the campaign's totals, and so passes to code 0.
"""

from collections.abc import Mapping

import numpy as np

from policies.counts.churn.shelf import ByTable
from policies.counts.evidence import Counts, Term
from policies.counts.history import History
from policies.counts.parts.segments import MAX_VALUES, PAGE_SLOT, Segments, most_codes, table_name, term_of
from policies.counts.tables import grown, regrouped

Moves = Mapping[int, tuple[int, list[int]]]  # By a feature's place: its new place, and the new code of each value.
TABLE_AXIS, CELL_AXIS = 2, 1  # That of a term's first feature. A cell has its time apart from its other axes.


def pool_values(history: History, place: int, code: int | None) -> None:
    """Forgets one value, or the whole feature."""
    segments = history.part(Segments)
    if not segments:
        return
    for spans in (segments.by_epoch, segments.mix, segments.absent):
        _pool_tables(spans.tables, place, code)
    if history.shelf:
        history.shelf.rewrite(lambda cells: _pooled_cells(cells, place, code))


def recode_values(history: History, moves: Moves) -> None:
    """Whatever has no new place or code is forgotten. The slots of a page stay as they are."""
    segments = history.part(Segments)
    if not segments:
        return
    moves = {PAGE_SLOT: (PAGE_SLOT, list(range(1, MAX_VALUES + 1))), **moves}
    for spans in (segments.by_epoch, segments.mix, segments.absent):
        spans.tables = _recoded_tables(spans.tables, moves)
    if history.shelf:
        history.shelf.rewrite(lambda cells: _recoded_cells(cells, moves))


def changes_nothing(history: History, moves: Moves) -> bool:
    """Whether every feature keeps its place and its codes."""
    for place, (new_place, codes) in moves.items():
        if place != PAGE_SLOT and (new_place, codes) != (place, list(range(1, len(codes) + 1))):
            return False
    segments = history.part(Segments)
    counted = {place for term in segments.by_epoch.tables for place in term} if segments else set()
    return counted <= {*moves, PAGE_SLOT}


def _pool_tables(tables: dict[Term, Counts], place: int, code: int | None) -> None:
    for term in [term for term in tables if place in term]:
        if code is None:
            del tables[term]
        else:
            by_code = np.moveaxis(tables[term], TABLE_AXIS + term.index(place), 0)
            by_code[code - 1 : code] = 0


def _pooled_cells(tables: ByTable, place: int, code: int | None) -> ByTable:
    pooled = {}
    for name, cells in tables.items():
        term = term_of(name)
        if place not in term:
            pooled[name] = cells
        elif code is not None:
            pooled[name] = cells.pick(cells.along(CELL_AXIS + term.index(place)) != code - 1)
    return pooled


def _new_codes(moves: Moves, term: Term, place: int) -> Counts:
    """By old code less 1. It is 0 for a value that the term's table is no longer to have."""
    codes = grown(np.array(moves[place][1], np.int64), [MAX_VALUES])
    return np.where(codes <= most_codes(term), codes, 0)


def _recoded_tables(tables: dict[Term, Counts], moves: Moves) -> dict[Term, Counts]:
    recoded = {}
    for term, table in tables.items():
        if not all(place in moves for place in term):
            continue
        for axis, place in enumerate(term, TABLE_AXIS):
            by_code = np.moveaxis(table, axis, 0)
            codes = _new_codes(moves, term, place)[: len(by_code)]
            by_new_code = regrouped(by_code[codes > 0], codes[codes > 0] - 1, int(codes.max(initial=1)))
            table = np.moveaxis(by_new_code, 0, axis)
        new_places = [moves[place][0] for place in term]
        if new_places != sorted(new_places):
            table = table.swapaxes(TABLE_AXIS, TABLE_AXIS + 1)
        recoded[tuple(sorted(new_places))] = np.ascontiguousarray(table)
    return recoded


def _recoded_cells(tables: ByTable, moves: Moves) -> ByTable:
    recoded = {name: cells for name, cells in tables.items() if not term_of(name)}
    for name, cells in tables.items():
        term = term_of(name)
        if not term or not all(place in moves for place in term):
            continue
        codes_by_new_place = {
            moves[place][0]: _new_codes(moves, term, place)[cells.along(axis)]
            for axis, place in enumerate(term, CELL_AXIS)
        }
        is_kept = np.all([codes > 0 for codes in codes_by_new_place.values()], axis=0)
        cells, new_term = cells.pick(is_kept), tuple(sorted(codes_by_new_place))
        for axis, place in enumerate(new_term, CELL_AXIS):
            cells = cells.with_index(axis, codes_by_new_place[place][is_kept] - 1)
        recoded[table_name(name.partition(".")[0], new_term)] = cells
    return recoded
