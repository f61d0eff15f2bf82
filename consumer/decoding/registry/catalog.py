"""Remembers schemas, and decides which ids to ask about, which to wait for and which to give up on."""

from collections import Counter, OrderedDict, deque
from collections.abc import Callable
from typing import NamedTuple

from adbandit._errors import CannotDecodeYet
from consumer.clock import Clock
from consumer.decoding.registry.wire import SchemaId, SchemaReader, is_well_formed, number

LAG_SECONDS = 10  # How long a replica of the registry may take to hear of a new schema.
RECHECK_SECONDS = 10  # Between questions about an id that was given up on.
ASKING_SECONDS = 1  # No further question starts once a batch has taken this long.
MOST_MISSES = 8  # In a batch, before ids that are neither near nor frequent go unasked.
FLOOD_SECONDS = 60  # Giving up on MOST_MISSES ids within this time is a flood.
NEAR = 100  # A registry counts up, so a new id is close to a known one.
FREQUENT = 20  # Records in a batch.
MOST_REMEMBERED = 10_000

MALFORMED = SchemaReader(problem="The schema id is malformed")
UNKNOWN = SchemaReader(problem="The schema registry does not know the schema id")
UNASKED = SchemaReader(problem="The schema id is one of a flood of unknown ones, and was not looked up")


class Miss(NamedTuple):
    since: float
    asked: float
    given_up: bool


class Schemas:
    def __init__(self, fetch: Callable[[SchemaId], SchemaReader | None], clock: Clock) -> None:
        """`fetch` gives None for an id that the registry does not know."""
        self._fetch, self._clock = fetch, clock
        self._known: dict[SchemaId, SchemaReader] = {}  # A schema never changes, and the registry's size bounds these.
        self._near: set[int] = set()
        self._misses: OrderedDict[SchemaId, Miss] = OrderedDict()
        self._given_up_at: deque[float] = deque(maxlen=MOST_MISSES)

    def readers(self, records: Counter[SchemaId]) -> dict[SchemaId, SchemaReader]:
        """A reader for each id of a batch, or CannotDecodeYet."""
        readers = {id: self._known.get(id, UNASKED) if is_well_formed(id) else MALFORMED for id in records}
        wanted = [id for id, reader in readers.items() if reader is UNASKED]
        given_up = {id for id in wanted if id in self._misses and self._misses[id].given_up}
        deadline, misses, waiting = self._clock.monotonic() + ASKING_SECONDS, 0, False
        for id in sorted(wanted, key=lambda id: (id in given_up, not self._is_near(id), -records[id], id)):
            now = self._clock.monotonic()
            late, likely = now > deadline, records[id] >= FREQUENT or self._is_near(id)
            spent = not likely and misses + (len(given_up) if late else 0) >= MOST_MISSES
            if id in given_up and (late or spent or not self._is_due(id, now)):
                readers[id] = UNKNOWN
            elif spent:
                continue
            elif late:
                raise CannotDecodeYet("The schema registry has yet to be asked about some new schema ids.")
            elif reader := self._ask(id):
                readers[id] = reader
            else:
                readers[id], misses = UNKNOWN, misses + 1
                settled = self._note_miss(id, now).given_up
                waiting |= not settled and id not in given_up
        if waiting:
            raise CannotDecodeYet("The schema registry does not know a schema id. A replica may be lagging.")
        return readers

    def _is_near(self, id: SchemaId) -> bool:
        return number(id) in self._near

    def _is_due(self, id: SchemaId, now: float) -> bool:
        return id not in self._misses or now >= self._misses[id].asked + RECHECK_SECONDS

    def _ask(self, id: SchemaId) -> SchemaReader | None:
        if reader := self._fetch(id):
            self._known[id] = reader
            self._misses.pop(id, None)
            if (known := number(id)) is not None:
                self._near.update(range(known - NEAR, known + NEAR + 1))
        return reader

    def _note_miss(self, id: SchemaId, now: float) -> Miss:
        """In a flood, waiting for every new id would hold up each batch."""
        before = self._misses.pop(id, Miss(now, now, False))
        flood = len(self._given_up_at) == MOST_MISSES and now < self._given_up_at[0] + FLOOD_SECONDS
        given_up = before.given_up or now >= before.since + LAG_SECONDS or (flood and not self._is_near(id))
        if given_up and not before.given_up:
            self._given_up_at.append(now)
        miss = self._misses[id] = Miss(before.since, now, given_up)
        if len(self._misses) > MOST_REMEMBERED:
            self._misses.popitem(last=False)
        return miss
