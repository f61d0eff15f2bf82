"""The first bytes of every journal record.

Kafka finds a topic by its name. So a writer that was frozen during a reshard can still write afterwards, into a
journal that it has never seen. Each record therefore says which journal it is meant for, and readers of another one
pass over it.
"""

import struct
from typing import NamedTuple, Self

from xxhash import xxh3_64_intdigest

from consumer.journal.stored import VERSION

MAGIC = b"ADBJ"
CURRENT = MAGIC + VERSION.to_bytes(2, "little")
FIELDS = struct.Struct("<HqBQI")
SIZE = len(CURRENT) + FIELDS.size
ANY_JOURNAL = 0


class Header(NamedTuple):
    shards: int
    stamp: int
    type: int
    address: int = ANY_JOURNAL
    step: int = 0  # Its place, from 1, among the records with which a reshard fills a shard. Otherwise 0.

    @classmethod
    def of(cls, record: bytes) -> Self:
        return cls(*FIELDS.unpack_from(record, len(CURRENT)))

    def pack(self) -> bytes:
        return CURRENT + FIELDS.pack(*self)


def address_of(journal_id: str) -> int:
    return xxh3_64_intdigest(bytes.fromhex(journal_id))


def as_step(record: bytes, journal_id: str, step: int) -> bytes:
    """A reshard writes its records before their journal exists, and addresses them later."""
    addressed = Header.of(record)._replace(address=address_of(journal_id), step=step)
    return addressed.pack() + record[SIZE:]
