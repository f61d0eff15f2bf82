"""The part of `check` that finds the field by which orders and impressions name the same customer."""

import re
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from consumer.admin.check.whole_records import LEAST_PEOPLE, NAMES_A_PERSON, WholeRecords, as_words
from consumer.config.event_fields import customer, visitor
from consumer.config.event_format import EventFormat
from consumer.config.paths import FieldPath, FirstOf, all_choices, as_toml
from consumer.config.settings import Settings

NAMES_A_BUYER = re.compile(r"(customer|cust|shopper|buyer|loyalty)_?(id|key|no|number|ref)?$|e_?mail")
MOST_CANDIDATES = 30  # On each side.
LEAST_SHARED, LEAST_ID_LENGTH = 3, 6
WORTH_A_CHANGE = 1.1  # Times as many orders.


class Pair(NamedTuple):
    in_impressions: FieldPath
    in_orders: FieldPath
    matched: int  # Orders whose value some impression has.


def advice(impressions: WholeRecords, orders: WholeRecords, settings: Settings) -> Iterator[str]:
    """The orders include the invalid ones, as all are until their customer is mapped."""
    if not impressions.records or not orders.records:
        return
    mapped = [format.path_of(customer.FIELD) for format in (settings.impressions, settings.conversions)]
    now = _pair(impressions, orders, *mapped)
    shown, bought = _candidates(impressions, settings.impressions), _candidates(orders, settings.conversions)
    is_needed = not now.matched and _mostly_without_impression(orders, settings.conversions)
    best = _best_pair(impressions, orders, shown, bought, needs_a_name=not is_needed)
    if best and best.matched > WORTH_A_CHANGE * now.matched:
        text = (
            f"{best.in_impressions} in impressions and {best.in_orders} in conversions look like the same customer: "
            f"{best.matched:,} of {len(orders.records):,} conversions have a value that an impression has."
        )
        if now.matched:
            text += f" As mapped now, {now.matched:,} do."
        yield f"{text} To attribute orders by customer, {_how_to_map(best, now)}."
    elif is_needed:
        yield _by_names_alone(shown, bought, now)


def _by_names_alone(shown: dict[str, set[str]], bought: dict[str, set[str]], now: Pair) -> str:
    text = "Most conversions have no impression id, and no field of theirs shares its values with impressions."
    in_impressions, in_orders = (_likeliest_by_name(candidates) for candidates in (shown, bought))
    if not (in_impressions and in_orders):
        return f"{text} Give both the customer's id, and set `customer` under [impressions] and [conversions]."
    text += f" By their names, {in_impressions} in impressions and {in_orders} in conversions may be the customer."
    text += " Check that both write the id in the same way, or raise --sample."
    if steps := _how_to_map(Pair(in_impressions, in_orders, 0), now):
        text += f" To use them, {steps}."
    return text


def _how_to_map(wanted: Pair, now: Pair) -> str:
    paths = {
        "impressions": (wanted.in_impressions, now.in_impressions),
        "conversions": (wanted.in_orders, now.in_orders),
    }
    steps = [f"set customer = {as_toml(new)} under [{role}]" for role, (new, old) in paths.items() if new != old]
    return ", and ".join(steps)


def _mostly_without_impression(orders: WholeRecords, format: EventFormat) -> bool:
    without = sum(value in (None, "") for value in orders.at(format.impression_id[0]))
    return 2 * without > len(orders.records)


def _ids(records: WholeRecords, path: FieldPath) -> list[str]:
    return [id for value in records.at(path) if (id := customer.FIELD.read(value))]


def _pair(impressions: WholeRecords, orders: WholeRecords, in_impressions: FieldPath, in_orders: FieldPath) -> Pair:
    known = set(_ids(impressions, in_impressions))
    return Pair(in_impressions, in_orders, sum(id in known for id in _ids(orders, in_orders)))


def _names_a_person(path: str) -> bool:
    return bool(NAMES_A_PERSON.search(as_words(path)) or NAMES_A_BUYER.search(as_words(path)))


def _likeliest_by_name(candidates: dict[str, set[str]]) -> str | None:
    named = [path for path in candidates if _names_a_person(path)]
    return min(named, key=lambda path: ("session" in path.lower(), -len(candidates[path])), default=None)


def _candidates(records: WholeRecords, format: EventFormat) -> dict[str, set[str]]:
    """The values of each field that may hold a person. Without a telling name, they must be long and many."""
    of_people = all_choices(map(format.path_of, (visitor.FIELD, customer.FIELD)))
    taken = (format.mapped_paths | format.order_paths) - of_people
    candidates = {}
    for path in set(records.paths()) - taken:
        ids = _ids(records, path)
        distinct = set(ids)
        if not distinct or len(distinct) < min(LEAST_PEOPLE, len(ids) / 2):
            continue
        looks_like_ids = len(distinct) >= len(ids) / 20 and min(map(len, distinct)) >= LEAST_ID_LENGTH
        if path in of_people or _names_a_person(path) or looks_like_ids:
            candidates[path] = distinct
    likeliest = sorted(candidates, key=lambda path: (not _names_a_person(path), -len(candidates[path]), path))
    return {path: candidates[path] for path in likeliest[:MOST_CANDIDATES]}


def _best_pair(
    impressions: WholeRecords,
    orders: WholeRecords,
    shown: dict[str, set[str]],
    bought: dict[str, set[str]],
    needs_a_name: bool,
) -> Pair | None:
    """Names come first, since products and addresses are shared too. A second pair may fill the gaps of the best."""
    ranked = []
    for in_impressions, in_orders in product(shown, bought):
        shared = len(shown[in_impressions] & bought[in_orders])
        names = _names_a_person(in_impressions) + _names_a_person(in_orders)
        if needs_a_name and not names:
            continue
        if shared >= (min(LEAST_SHARED, len(bought[in_orders])) if names else LEAST_PEOPLE):
            ranked.append((-names, -shared, in_impressions, in_orders))
    ranked.sort()
    if not ranked:
        return None
    best = single = _pair(impressions, orders, *ranked[0][2:])
    for names, _, in_impressions, in_orders in ranked[1:MOST_CANDIDATES]:
        if not names:
            break
        both = (ranked[0][2], in_impressions), (ranked[0][3], in_orders)
        for step in (1, -1):
            pair = _pair(impressions, orders, *(_first_of(*paths[::step]) for paths in both))
            if pair.matched > max(best.matched, WORTH_A_CHANGE * single.matched):
                best = pair
    return best


def _first_of(first: str, second: str) -> FieldPath:
    return first if first == second else FirstOf(first_of=(first, second))
