"""The part of `check` that looks at whether impressions give the fields that make the answers right."""

from collections.abc import Iterator

from adbandit._events import TOO_MANY
from consumer.admin.check.whole_records import LEAST_PEOPLE, NAMES_A_PERSON, WholeRecords, as_words
from consumer.config.event_fields import EVENT_FIELDS, customer, visitor
from consumer.config.event_format import EventFormat
from consumer.config.paths import all_choices, as_toml
from consumer.decoding.eligible import is_list_of_ads


def advice(impressions: WholeRecords, format: EventFormat, reads_customers: bool) -> Iterator[str]:
    has_visitors = False
    for field in EVENT_FIELDS:
        if field is customer.FIELD and not reads_customers:
            continue
        path = format.path_of(field)
        given = [value for value in impressions.at(path) if value is not None]
        if senseless := sum(field.read(value) is None for value in given):
            yield f"In {senseless:,} of {len(given):,} impressions, {path} is not {field.expected}, and is ignored."
        if given and field in (visitor.FIELD, customer.FIELD):
            has_visitors = True
    yield from _eligible_advice(impressions, format)
    if not has_visitors and (likely := _likely_visitor(impressions, format, reads_customers)):
        yield (
            f"{likely} looks like the id of a visitor. Repeat visitors can make false winners unless it is mapped: "
            f"set visitor = {as_toml(likely)} under [impressions]."
        )


def _eligible_advice(impressions: WholeRecords, format: EventFormat) -> Iterator[str]:
    given = senseless = without_own_ad = 0
    for ads, *shown in zip(*map(impressions.at, [format.eligible, *format.ad]), strict=True):
        if ads is None or ads in ([], TOO_MANY):
            continue
        given += 1
        if not is_list_of_ads(ads):
            senseless += 1
        elif None not in shown and format.separator.join(map(str, shown)) not in map(str, ads):
            without_own_ad += 1
    for count, fault in ((senseless, "is not a list of ads"), (without_own_ad, "lacks the ad that was shown")):
        if count:
            yield f"In {count:,} of {given:,} impressions, {format.eligible} {fault}, and cannot be used."


def _likely_visitor(impressions: WholeRecords, format: EventFormat, reads_customers: bool) -> str | None:
    """One whose values repeat is likelier than one whose values never do, and a person likelier than a session."""
    candidates, records, mapped = [], len(impressions.records), format.mapped_paths
    if not reads_customers:
        mapped -= all_choices([format.path_of(customer.FIELD)])
    for path in impressions.paths():
        if path in mapped or not NAMES_A_PERSON.search(as_words(path)):
            continue
        ids = [id for value in impressions.at(path) if (id := visitor.read(value))]
        if len(ids) >= records / 4 and len(set(ids)) >= min(LEAST_PEOPLE, records):
            candidates.append(("session" in path.lower(), len(set(ids)) == len(ids), -len(set(ids)), path))
    return min(candidates)[-1] if candidates else None
