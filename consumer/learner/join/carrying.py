"""Picks the ids to write to the journal again.

Ids leave a store from the front, so one with a long window holds up all that came after it. Carrying it to the back
lets those go, and with them the journal records that they came from. The ids of deleted campaigns are held up likewise.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from consumer.journal.carried import MAX_CARRIED, Carried
from consumer.journal.rows import NAMELESS, Kind, Rows, is_of
from consumer.learner.join.clicks import Join
from consumer.learner.join.ledger import waiting_sales
from consumer.learner.join.nameless import still_offered
from consumer.learner.tables.columns import Indices
from consumer.learner.tables.id_store import ERASED
from policies.counts.evidence import Flags

FREED_PER_CARRIED = 2  # At least, so carrying adds at most half to the ids that are journaled.
SAMPLES = 2_000
MOST_LOOKED_AT, MOST_RECORDS = 1_000_000, 8  # At a time, to keep a step short.
DEPARTING_AT_ONCE = 100_000


def due(join: Join) -> Iterator[Carried]:
    complete = join.watermarks.steadily_complete_until()
    for kind, store in join.stores.items():
        expired = store.count_older_than(complete - join.catalog.index.shortest_retention_ms)
        if not (old := max(expired, store.count_to_last_erased(stride=len(store) // SAMPLES + 1))):
            continue
        sample = np.arange(0, old, stride := old // SAMPLES + 1)
        gains = np.where(_wanted(join, kind, sample, complete), -FREED_PER_CARRIED, 1).cumsum()
        if gains.max() <= 0:
            continue
        end = min((int(gains.argmax()) + 1) * stride, old, MOST_LOOKED_AT)
        kept = np.flatnonzero(_wanted(join, kind, np.arange(end), complete))
        for start in range(0, max(len(kept), 1), MAX_CARRIED)[:MOST_RECORDS]:
            stop = start + MAX_CARRIED
            until = store.ids.first + (int(kept[stop]) if stop < len(kept) else end)
            limits = (until, 0) if kind == Kind.IMPRESSION else (0, until)
            yield Carried(join.as_carried(kind, kept[start:stop]), limits)


def departing(joins: Sequence[Join]) -> Rows:
    """Every id that is still of use, in the form in which it arrives in another journal."""
    return np.concatenate(list(departing_in_parts(joins, with_impressions=True)))


def departing_in_parts(joins: Sequence[Join], with_impressions: bool) -> Iterator[Rows]:
    """Without the impressions, it leaves out the clicks that wait for theirs too."""
    kinds = [Kind.NAMELESS_CONVERSION, Kind.NAMELESS_CLICK] if with_impressions else [Kind.NAMELESS_CONVERSION]
    held = [join.offers[kind].as_carried(join.watermarks.clock.now) for join in joins for kind in kinds]
    yield still_offered(held, [join.watermarks.positions for join in joins])
    for join in joins:
        yield from join.conversions.departing(join.watermarks.clock.now)
        if with_impressions:
            yield from _departing(join)


def still_waiting(rows: Rows) -> int:
    """How many of these departing ids are events that have yet to meet their impression or their click."""
    return int(is_of(rows, Kind.CLICK, *NAMELESS).sum()) + waiting_sales(rows)


def _departing(join: Join) -> Iterator[Rows]:
    complete = join.watermarks.steadily_complete_until()
    for kind, store in join.stores.items():
        for start in range(0, len(store), DEPARTING_AT_ONCE):
            at = np.arange(start, min(start + DEPARTING_AT_ONCE, len(store)))
            at = at[_wanted(join, kind, at, complete) & (store.ids["key"][at] != 0)]  # 0 could not be read.
            rows = join.as_carried(kind, at)
            rows["number"] = join.counts.numbers_on_arrival(join.campaigns_of(kind, at), rows["number"])
            rows["at"] = 0
            rows["steady"] -= join.watermarks.clock.now  # A new shard's clock starts at 0.
            yield rows


def arriving(rows: Rows) -> Iterator[Carried]:
    """Oldest first, but the nameless events follow all others, and the nameless clicks come last.

    A nameless click that its shard had yet to read counts as it arrives. Its impression must be there by then, and
    so must the conversions that were waiting for it.
    """
    rows = rows[np.lexsort((rows["steady"], is_of(rows, *NAMELESS), rows["kind"] == Kind.NAMELESS_CLICK))]
    for start in range(0, len(rows), MAX_CARRIED):
        yield Carried(rows[start : start + MAX_CARRIED], arriving=True)


def _wanted(join: Join, kind: Kind, at: Indices, complete: int) -> Flags:
    store, index, campaigns = join.stores[kind], join.catalog.index, join.campaigns_of(kind, at)
    wanted = (store.origin("steady", at) >= complete - index.retention_ms[campaigns]) & ~index.deleted[campaigns]
    wanted &= store.ids["value"][at] != ERASED
    return wanted if kind == Kind.IMPRESSION else wanted & ~store.ids["flag"][at]
