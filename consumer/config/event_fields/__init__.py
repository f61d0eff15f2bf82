"""The optional fields of an impression. field.py says how to write one."""

from consumer.config.event_fields import customer, holdout, page_slot, probability, visitor
from consumer.config.event_fields.field import EventField

# The order is part of the stored format, so a new one goes at the end.
EVENT_FIELDS: list[EventField] = [
    visitor.FIELD,
    probability.FIELD,
    holdout.FIELD,
    page_slot.FIELD,
    customer.FIELD,
]
