"""POST /v1/events: checks a whole batch with the workers' own decoder, and only then writes it to Kafka."""

import asyncio
import re
import time
from collections.abc import Sequence

import numpy as np
from msgspec.json import encode

from adbandit._kafka.api import Batch, Partition
from consumer.config.settings import Settings
from consumer.decoding.decoder import KINDS, Decoder, EventReader
from consumer.journal.rows import Kind
from consumer.web.decisions.courier import Courier
from consumer.web.decisions.messages import EVENT_TYPES, MAX_EVENTS, Conversion, Event, EventBatch, Receipt
from consumer.web.decisions.obstacles import obstacle
from consumer.web.decisions.reading import BodyReader, invalid
from consumer.web.http.errors import ApiError

FIELD_AND_CAUSE = re.compile(r"(?:(?P<field>[a-z_]+)(?: \(.*?\))?: )?(?P<cause>.*)", re.DOTALL)
ORDERS_BY_CUSTOMER = (Kind.CUSTOMER_ORDER, Kind.SHARED_ORDER)
NOT_REPEATABLE = "An order by customer needs a conversion_id or a timestamp, or else a retry would count it again"

_batches = BodyReader(EventBatch)


class Inlet:
    """The way in for one kind of event."""

    def __init__(self, settings: Settings, kind: str) -> None:
        self._kind = kind
        self._reader = EventReader(KINDS[kind], settings.inputs[kind])
        self._decoder = Decoder([self._reader], watch=None, catalog=None, names=set())
        self.courier = Courier(settings.connection(), settings.topic(kind))

    def records(self, events: Sequence[Event], now_ms: int) -> list[bytes]:
        """What to write for these events. Raises for the first that a worker would find invalid."""
        undated = {place for place, event in enumerate(events) if event.timestamp is None}
        for place in undated:
            events[place].timestamp = now_ms
        values = [self._encoded(place, event) for place, event in enumerate(events)]
        count = len(values)
        rows, rejects = self._decoder(Batch(Partition("", 0), range(count), [now_ms] * count, [None] * count, values))
        self._reader.lists.keep_only(())
        for place, reason in rejects[:1]:
            parts = FIELD_AND_CAUSE.fullmatch(reason)
            assert parts
            field = f".{parts['field']}" if parts["field"] else ""
            raise invalid(f"{self._kind}[{place}]{field}", parts["cause"])
        if self._kind == "conversions":
            # The workers tell such orders apart by their time, which would be another at each attempt.
            for place in np.flatnonzero(np.isin(rows["kind"], ORDERS_BY_CUSTOMER)).tolist():
                order = events[place]
                if place in undated and isinstance(order, Conversion) and order.conversion_id in (None, ""):
                    raise invalid(f"conversions[{place}].conversion_id", NOT_REPEATABLE)
        return values

    def _encoded(self, place: int, event: Event) -> bytes:
        try:
            return encode(event)
        except RecursionError:
            raise invalid(f"{self._kind}[{place}]", "It is nested too deeply") from None


class Events:
    def __init__(self, settings: Settings) -> None:
        self._obstacles = {kind: obstacle(settings, kind) for kind in EVENT_TYPES}
        self._inlets = {kind: Inlet(settings, kind) for kind in EVENT_TYPES if not self._obstacles[kind]}
        self.accepted = dict.fromkeys(EVENT_TYPES, 0)

    async def take(self, body: bytes) -> Receipt:
        records = self._checked(_batches.read(body))
        couriers = [self._inlets[kind].courier for kind in records]
        failures = [courier.trouble for courier in couriers]
        if not any(failures):
            failures = await asyncio.gather(*map(Courier.deliver, couriers, records.values()))
        for failure in filter(None, failures):
            raise ApiError(503, "unavailable", f"{failure} Send the same batch again: no event counts twice.")
        for kind, values in records.items():
            self.accepted[kind] += len(values)
        return Receipt(sum(map(len, records.values())))

    def close(self) -> None:
        for inlet in self._inlets.values():
            inlet.courier.close()

    def _checked(self, batch: EventBatch) -> dict[str, list[bytes]]:
        given = {kind: getattr(batch, kind) for kind in EVENT_TYPES if getattr(batch, kind)}
        if sum(map(len, given.values())) > MAX_EVENTS:
            raise ApiError(413, "too_large", f"The batch is over the limit of {MAX_EVENTS:,} events.")
        for kind in given:
            if cause := self._obstacles[kind]:
                raise ApiError(409, "not_set_up", cause, kind)
        now_ms = time.time_ns() // 1_000_000
        return {kind: self._inlets[kind].records(events, now_ms) for kind, events in given.items()}
