"""Remembered ids, oldest first, each with a value, a flag and perhaps what else its impression said."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from consumer.journal.rows import Rows
from consumer.learner.tables.columns import Arrays, Columns, Indices, Keys, Values
from consumer.learner.tables.key_index import KeyIndex
from consumer.learner.tables.state_part import Saved, StatePart
from policies.counts.parts.part import Codes
from policies.counts.parts.segments import PLACES
from policies.counts.tags import FIRST_VIEW, SURPLUS, Tags, tag

RECORD_COLUMNS = ("offset", "stamp", "steady", "ids_end", "bits_end")
FIRSTS = ("stamp", "steady", "number")  # What a carried id keeps from its first record.
LEARNED_BITS = {"first_views": FIRST_VIEW, "surplus": SURPLUS}  # Of a tag. No row says them, so they are saved.
ERASED = -1  # The value of an id whose campaign was deleted. It only keeps the ids behind it at their numbers.


class Origin(NamedTuple):
    """A journal record."""

    offset: int
    stamp: int
    steady: int  # The shard's own time at that record.


def tags_of(rows: Rows) -> Tags | None:
    """None if the rows have none of the fields that make a tag."""
    fields, names = ("visitor", "probability", "holdout"), rows.dtype.names or ()
    if "tag" in names:
        return rows["tag"]
    if not any(name in names for name in fields):
        return None
    return tag(*(rows[name] if name in names else np.zeros(len(rows), np.uint8) for name in fields))


def extras_of(rows: Rows, codes: Codes | None, missing: Keys | None) -> Arrays:
    """What is remembered of impressions besides their keys and values."""
    extras: Arrays = {name: rows[name] for name in ("alias", "visitor", "customer") if name in (rows.dtype.names or ())}
    if missing is not None:
        extras["missing"] = missing
    if codes is not None:
        extras |= {f"code{place}": codes[:, place] for place in range(PLACES)}
    return extras if (tags := tags_of(rows)) is None else extras | {"tag": tags}


class IdStore(StatePart):
    """A subclass gives the values their meaning, and renumbers them."""

    def __init__(self) -> None:
        self.ids = Columns(key=np.uint64, value=np.int64, flag=np.bool_)
        # The journal records that the ids came from, and one bit for each of their rows: was it remembered?
        self.records = Columns(0, **dict.fromkeys(RECORD_COLUMNS, np.int64))
        self.bits = Columns(byte=np.uint8)
        self._carried = Columns(0, **dict.fromkeys(("at", *FIRSTS), np.int64))
        self._indexes = {"key": KeyIndex(self.ids, "key")}
        self._extras: set[str] = set()

    def __len__(self) -> int:
        return len(self.ids)

    def find(self, keys: Keys) -> tuple[Indices, Indices]:
        """Every match, as an index into `keys` and an index into the remembered ids."""
        return self._indexes["key"].find(keys)

    def find_alias(self, aliases: Keys) -> tuple[Indices, Indices]:
        """At most one match for each."""
        return self._indexes.get("alias", self._indexes["key"]).find_newest(aliases)

    def add(self, origin: Origin, rows: Rows, chosen: Indices, values: Values, extras: Arrays | None = None) -> None:
        """Remembers the chosen rows of a journal record, which are in rising order."""
        if not len(chosen):
            return
        mask = np.zeros(len(rows), np.bool_)
        mask[chosen] = True
        packed = np.packbits(mask)
        self.bits.append(len(packed), byte=packed)
        self.append_ids(rows["key"][chosen], values, extras or {})
        self.records.append(1, **origin._asdict(), ids_end=self.ids.end, bits_end=self.bits.end)

    def add_carried(self, offset: int, rows: Rows, chosen: Indices, values: Values, flags: NDArray[np.bool_]) -> None:
        if not len(chosen):
            return
        carried = rows[chosen]
        extras = extras_of(carried, carried["codes"], carried["missing"])
        self.add(Origin(offset, 0, int(carried["steady"].max())), rows, chosen, values, extras)
        self.ids["flag"][-len(carried) :] = flags
        self.note_carried(carried)

    def note_carried(self, rows: Rows) -> None:
        """They are the newest ids."""
        at = np.arange(self.ids.end - len(rows), self.ids.end)
        self._carried.append(len(rows), at=at, **{name: rows[name] for name in FIRSTS})

    def append_ids(self, keys: Keys, values: Values, extras: Arrays) -> None:
        for name, column in extras.items():
            if name not in self._extras and column.any():  # A shard pays for a column only once it has a use for it.
                self._add_column(name, column)
        extras = {name: extras.get(name, np.zeros(1, np.uint8)) for name in self._extras}
        if "alias" in extras:
            extras["alias"] = np.where(extras["alias"], extras["alias"], keys)
        self.ids.append(len(keys), key=keys, value=values, flag=False, **extras)
        for index in self._indexes.values():
            index.appended(len(keys))

    def _add_column(self, name: str, like: NDArray[np.generic]) -> None:
        self._extras.add(name)
        self.ids.add_column(name, like.dtype)
        if name == "alias":  # An id without one has its key there, since zeros would all share a chain.
            self.ids[name][:] = self.ids["key"]
            self._indexes[name] = KeyIndex(self.ids, name)

    @property
    def size(self) -> int:
        """Its length once a restore has brought every id back."""
        return int(self.records["ids_end"][-1]) - self.ids.first if len(self.records) else 0

    def tags(self, at: Indices) -> Tags | None:
        return self.ids["tag"][at] if "tag" in self.ids else None

    def visitors(self, at: Indices) -> NDArray[np.uint32] | None:
        return self.ids["visitor"][at] if "visitor" in self.ids else None

    def customers(self, at: Indices) -> Keys | None:
        return self.ids["customer"][at] if "customer" in self.ids else None

    def missing(self, at: Indices) -> Keys | None:
        return self.ids["missing"][at] if "missing" in self.ids else None

    def codes(self, at: Indices) -> Codes | None:
        """As they were when the ids came."""
        if not (places := [place for place in range(PLACES) if f"code{place}" in self._extras]):
            return None
        codes = np.zeros((len(at), PLACES), np.uint8)
        for place in places:
            codes[:, place] = self.ids[f"code{place}"][at]
        return codes

    def aliases(self, at: Indices) -> Keys:
        keys = self.ids["key"][at]
        aliases = self.ids["alias"][at] if "alias" in self.ids else keys
        return aliases * (aliases != keys)

    def origin(self, name: str, at: Indices) -> Values:
        """One of FIRSTS."""
        numbers = at + self.ids.first
        if name == "number":
            found = numbers
        else:
            found = self.records[name][self.records["ids_end"].searchsorted(numbers, "right")]
        if not len(self._carried):
            return found
        places = np.minimum(self._carried["at"].searchsorted(numbers), len(self._carried) - 1)
        return np.where(self._carried["at"][places] == numbers, self._carried[name][places], found)

    def count_older_than(self, time: int) -> int:
        """How many of the oldest ids came from records before this time of the shard's clock."""
        stamps = self.records["steady"]
        if not len(stamps) or stamps[0] >= time:
            return 0
        records = int(np.argmax(stamps >= time)) or len(stamps)
        return int(self.records["ids_end"][records - 1]) - self.ids.first

    def forget(self, count: int) -> None:
        """The oldest ids."""
        if count <= 0:
            return
        self.ids.drop(count)
        self._carried.drop(int(self._carried["at"].searchsorted(self.ids.first)))
        if emptied := int(np.searchsorted(self.records["ids_end"], self.ids.first, side="right")):
            self.bits.drop(int(self.records["bits_end"][emptied - 1]) - self.bits.first)
            self.records.drop(emptied)
        for index in self._indexes.values():
            index.dropped()

    def let_go(self) -> None:
        """Frees the ids' memory. It is then as after `load`, and still knows its size."""
        self.ids = Columns(self.ids.first, key=np.uint64, value=np.int64, flag=np.bool_)
        self._carried.drop(len(self._carried))
        self._indexes, self._extras = {"key": KeyIndex(self.ids, "key")}, set()

    def erase(self, at: Indices) -> None:
        """Each is left under a key that no event has. Zeros would all share a chain in the index."""
        for name in ("key", *self._extras):
            self.ids[name][at] = ~self.ids[name][at] if name in self._indexes else 0
        self.ids["value"][at] = ERASED

    def count_to_last_erased(self, stride: int) -> int:
        """It looks at one id in so many."""
        [erased] = (self.ids["value"][::stride] == ERASED).nonzero()
        return int(erased[-1]) * stride + 1 if len(erased) else 0

    def forget_erased_at_front(self) -> None:
        self.forget(int(np.argmin(np.append(self.ids["value"] == ERASED, False))))

    def save(self) -> Saved:
        """Says which journal rows are remembered and flagged. The ids themselves stay in the journal."""
        arrays = {name: np.diff(self.records[name], prepend=0) for name in RECORD_COLUMNS}
        arrays["firsts"] = np.array([self.ids.first, self.bits.first])
        for name, bit in LEARNED_BITS.items():
            is_set = self.ids["tag"] & bit > 0 if "tag" in self.ids else np.zeros(0, np.bool_)
            arrays[name] = np.packbits(is_set if is_set.any() else is_set[:0])
        is_erased = self.ids["value"] == ERASED
        arrays["erased"] = np.packbits(is_erased if is_erased.any() else is_erased[:0])
        return Saved(arrays=arrays | {"bits": self.bits["byte"], "flags": np.packbits(self.ids["flag"])})

    def load(self, saved: Saved) -> None:
        """A `Refill` then brings the ids back, and their flags."""
        arrays = saved.arrays
        self.ids.first, self.bits.first = map(int, arrays["firsts"])
        self.records.append(len(arrays["offset"]), **{name: arrays[name].cumsum() for name in RECORD_COLUMNS})
        self.bits.append(len(arrays["bits"]), byte=arrays["bits"])
        self.ids.reserve(self.size)
        self._indexes["key"].rebuild(self.size)

    def take_flags(self, saved: Arrays) -> None:
        """Once the ids are back. The journal does not hold these."""
        self.ids["flag"][:] = np.unpackbits(saved["flags"], count=len(self))
        for name, bit in LEARNED_BITS.items():
            if len(saved[name]) and "tag" in self.ids:
                self.ids["tag"][np.unpackbits(saved[name], count=len(self)) > 0] |= bit
