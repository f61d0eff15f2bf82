"""The part of `check` that looks at whether impressions give the fields that make the answers right."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from adbandit._events import TOO_MANY
from consumer.config.event_fields import EVENT_FIELDS, visitor
from consumer.config.event_format import EventFormat
from consumer.decoding.eligible import is_list_of_ads

# It is searched for in a path in lower case, with an underscore between its steps.
NAMES_A_PERSON = re.compile(
    r"(user|visitor|customer|member|account|client|device|browser|cookie|anonymous|anon|session|person|viewer)"
    r"_?(pseudo)?_?(id|key|uuid|guid|hash)$|(^|_)(user|visitor|cookie|uid|vid|ifa|idfa|gaid|maid|aaid|buyeruid)$"
)
MOST_DEPTH = 4
LEAST_PEOPLE = 20  # A field with fewer values is more likely an advertiser's account than a person.


def advice(impressions: Sequence[Mapping[str, Any]], format: EventFormat) -> Iterator[str]:
    values: dict[str, list[Any]] = defaultdict(list)
    for record in impressions:
        for path, value in _leaves(record, "", MOST_DEPTH):
            values[path].append(value)
    for field in EVENT_FIELDS:
        path = format.path_of(field)
        given = values.get(path, [])
        if senseless := sum(field.read(value) is None for value in given):
            yield f"In {senseless:,} of {len(given):,} impressions, {path} is not {field.expected}, and is ignored."
    yield from _eligible_advice(impressions, format)
    has_visitors = bool(values.get(format.path_of(visitor.FIELD)))
    if not has_visitors and (likely := _likely_visitor(values, len(impressions), format)):
        yield (
            f"{likely} looks like the id of a visitor. Repeat visitors can make false winners unless it is mapped: "
            f"set visitor = {json.dumps(likely)} under [impressions]."
        )


def _eligible_advice(impressions: Sequence[Mapping[str, Any]], format: EventFormat) -> Iterator[str]:
    given = senseless = without_own_ad = 0
    for record in impressions:
        leaves = dict(_leaves(record, "", MOST_DEPTH))
        ads = leaves.get(format.eligible)
        if ads is None or ads in ([], TOO_MANY):
            continue
        given += 1
        shown = [leaves.get(path) for path in format.ad]
        if not is_list_of_ads(ads):
            senseless += 1
        elif None not in shown and format.separator.join(map(str, shown)) not in map(str, ads):
            without_own_ad += 1
    for count, fault in ((senseless, "is not a list of ads"), (without_own_ad, "lacks the ad that was shown")):
        if count:
            yield f"In {count:,} of {given:,} impressions, {format.eligible} {fault}, and cannot be used."


def _likely_visitor(values: dict[str, list[Any]], records: int, format: EventFormat) -> str | None:
    """One whose values repeat is likelier than one whose values never do, and a person likelier than a session."""
    candidates = []
    for path, own in values.items():
        ids = [id for value in own if (id := visitor.read(value))]
        named = NAMES_A_PERSON.search(re.sub(r"[^a-z]+", "_", path.lower()))
        if (
            named
            and path not in format.mapped_paths
            and len(ids) >= records / 4
            and len(set(ids)) >= min(LEAST_PEOPLE, records)
        ):
            candidates.append(("session" in path.lower(), len(set(ids)) == len(ids), -len(set(ids)), path))
    return min(candidates)[-1] if candidates else None


def _leaves(record: Mapping[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, Mapping) and depth:
            yield from _leaves(value, f"{prefix}{key}.", depth - 1)
        if value is not None:
            yield f"{prefix}{key}", value
