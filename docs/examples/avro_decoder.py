"""A decoder for Avro behind Confluent's five-byte header. Needs `pip install fastavro`."""

import io
from typing import Any

import fastavro

# Writer schemas by their id in the schema registry.
SCHEMAS = {
    7: fastavro.parse_schema(
        {
            "type": "record",
            "name": "AdEvent",
            "fields": [
                {"name": "impression_id", "type": "long"},
                {"name": "campaign", "type": "string"},
                {"name": "ad", "type": ["null", "string"], "default": None},
                {"name": "timestamp", "type": {"type": "long", "logicalType": "timestamp-millis"}},
            ],
        }
    )
}


def decode(value: bytes) -> Any:
    schema = SCHEMAS[int.from_bytes(value[1:5], "big")]
    return fastavro.schemaless_reader(io.BytesIO(value[5:]), schema, None)
