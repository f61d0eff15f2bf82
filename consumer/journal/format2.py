"""Turns what release 0.2.0 stored into today's form. No other module knows how format 2 differs.

Format 1 is first turned into format 2, and then comes through here too.
"""

import json
import math
import struct
from base64 import b64decode, b64encode
from typing import Any

import numpy as np
import zstandard
from numpy.typing import NDArray

from consumer.journal import header, stored
from consumer.journal.carried import CARRIED
from consumer.journal.exported_campaign import Packed
from consumer.journal.rows import row_type
from policies.counts.evidence import Counts
from policies.counts.history import History
from policies.counts.keyed import AD_BITS, AD_MASK, KeyedCounts
from policies.counts.packing import arrays_of, packed
from policies.counts.zone import DAY_MS

VERSION = 2
HEADER = struct.Struct("<4sHHqB")  # magic, version, shards, stamp, type
A_COMMAND, IDS, EVENTS = 1, 2, (0, 3)
COUNTS = struct.Struct("<IIHBq")  # Before the rows of events. It starts with their number and their optional fields.
AFTER_VISITOR = 31  # In a row that has one, which is the first optional field.
BEFORE_IDS, ID_BYTES = 17, 95  # The bytes of such a record before its ids, and those of each id.
IDS_AT_ONCE = 100_000
DELAY_BINS, LATEST, SLOTS = 47, 8, 64  # The lengths of a history's arrays.
DRAWS = ("held_out", "by_visitor", "by_probability")

Json = dict[str, Any]
Groups = dict[str, dict[str, NDArray[Any]]]


def record(value: bytes) -> bytes:
    """Its header named neither a journal nor a step."""
    _, _, shards, stamp, kind = HEADER.unpack_from(value)
    body = value[HEADER.size :]
    if kind == A_COMMAND:
        body = zstandard.compress(json.dumps(command(json.loads(zstandard.decompress(body)))).encode())
    elif kind == IDS:
        body = body[:BEFORE_IDS] + _todays_ids(body[BEFORE_IDS:])
    elif kind in EVENTS:
        body = _todays_events(body)
    return header.Header(shards, stamp, kind).pack() + body


def _todays_events(body: bytes) -> bytes:
    """A visitor's hash had only its low 16 bits."""
    count, optional, *_ = COUNTS.unpack_from(body)
    if not optional & 1:
        return body
    size = row_type(optional).itemsize - 2
    rows = np.frombuffer(body, np.uint8, count * size, COUNTS.size).reshape(count, size)
    return (
        body[: COUNTS.size]
        + np.insert(rows, [AFTER_VISITOR] * 2, 0, axis=1).tobytes()
        + body[COUNTS.size + rows.size :]
    )


def _todays_ids(ids: bytes) -> bytes:
    """Fields have since been added at the end of each."""
    rows = np.frombuffer(ids, np.uint8).reshape(-1, ID_BYTES)
    return np.pad(rows, ((0, 0), (0, CARRIED.itemsize - ID_BYTES))).tobytes()


def _todays_exported_ids(text: str) -> str:
    """If they are damaged, they stay as they are, and are refused like any others."""
    packer, unpacker = zstandard.ZstdCompressor().compressobj(), zstandard.ZstdDecompressor().decompressobj()
    try:
        ids = unpacker.decompress(b64decode(text))
        starts = range(0, len(ids), IDS_AT_ONCE * ID_BYTES)
        parts = [packer.compress(_todays_ids(ids[start : start + starts.step])) for start in starts]
    except (ValueError, zstandard.ZstdError):
        return text
    return b64encode(b"".join([*parts, packer.flush()])).decode() if unpacker.eof else text


def command(fields: Json) -> Json:
    if fields.get("kind") == "delete" and "campaign" in fields:  # It took one name.
        others = {key: value for key, value in fields.items() if key != "campaign"}
        return others | {"campaigns": [fields["campaign"]]}
    return _with_todays_histories(fields) if fields.get("kind") == "import" else fields


def export(file: Json) -> Json:
    try:
        ids = {"ids": _todays_exported_ids(file["ids"])} if file.get("ids") else {}
        return _with_todays_histories(file) | ids | {"format": stored.VERSION}
    except (AttributeError, IndexError, KeyError, TypeError, ValueError, zstandard.ZstdError) as error:
        raise ValueError("a campaign or its `history` is damaged") from error


