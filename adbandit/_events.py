"""The events that the client sends, in the form that docs/events.md gives."""

import json
import os
import re
import time
from itertools import islice
from typing import Any

from adbandit._context import as_text
from adbandit._draw import Choice
from adbandit._money import as_decimal, micros_of

LONGEST_ID, LONGEST_NAME = 1024, 256
MOST_FEATURES = 40  # However long they are, the event stays within the workers' limit.
MOST_ELIGIBLE, MOST_ELIGIBLE_BYTES = 1000, 8000
TOO_MANY = "too many"  # In place of a longer list of eligible ads.

_SURROGATE = re.compile("[\ud800-\udfff]")
_encode = json.JSONEncoder(separators=(",", ":")).encode


def new_id() -> str:
    return os.urandom(16).hex()


def impression(choice: Choice, impression_id: str | int, customer: str | int | None = None) -> bytes:
    if not isinstance(choice, Choice) or choice.campaign is None:
        raise TypeError("impression() takes a Choice that choose() or choose_many() returned")
    fields = {"ad": choice.ad, "probability": choice.probability, "holdout": choice.holdout}
    texts = ((as_text(feature), as_text(value)) for feature, value in (choice.context or {}).items())
    context = dict(islice(((feature, value) for feature, value in texts if feature and value), MOST_FEATURES))
    optional: dict[str, Any] = {"visitor": choice.visitor, "page_slot": choice.slot, "context": context or None}
    if ads := choice.eligible:
        fits = len(ads) <= MOST_ELIGIBLE and len(_encode(ads)) <= MOST_ELIGIBLE_BYTES
        optional["eligible"] = ads if fits else TOO_MANY
    optional["customer"] = _customer(customer)
    return _event(choice.campaign, _id("impression_id", impression_id), fields | optional)


def click(campaign: str | int | None, impression_id: str | int) -> bytes:
    return _event(campaign, _id("impression_id", impression_id), {})


def conversion(
    campaign: str | int | None,
    impression_id: str | int | None,
    conversion_id: str | int | None,
    value: Any,
    currency: str | None,
    customer: str | int | None = None,
    refund_id: str | int | None = None,
) -> bytes:
    try:
        amount = None if value is None else as_decimal(micros_of(value))
    except ValueError as error:
        raise ValueError(f"value: {error}") from None
    fields = {
        "customer": _customer(customer),
        "conversion_id": _optional_id("conversion_id", conversion_id),
        "refund_id": _optional_id("refund_id", refund_id),
        "value": None if amount is None else float(amount),  # Its 15 digits survive.
        "currency": None if currency is None else _currency(currency),
    }
    is_refund = amount is not None and amount < 0
    if refund_id is not None and not is_refund:
        raise ValueError("refund_id is for a refund, whose value must be negative")
    if impression_id is None and is_refund and conversion_id is None:
        raise ValueError("a refund needs its order's conversion_id or impression_id")
    if impression_id is None and not is_refund and fields["customer"] is None:
        raise ValueError("an order needs an impression_id or a customer")
    return _event(campaign, _optional_id("impression_id", impression_id), fields)


def _event(campaign: str | int | None, impression_id: str | None, fields: dict[str, Any]) -> bytes:
    """It is dated now, since it may wait in the buffer for longer than a click's window."""
    event = {
        "impression_id": impression_id,
        "campaign": None if campaign is None else _text("campaign", campaign, LONGEST_NAME),
        **fields,
        "timestamp": time.time_ns() // 1_000_000,
    }
    return _encode({name: value for name, value in event.items() if value is not None}).encode()


def _currency(value: object) -> str:
    if not isinstance(value, str) or len(value) != 3 or not (value.isascii() and value.isalpha()):
        raise ValueError('currency must be three letters, such as "EUR"')
    return value


def _customer(value: object) -> str | None:
    """An empty one is nobody, as an empty key is."""
    return None if value == "" else _optional_id("customer", value)


def _optional_id(name: str, value: object) -> str | None:
    return None if value is None else _id(name, value)


def _id(name: str, value: object) -> str:
    return _text(name, value, LONGEST_ID)


def _text(name: str, value: object, longest: int) -> str:
    if value is None or isinstance(value, bytes | bool | float) or not 0 < len(text := str(value)) <= longest:
        raise ValueError(f"{name} must be text of 1 to {longest:,} characters, or an integer")
    if not text.isascii() and _SURROGATE.search(text):
        raise ValueError(f"{name} must be valid Unicode, without surrogates")
    return text
