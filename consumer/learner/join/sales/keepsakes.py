"""What is kept of an impression for the orders that may follow it, and how such rows travel to another journal."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import DTypeLike

from consumer.journal.carried import CARRIED
from consumer.journal.rows import Kind, Rows
from consumer.learner.campaigns.catalog import Catalog
from consumer.learner.counts.histories import Shown
from consumer.learner.counts.totals import ShardCounts
from consumer.learner.tables.columns import Arrays, Flags, Indices, Values
from consumer.learner.tables.memo import Memo
from policies.counts.parts.segments import PLACES

CODES = [f"code{place}" for place in range(PLACES)]
# `dated` is the impression's time in the history, and `number` its number among the remembered ids.
KEEPSAKE: dict[str, DTypeLike] = {"slot": np.int32, "dated": np.int64, "number": np.int64, "tag": np.uint16}
KEEPSAKE |= {"missing": np.uint64, **dict.fromkeys(CODES, np.uint8)}
EVERY_CAMPAIGN = -1  # In place of a number, for an event that names none.

Fields = Mapping[str, str | None]  # The field of a carried row that holds a column, where its name differs.


def keepsakes(shown: Shown, numbers: Values) -> Arrays:
    codes = np.zeros((len(numbers), PLACES), np.uint8) if shown.codes is None else shown.codes
    tags = np.zeros(len(numbers), np.uint16) if shown.tags is None else shown.tags
    masks = np.zeros(len(numbers), np.uint64) if shown.masks is None else shown.masks
    own: Arrays = {"slot": shown.slots, "dated": shown.times_ms, "number": numbers, "tag": tags, "missing": masks}
    return own | dict(zip(CODES, codes.T, strict=True))


def picked(rows: Arrays, chosen: Indices | Flags) -> Arrays:
    return {name: column[chosen] for name, column in rows.items()}


class Keeper:
    def __init__(self, catalog: Catalog, counts: ShardCounts) -> None:
        self._catalog, self._counts = catalog, counts

    def campaigns(self, rows: Arrays) -> Indices:
        return rows["campaign"] if "campaign" in rows else self._catalog.slots["campaign"][rows["slot"]]

    def shown(self, rows: Arrays) -> Shown:
        """With the codes and the masks that still mean what they did."""
        campaigns, codes = self.campaigns(rows).astype(np.intp), np.array([rows[name] for name in CODES]).T
        codes = self._counts.vocabulary.still_valid(codes, campaigns, rows["number"])
        masks = self._counts.restricted.still_valid(rows["missing"], campaigns, rows["number"])
        return Shown(rows["slot"].astype(np.intp), rows["dated"], rows["tag"], codes, masks)

    def departing(self, own: Arrays, kind: Kind, fields: Fields, now: int) -> Rows:
        """In the form in which they arrive in another journal, whose shards' clocks start at 0."""
        index, campaigns = self._catalog.index, self.campaigns(own)
        rows = np.zeros(len(campaigns), CARRIED)
        for name, field in _carried_fields(tuple(own), fields).items():
            rows[field] = own[name]
        rows["kind"], rows["steady"] = kind, rows["steady"] - now
        rows["target"] = np.append(index.campaign_targets, np.uint64(0))[campaigns]
        if "slot" in own:
            shown = self.shown(own)
            has_slot = self._catalog.slots["campaign"][shown.slots] == campaigns  # A bare id in the book has none.
            rows["target"][has_slot], rows["codes"] = self._catalog.slots["target"][shown.slots[has_slot]], shown.codes
            rows["missing"], rows["number"] = shown.masks, self._counts.numbers_on_arrival(campaigns, own["number"])
        return rows[~np.append(index.deleted, False)[campaigns]]

    def arrived(self, rows: Rows, memo: Memo, fields: Fields) -> Arrays:
        """As the memo's columns. Those of campaigns that the shard does not have are left out."""
        index = self._catalog.index
        campaigns, slots = np.full(len(rows), EVERY_CAMPAIGN), np.zeros(len(rows), np.intp)
        for column, lookup in ((campaigns, index.campaign), (slots, index.slot)):
            known, numbers = lookup.find(rows["target"])
            column[known] = numbers
        own: Arrays = {"campaign": campaigns, "slot": slots, **dict(zip(CODES, rows["codes"].T, strict=True))}
        for name, field in _carried_fields(memo.names, fields).items():
            own[name] = rows[field].astype(memo[name].dtype)
        wanted = (campaigns != EVERY_CAMPAIGN) | (rows["target"] == 0)
        return {name: column[wanted] for name, column in own.items() if name in memo.names}


def not_held(memo: Memo, rows: Arrays) -> Arrays:
    """Leaves out the arriving events that an earlier copy of their record has brought.

    One that names no campaign comes from each of the old shards, and is kept once.
    """

    def identities(table: Memo | Arrays) -> Iterator[tuple[int, ...]]:
        columns = [table[name].tolist() for name in rows.keys() - {"steady", "flag"}]
        return zip((table["steady"] * (table["campaign"] != EVERY_CAMPAIGN)).tolist(), *columns, strict=True)

    known, new = set(identities(memo) if len(rows["key"]) else ()), []
    for place, (identity, campaign) in enumerate(zip(identities(rows), rows["campaign"].tolist(), strict=True)):
        if identity not in known:
            new.append(place)
        if campaign == EVERY_CAMPAIGN:
            known.add(identity)
    return picked(rows, np.array(new, np.intp))


def _carried_fields(names: tuple[str, ...], fields: Fields) -> dict[str, str]:
    """A row has no record to take a stamp from, so that field holds its `dated`."""
    places = {name: {"dated": "stamp", **fields}.get(name, name) for name in names}
    return {name: field for name, field in places.items() if field and field in (CARRIED.names or ())}
