"""Who saw an impression, by the id that their orders carry. Only a hash of 64 bits is kept."""

from consumer.config.event_fields import visitor
from consumer.config.event_fields.field import EventField

FIELD = EventField("customer", "<u8", "text or an integer", visitor.read, visitor.long_hashes)
