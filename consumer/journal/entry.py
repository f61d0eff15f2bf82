"""What one journal record says: a run of rows with the progress that they make, carried ids, or a command."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from consumer.journal.carried import Carried
from consumer.journal.eligible_lists import EligibleLists
from consumer.journal.header import ANY_JOURNAL
from consumer.journal.piece import Piece
from consumer.journal.rows import Rows, ValueNames, offsets_of
from consumer.journal.stored import Stored


class Section(NamedTuple):
    """A run of rows from one input partition. With them, the shard has all its rows below `end`."""

    source: str
    rows: int
    end: int
    mark: int = 0  # If set: the partition is journaled up to where it ended at this time.


class Listing(NamedTuple):
    """The number of partitions of every input topic, by topic id, as seen at a time."""

    time: int
    topics: dict[str, int]


class Events(NamedTuple):
    rows: Rows
    sections: Sequence[Section]
    listing: Listing | None = None
    names: ValueNames = {}  # Of the values of context in its rows.
    with_sales: bool = False  # Its writer reads conversions, so clicked impressions must be kept for them.
    lists: EligibleLists | None = None  # If any of its rows has a list of eligible ads.

    def runs(self) -> Iterator[tuple[Section, slice]]:
        """Each section that has rows, and where they are."""
        start = 0
        for section in self.sections:
            if section.rows:
                yield section, slice(start, start + section.rows)
                start += section.rows

    def offsets_at(self, places: NDArray[np.intp]) -> Iterator[tuple[str, NDArray[np.bool_], NDArray[np.int64]]]:
        """Each source that some of these rows came from, with which they are and their offsets."""
        for section, part in self.runs():
            if (own := (places >= part.start) & (places < part.stop)).any():
                yield section.source, own, offsets_of(self.rows[places[own]], section.end)

    def serial_numbers(self) -> NDArray[np.int64]:
        """One for each row, which no other input record has."""
        numbers = np.zeros(len(self.rows), np.int64)
        for section, part in self.runs():
            numbers[part] = offsets_of(self.rows[part], section.end) + first_serial_number(section.source)
        return numbers


CommandFields = dict[str, Any]  # A command as it is read. consumer/learner/commands/ gives it its meaning.


class Entry(NamedTuple):
    shards: int
    stamp: int  # When it was written, by the writer's clock.
    body: Events | Carried | Piece | Stored | CommandFields  # Any other model is a command that is to be written.
    address: int = ANY_JOURNAL  # These two are as in its header.
    step: int = 0


def source_name(topic_id: str, partition: int) -> str:
    """A topic that is deleted and made again gets a new id, so its offsets are a new source."""
    return f"{topic_id}:{partition}"


def first_serial_number(source: str) -> int:
    return xxh3_64_intdigest(source.encode()) >> 2


def last_of_each_source(serial_numbers: NDArray[np.int64]) -> NDArray[np.int64]:
    """The numbers of one source lie close together, and those of different sources far apart."""
    ordered = np.sort(serial_numbers)
    return ordered[np.diff(ordered, append=np.iinfo(np.int64).max) > 2**36]