def snapshot(facts: Json, groups: Groups) -> tuple[Json, Groups]:
    """The facts were one list. All histories shared their arrays, and the tables of draws had some of their own."""
    arrays, nothing = groups["histories"], np.zeros(0, np.int64)
    histories = _histories_in(arrays.pop("shapes", nothing), arrays.pop("values", nothing))
    contents = json.loads(arrays.pop("table_contents", nothing).tobytes() or b"[]")
    for number, place in arrays.pop("draw_tables", nothing).reshape(-1, 2).tolist():
        periods, kinds, ads = histories[number].counts.shape
        contents.append([number, f"draws.{DRAWS[place]}", (kinds, ads, SLOTS) if place else (periods, kinds)])
    rest = np.append(arrays.pop("table_values", nothing), arrays.pop("draw_values", nothing))
    tables = {number: arrays_of(history) for number, history in histories.items()}
    for number, name, shape in contents:
        table, rest = np.split(rest, [math.prod(shape)])
        tables[number][name] = table.reshape(shape)
    for number, history in histories.items():
        days = tables[number].get("days")
        tables[number]["days"] = days_from_periods(history) if days is None else _whole_days(days)
    each_packed = list(map(packed, tables.values()))
    arrays["numbers"] = np.array(list(tables), np.int64)
    arrays["sizes"] = np.array(list(map(len, each_packed)), np.int64)
    arrays["is_large"] = np.zeros(len(tables), np.bool_)
    arrays["small"] = np.frombuffer(b"".join(each_packed), np.uint8)
    return _facts_by_part(facts), groups


def _facts_by_part(facts: Json) -> Json:
    def taken(*keys: str) -> Json:
        return {key: facts.pop(key) for key in keys if key in facts}

    outline = taken("number", "shards", "offset", "born_ms", "sequence", "prepared", "lock", "pieces", "features")
    if outline.get("lock"):  # These two were kept as the commands that had brought them.
        outline["lock"] = {key: outline["lock"][key] for key in ("token", "by")}
    outline.get("features", {}).pop("kind", None)
    moved = {
        "outline": outline,
        "join": taken("delays", "evicted"),
        "outcomes": facts.pop("ledger"),
        "vocabulary": {"features": facts.pop("vocabulary", {})},
    }
    return facts | moved


def days_from_periods(history: History) -> Counts:
    """Format 1 had no counts by day. A day that shares a period with another day is left undated."""
    starts_ms, ends_ms = history.period_bounds_ms()
    first, last = starts_ms // DAY_MS, (ends_ms - 1) // DAY_MS
    shared = {day for start, end in zip(first, last, strict=True) if 0 < start < end for day in range(start, end + 1)}
    dated = (starts_ms > 0) & ~np.isin(first, list(shared))
    periods, kinds, ads = (history.counts * dated[:, None, None]).nonzero()
    days = KeyedCounts()
    days.add(first[periods] << AD_BITS | ads, kinds, history.counts[periods, kinds, ads])
    return days.as_table()


def _whole_days(table: Counts) -> Counts:
    """Format 2 kept rows for such days, and marked each by a further row with every bit of the ad set."""
    days, ads = table[:, 0] >> AD_BITS, table[:, 0] & AD_MASK
    return table[~np.isin(days, days[ads == AD_MASK])]


def _histories_in(shapes: Counts, values: Counts) -> dict[int, History]:
    """Without their parts, and only to be read."""
    histories = {}
    for number, last_click_ms, level, periods, ads in shapes.reshape(-1, 5).tolist():
        shape = periods, 2, ads
        delays, latest, starts, counts, values = np.split(
            values, np.cumsum([DELAY_BINS, LATEST, periods, math.prod(shape)])
        )
        histories[number] = History(starts, counts.reshape(shape), delays, latest, last_click_ms, level)
    return histories


def _with_todays_histories(holder: Json) -> Json:
    """Takes an export or an import command."""
    campaigns = {
        name: campaign | {"history": _history(campaign["history"])} if campaign.get("history") else campaign
        for name, campaign in holder.get("campaigns", {}).items()
    }
    return holder | {"campaigns": campaigns} if campaigns else holder


def _history(old: Json) -> Json:
    """The tables of draws were keys of their own, and it had no days if it came from format 1."""
    ads, tables = old.get("table_ads") or list(old["counts"]), {}
    if old.get("held_out"):
        tables["draws.held_out"] = np.array(old["held_out"], np.int64).T
    for name in DRAWS[1:]:
        if old.get(name):
            by_ad = [old[name].get(ad, [[0] * SLOTS] * 2) for ad in ads]
            tables[f"draws.{name}"] = np.array(by_ad, np.int64).swapaxes(0, 1)
    if "days" in old.get("tables", {}):
        tables["days"] = _whole_days(Packed(**old["tables"]["days"]).unpack())
    elif old["starts"] and ads:
        counts = np.array([old["counts"][ad] for ad in ads], np.int64).T
        history = History(np.array(old["starts"]), counts, latest=np.sort(old["latest"]), level=old["level"])
        tables["days"] = days_from_periods(history)
    all_tables = old.get("tables", {}) | {name: Packed.of(table).model_dump() for name, table in tables.items()}
    kept = {key: value for key, value in old.items() if key not in DRAWS}
    return kept | {"tables": all_tables, "table_ads": ads if all_tables else []}
