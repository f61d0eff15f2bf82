"""Writes ids to the journal again, and takes them from there: within one journal, or from one to another.

Ids leave a store from the front, so one with a long window holds up all that came after it. Carrying it to the back
lets those go, and with them the journal records that they came from. The ids of deleted campaigns are held up likewise.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from consumer.journal.carried import CARRIED, MAX_CARRIED, Carried
from consumer.journal.rows import NAMELESS, Kind, Rows, is_of
from consumer.learner.join.clicks import Join
from consumer.learner.join.ledger import waiting_sales
from consumer.learner.join.nameless import still_offered
from consumer.learner.join.remembered import RememberedIds
from consumer.learner.tables.columns import Indices
from consumer.learner.tables.id_store import ERASED, FIRSTS, Origin
from policies.counts.evidence import Flags

FREED_PER_CARRIED = 2  # At least, so carrying adds at most half to the ids that are journaled.
SAMPLES = 2_000
MOST_LOOKED_AT, MOST_RECORDS = 1_000_000, 8  # At a time, to keep a step short.
DEPARTING_AT_ONCE = 100_000


def due(join: Join) -> Iterator[Carried]:
    """The records that the shard's owner should write now."""
    complete = join.watermarks.steadily_complete_until()
    for store in join.stores:
        end = _end_of_stretch_to_free(join, store, complete)
        if not end:
            continue
        kept = np.flatnonzero(_wanted(join, store, np.arange(end), complete))
        for start in range(0, max(len(kept), 1), MAX_CARRIED)[:MOST_RECORDS]:
            stop = start + MAX_CARRIED
            until = store.ids.first + (int(kept[stop]) if stop < len(kept) else end)
            limits = (until, 0) if store is join.impressions else (0, until)
            yield Carried(_as_carried(join, store, kept[start:stop]), limits)


def _end_of_stretch_to_free(join: Join, store: RememberedIds, complete: int) -> int:
    """How many of the oldest ids it pays best to carry or forget, judged by a sample. It may be 0."""
    expired = store.count_older_than(complete - join.catalog.index.shortest_retention_ms)
    old = max(expired, store.count_to_last_erased(stride=len(store) // SAMPLES + 1))
    if not old:
        return 0
    stride = old // SAMPLES + 1
    gains = np.where(_wanted(join, store, np.arange(0, old, stride), complete), -FREED_PER_CARRIED, 1).cumsum()
    if gains.max() <= 0:
        return 0
    return min((int(gains.argmax()) + 1) * stride, old, MOST_LOOKED_AT)


def move_to_back(join: Join, origin: Origin, carried: Carried) -> None:
    """Forgets the ids at the front of each store, apart from those carried, which become the newest.

    The record may be late or a repeat, so it takes only ids that are still where it says.
    """
    rows = carried.rows
    for store, until in zip(join.stores, carried.until, strict=True):
        if not store.ids.first < until <= store.ids.end:
            continue
        not_forgotten = np.flatnonzero((rows["kind"] == store.kind) & (rows["at"] >= store.ids.first))
        places = rows["at"][not_forgotten] - store.ids.first
        still_there = store.ids["key"][places] == rows["key"][not_forgotten]
        moving, places = not_forgotten[still_there], places[still_there]
        flags = store.ids["flag"][places]
        if store is join.clicks:
            store.ids["flag"][places] = True  # So that these are not taken for orphans.
            join.forget_clicks(until - store.ids.first)
        else:
            store.forget(until - store.ids.first)
        store.add_carried(origin.offset, rows, moving, store.values_of(rows[moving]), flags)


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
    for store in join.stores:
        for start in range(0, len(store), DEPARTING_AT_ONCE):
            at = np.arange(start, min(start + DEPARTING_AT_ONCE, len(store)))
            at = at[_wanted(join, store, at, complete) & (store.ids["key"][at] != 0)]  # 0 could not be read.
            rows = _as_carried(join, store, at)
            rows["number"] = join.counts.numbers_on_arrival(store.campaigns(at), rows["number"])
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


def arrive(join: Join, origin: Origin, rows: Rows) -> None:
    """Takes ids from another journal, in the order of `arriving`. The record may be a repeat."""
    _impressions_arrive(join, origin, rows)
    _waiting_clicks_arrive(join, origin, rows)
    join.conversions.arrive(origin, rows)
    nameless = join.offers[Kind.NAMELESS_CLICK].not_held(rows)
    if len(nameless):
        join.offer(origin, nameless, nameless["number"], nameless["steady"])


def _impressions_arrive(join: Join, origin: Origin, rows: Rows) -> None:
    store, places = join.impressions, np.flatnonzero(rows["kind"] == Kind.IMPRESSION)
    of_known_ads, _ = join.catalog.index.slot.find(rows["target"][places])
    places = places[of_known_ads]
    repeats, _ = store.find(rows["key"][places])
    new = np.delete(places, repeats)
    store.add_carried(origin.offset, rows, new, store.values_of(rows[new]), rows["flag"][new] > 0)


def _waiting_clicks_arrive(join: Join, origin: Origin, rows: Rows) -> None:
    store, places = join.clicks, np.flatnonzero(rows["kind"] == Kind.CLICK)
    of_known_campaigns, _ = join.catalog.index.campaign.find(rows["target"][places])
    places = places[of_known_campaigns]
    same_id, at = store.find(rows["key"][places])
    # Several may wait for one id, so a repeat has the same time too.
    same_time = store.ids["value"][at] == store.values_of(rows[places[same_id]])
    new = np.delete(places, same_id[same_time])
    join.ledger.read += len(new)
    join.ledger.waiting += len(new)
    store.add_carried(origin.offset, rows, new, store.values_of(rows[new]), rows["flag"][new] > 0)


def _wanted(join: Join, store: RememberedIds, at: Indices, complete: int) -> Flags:
    """Which of these ids are still of use."""
    index, campaigns = join.catalog.index, store.campaigns(at)
    wanted = (store.origin("steady", at) >= complete - index.retention_ms[campaigns]) & ~index.deleted[campaigns]
    wanted &= store.ids["value"][at] != ERASED
    return wanted if store is join.impressions else wanted & ~store.ids["flag"][at]


def _as_carried(join: Join, store: RememberedIds, at: Indices) -> Rows:
    times, owners = store.times_and_owners(at)
    rows = np.zeros(len(at), CARRIED)
    rows["kind"], rows["key"], rows["alias"] = store.kind, store.ids["key"][at], store.aliases(at)
    rows["target"], rows["time"] = store.targets_of(owners), times
    rows["at"], rows["flag"] = at + store.ids.first, store.ids["flag"][at]
    for name in FIRSTS:
        rows[name] = store.origin(name, at)
    if store is join.impressions:
        optional = {
            "tag": store.tags(at),
            "visitor": store.visitors(at),
            "customer": store.customers(at),
            "codes": join.valid_codes(at),
            "missing": join.valid_masks(at),
        }
        for name, column in optional.items():
            if column is not None:
                rows[name] = column
    return rows
