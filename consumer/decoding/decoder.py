"""Turns input records into rows. Every record gives exactly one."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from adbandit._errors import CannotDecodeYet
from adbandit._kafka.api import Batch
from consumer.clock import Clock
from consumer.config.campaigns_file import MAX_NAME_LENGTH
from consumer.config.event_fields import EVENT_FIELDS, customer, visitor
from consumer.config.event_format import EventFormat
from consumer.config.paths import all_choices
from consumer.config.settings import Settings
from consumer.decoding.context import NameBook, read_context
from consumer.decoding.eligible import ListBook
from consumer.decoding.fields import MAX_ID_LENGTH, Problems, Records, Rules, TextField, column, problem_with, select
from consumer.decoding.orders import OrderReader, Sorted
from consumer.decoding.parser import Framed, Parsed, Parser, with_readers
from consumer.decoding.registry import open_catalog
from consumer.decoding.registry.catalog import Schemas
from consumer.decoding.timestamps import UNREADABLE, milliseconds
from consumer.journal.hashing import aliases, keys_and_targets
from consumer.journal.rows import Kind, Rows, low_bits, row_type, widened, with_fields

CHUNK_RECORDS = 1_500  # Their objects stay in the processor's cache from one column to the next.
KINDS = {"impressions": Kind.IMPRESSION, "clicks": Kind.CLICK, "conversions": Kind.CONVERSION}
NAMELESS = {Kind.CLICK: Kind.NAMELESS_CLICK, Kind.CONVERSION: Kind.NAMELESS_CONVERSION}
EARLIEST_MS = 946_684_800_000  # 2000
LATEST_MS = 7_258_118_400_000  # 2200
UNREADABLE_TIME = "Not a time that timestamp_format can read"
TIME_OUT_OF_RANGE = "Outside the years 2000 to 2199, as timestamp_format reads it"
NO_TIME = "Missing, and the Kafka record's own time is outside the years 2000 to 2199"


class Picked(NamedTuple):
    """Events of one kind, as columns. The entries of those with a problem mean nothing."""

    ids: list[str]
    campaigns: list[str] | None  # None if the mapping has none.
    ads: list[str] | None  # Clicks have none.
    times: NDArray[np.float64]
    problems: Problems
    optional: dict[str, NDArray[Any]]  # The optional fields that they give.
    sorted: Sorted | None = None  # Only conversions are of several kinds.

    def names(self) -> Iterator[tuple[int, str, str | None]]:
        """The place, the campaign and the ad of each valid one that names a campaign."""
        for place, campaign in enumerate(self.campaigns or ()):
            if place not in self.problems and (not self.sorted or self.sorted.has_campaign[place]):
                yield place, campaign, self.ads[place] if self.ads else None


# Places in a batch, their optional fields, and the events themselves if somebody watches.
Found = list[tuple[NDArray[np.intp], dict[str, NDArray[Any]], Picked | None]]


class Decoded(NamedTuple):
    rows: Rows
    rejects: list[tuple[int, str]]  # offset, reason


class EventReader:
    """Reads one kind of event, in one company's format."""

    def __init__(
        self, kind: Kind, format: EventFormat, with_aliases: bool = False, with_customers: bool = False
    ) -> None:
        self.kind = kind if format.campaign else NAMELESS[kind]
        self.format, self.filter = format, Rules(format.filter)
        self.exclude = Rules(format.exclude) if format.exclude else None
        self._fields = {"impression_id": [TextField(path, MAX_ID_LENGTH) for path in format.impression_id]}
        if format.campaign:
            self._fields["campaign"] = [TextField(path, MAX_NAME_LENGTH) for path in format.campaign]
        self._with_aliases, self._orders = with_aliases, OrderReader(format) if kind == Kind.CONVERSION else None
        self._optional = [field for field in EVENT_FIELDS if with_customers or field is not customer.FIELD]
        self.features: Sequence[str] = ()
        self.names, self.lists = NameBook(), ListBook()
        if kind == Kind.IMPRESSION:
            self._fields["ad"] = [TextField(path, MAX_NAME_LENGTH) for path in format.ad]

    @property
    def more_paths(self) -> set[str]:
        """Beyond those that are looked for in every event."""
        if self._orders:
            return self.format.order_paths
        return all_choices(self.format.feature_path(feature)[0] for feature in self.features)

    def pick(self, records: Records, record_times: NDArray[np.int64]) -> Picked:
        by_field: dict[str, Problems] = {}
        texts = {}
        for name in self._fields:
            texts[name], by_field[name] = self._texts(name, records)
        times, by_field["timestamp"] = self._times(records, record_times)
        optional = self._event_fields(records) if self.kind == Kind.IMPRESSION else {}
        optional |= read_context(records, self.format, self.features, self.names)
        kinds = None
        if self._orders:
            by_field = {"order": {}} | by_field  # A refund whose value cannot be read would be taken for an order.
            optional |= self._orders.fields(records, by_field["order"])
            kinds = self._orders.sort(records, optional, by_field)
        if self._with_aliases:
            optional["alias"] = aliases(texts["impression_id"])
        problems: Problems = {}
        for of_field in reversed(by_field.values()):  # A record is refused for the first of its fields that is wrong.
            problems |= of_field
        return Picked(texts["impression_id"], texts.get("campaign"), texts.get("ad"), times, problems, optional, kinds)

    def _texts(self, name: str, records: Records) -> tuple[list[str], Problems]:
        """A field may be made of several parts."""
        parts = []
        problems: Problems = {}
        for field in self._fields[name]:
            part, reasons = field(records)
            parts.append(part)
            for place, reason in reasons.items():
                problems.setdefault(place, problem_with(name, field.path, reason))
        if len(parts) == 1:
            return parts[0], problems
        return list(map(self.format.separator.join, zip(*parts, strict=True))), problems

    def _times(self, records: Records, record_times: NDArray[np.int64]) -> tuple[NDArray[np.float64], Problems]:
        """An event without a timestamp takes that of its Kafka record."""
        format = self.format
        given = milliseconds(column(records, format.timestamp), format.timestamp_format, format.timezone)
        times = np.where(np.isnan(given), record_times, given)
        [wrong] = ((times < EARLIEST_MS) | (times >= LATEST_MS)).nonzero()
        if not len(wrong):
            return times, {}
        times[wrong] = 0
        problems: Problems = {}
        by_reason = {
            TIME_OUT_OF_RANGE: wrong,
            UNREADABLE_TIME: wrong[given[wrong] == UNREADABLE],
            NO_TIME: wrong[np.isnan(given[wrong])],
        }
        for reason, places in by_reason.items():  # A later one is more exact.
            problems |= dict.fromkeys(places.tolist(), problem_with("timestamp", format.timestamp, reason))
        return times, problems

    def _event_fields(self, records: Records) -> dict[str, NDArray[Any]]:
        """Those that any record gives."""
        given = {}
        for field in self._optional:
            values = column(records, self.format.path_of(field))
            if values.count(None) < len(values):
                given[field.name] = field.column(values)
        if "customer" in given:  # A customer who comes back is a visitor who does.
            visitors = given.get("visitor", 0)
            given["visitor"] = np.where(visitors, visitors, visitor.shortened(given["customer"]))
        lists = column(records, self.format.eligible)
        if lists.count(None) < len(lists):
            given["eligible"] = self.lists.hashes(lists)
        return given


