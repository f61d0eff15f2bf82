"""An impression's place among the ads that were drawn together, from 1."""

from typing import Any

from consumer.config.event_fields.field import EventField

LAST_SLOT = 12  # Later ones count as this.


def _read(value: Any) -> int | None:
    return min(value, LAST_SLOT) if type(value) is int and value > 0 else None


FIELD = EventField("page_slot", "u1", "a whole number from 1", _read)
