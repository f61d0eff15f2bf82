"""A part of a record that is too large for Kafka. The whole takes effect with its last part."""

from typing import Literal

from consumer.journal.stored import Stored


class Piece(Stored):
    kind: Literal["piece"] = "piece"  # It is stored as a command is.
    token: str
    number: int
    of: int
    base64: str