class Decoder:
    """Decodes one topic, which may hold both kinds of event among unrelated ones."""

    def __init__(
        self,
        readers: list[EventReader],
        watch: Callable[[Picked], None] | None,
        catalog: Schemas | None,
        names: set[str],
    ) -> None:
        """It adds the fields that it needs to `names`, which tell the catalog's schemas what to read."""
        self.readers, self._watch, self._names = readers, watch, names
        self._catalog = None if readers[0].format.decoder else catalog
        self.reads_headers = self._catalog is not None
        # How many records each `exclude` has left out so far, and how many it has kept, valid or not.
        self.excluded, self.kept = Counter[Kind](), Counter[Kind]()
        self._parse = self._new_parser()

    def _new_parser(self) -> Parser:
        for reader in self.readers:
            paths = reader.format.paths | reader.more_paths
            self._names.update(reader.features, *(path.split(".") for path in paths))
        return Parser(
            [each.format for each in self.readers], [path for each in self.readers for path in each.more_paths]
        )

    def read_features(self, features: Sequence[str]) -> None:
        """Of impressions, from now on."""
        for reader in self.readers:
            if reader.kind == Kind.IMPRESSION and list(features) != list(reader.features):
                reader.features = features
                self._parse = self._new_parser()

    def __call__(self, batch: Batch) -> Decoded:
        """If it raises CannotDecodeYet, `watch` has seen nothing and the batch can be given again."""
        values, framed = self._with_readers(batch)
        rows = np.zeros(len(batch.offsets), row_type(0))
        rows["offset"], rows["time"], rows["kind"] = low_bits(batch.offsets), batch.timestamps, Kind.IGNORED
        rejects = []
        found: Found = []
        for start in range(0, len(rows), CHUNK_RECORDS):
            chunk = slice(start, start + CHUNK_RECORDS)
            problems = self._fill_whatever_happens(rows[chunk], values[chunk], framed[chunk], start, found)
            rejects += [(batch.offsets[start + place], reason) for place, reason in sorted(problems.items())]
        rows = widened(rows, with_fields({name for _, optional, _ in found for name in optional}))
        for at, optional, events in found:
            for name, of_events in optional.items():
                rows[name][at] = of_events
            if self._watch and events:
                self._watch(events)
        return Decoded(rows, rejects)

    def whole_records(self, batch: Batch) -> list[Mapping[str, Any]]:
        """With every field, for a look at what else the events hold. Those that cannot be read are left out."""
        values, framed = self._with_readers(batch)
        return self._parse.whole(values, framed)

    def _with_readers(self, batch: Batch) -> tuple[Sequence[bytes | None], Sequence[Framed | None]]:
        return with_readers(batch.values, batch.headers, self._catalog) if self._catalog else (batch.values, [])

    def _fill_whatever_happens(
        self,
        rows: Rows,
        values: Sequence[bytes | None],
        framed: Sequence[Framed | None],
        start: int,
        found: Found,
    ) -> Problems:
        """A record that breaks a whole column would stop its partition for good, so it is found and made invalid."""
        times = rows["time"].copy()
        try:
            return self._fill(rows, self._parse(values, framed), start, found)
        except (CannotDecodeYet, MemoryError):
            raise
        except Exception as error:
            rows["key"], rows["target"], rows["time"], rows["kind"] = 0, 0, times, Kind.IGNORED
            if len(rows) == 1:
                rows["time"], rows["kind"] = 0, Kind.INVALID
                return {0: f"Reading its fields raised {type(error).__name__}"}
        problems = {}
        for place in range(len(rows)):
            alone = slice(place, place + 1)
            of_record = self._fill_whatever_happens(rows[alone], values[alone], framed[alone], start + place, found)
            if of_record:
                problems[place] = of_record[0]
        return problems

    def _fill(self, rows: Rows, parsed: Parsed, start: int, found: Found) -> Problems:
        records, unclaimed, problems = parsed
        tallies: list[tuple[Kind, int, int]] = []
        for reader in self.readers:
            chosen = reader.filter.match_all(records, unclaimed)
            unclaimed ^= chosen
            if reader.exclude:  # What it leaves out stays claimed, so no later reader takes it.
                left_out = reader.exclude.match_any(records, chosen)
                chosen ^= left_out
                tallies.append((reader.kind, int(left_out.sum()), int(chosen.sum())))
            [at] = chosen.nonzero()
            events = reader.pick(records if len(at) == len(chosen) else select(records, chosen), rows["time"][at])
            keys, targets = keys_and_targets(events.ids, events.campaigns, events.ads)
            if events.sorted:
                keys, targets = keys * events.sorted.has_impression, targets * events.sorted.has_campaign
            rows["key"][at], rows["target"][at], rows["time"][at] = keys, targets, events.times
            rows["kind"][at] = events.sorted.kinds if events.sorted else reader.kind
            problems |= {int(at[place]): reason for place, reason in events.problems.items()}
            found.append((start + at, events.optional, events if self._watch else None))
        if problems:
            rows["kind"][list(problems)] = Kind.INVALID
        if (others := (rows["kind"] == Kind.INVALID) | (rows["kind"] == Kind.IGNORED)).any():
            rows["key"][others] = rows["target"][others] = rows["time"][others] = 0
        for kind, excluded, kept in tallies:  # Only now, because a chunk that raises is read again.
            self.excluded[kind] += excluded
            self.kept[kind] += kept
        return problems


def decoders(
    settings: Settings, watch: Callable[[Picked], None] | None = None, clock: Clock | None = None
) -> dict[str, Decoder]:
    """By topic. `watch` is shown the events before their text is hashed away."""
    nameless = not all(format.campaign for format in settings.inputs.values())
    sells = "conversions" in settings.inputs
    readers = [
        (settings.topic(role), EventReader(KINDS[role], format, nameless and role == "impressions", sells))
        for role, format in settings.inputs.items()
    ]
    names: set[str] = set()
    by_topic = {}
    for topic in settings.input_topics:
        catalog = open_catalog(settings, clock or Clock(), names, topic) if settings.schema_registry_url else None
        by_topic[topic] = Decoder([reader for source, reader in readers if source == topic], watch, catalog, names)
    return by_topic
