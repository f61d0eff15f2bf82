"""Fetches the schemas of one topic, with those that they refer to."""

import math
import re
from collections.abc import Set
from typing import Any
from urllib.parse import quote
from uuid import UUID

from confluent_kafka.schema_registry.error import SchemaRegistryError

from adbandit._errors import CannotDecodeYet
from consumer.clock import Clock
from consumer.config.event_fields import customer
from consumer.config.settings import Settings
from consumer.decoding.registry.avro import avro_reader
from consumer.decoding.registry.catalog import LAG_SECONDS
from consumer.decoding.registry.connection import RegistryConnection, waiting_on_failure
from consumer.decoding.registry.descriptors import BadSchema
from consumer.decoding.registry.protobuf import ProtobufReader
from consumer.decoding.registry.wire import SchemaId, SchemaReader, number

NOT_FOUND_CODES = range(40400, 40500)  # A registry's own. A wrong path or a proxy gives another code, or none.
CONTEXT = re.compile(r":\.[^:]*:")  # The start of a subject such as ":.eu:clicks-value".
RIGHTS_SECONDS = LAG_SECONDS / 2  # How long what was learnt of the login's rights is relied on.

RegistryReply = dict[str, Any]  # A schema, as the registry's API gives it.


class RegistryClient:
    def __init__(self, settings: Settings, clock: Clock, names: Set[str], topic: str) -> None:
        """`names` are the fields that some path goes through. More may be added to them later."""
        self._connection, self._clock, self._names = RegistryConnection(settings), clock, names
        self._subject = f"{topic}-value"
        never_zero = [*settings.conversions.conversion_id, *settings.conversions.refund_id]
        for format in settings.inputs.values():
            never_zero += [format.timestamp, format.path_of(customer.FIELD)]
        self._never_zero = {path.split(".")[-1] for path in never_zero}
        self._doubtful_ids = range(0)
        self._rights_checked_at = -math.inf

    def fetch(self, id: SchemaId) -> SchemaReader | None:
        """None only on the word of a registry that it has no such schema."""
        references: dict[str, str] = {}
        with waiting_on_failure():
            schema = self._by_id(id)
            if schema is None:
                self._wait_if_hidden(id)
                return None
            text = _text(schema)
            kind = schema.get("schemaType") or "AVRO"
            if kind != "JSON":
                self._follow(schema, references, set())
        return self._reader(kind, text, references)

    def _by_id(self, id: SchemaId) -> RegistryReply | None:
        if number(id) is not None:
            # Each context numbers its own schemas, and the subject tells the registry which one is meant.
            return self._find(f"schemas/ids/{number(id)}", subject=self._subject)
        try:
            return self._find(f"schemas/guids/{UUID(bytes=id[1:])}")
        except SchemaRegistryError as error:
            if error.http_status_code == 404:  # A registry that predates GUIDs has no code of its own for them.
                return None
            raise

    def _by_subject(self, subject: str, version: object = "latest", **query: str) -> RegistryReply | None:
        try:
            return self._find(f"subjects/{quote(subject, safe='')}/versions/{quote(str(version), safe='')}", **query)
        except SchemaRegistryError as error:
            if error.http_status_code == 403:
                raise CannotDecodeYet(f"The schema registry's login needs the right to read {subject!r}.") from None
            raise

    def _find(self, path: str, **query: str) -> RegistryReply | None:
        """None if the registry says that there is no such thing."""
        try:
            return dict(self._connection.get(path, **query))
        except SchemaRegistryError as error:
            if error.http_status_code == 404 and error.error_code in NOT_FOUND_CODES:
                return None
            raise

    def _wait_if_hidden(self, id: SchemaId) -> None:
        """Karapace answers for a schema that the login may not read as it does for one that does not exist."""
        now = self._clock.monotonic()
        if now >= self._rights_checked_at + RIGHTS_SECONDS:
            self._doubtful_ids = self._ids_that_may_be_hidden()
            self._rights_checked_at = now
        numeric = number(id)
        if numeric is not None and numeric in self._doubtful_ids:
            raise CannotDecodeYet(
                f"The schema registry may be hiding the schema {numeric}. Give its login the right to read that "
                f"schema's subject, usually {self._subject!r}. If the schema is gone for good, register any schema "
                f"under {self._subject!r}."
            )

    def _ids_that_may_be_hidden(self) -> range:
        """There are none if the login can read the topic's subject. Otherwise, any that was given out may be."""
        if self._by_subject(self._subject):
            return range(0)
        subjects = self._connection.get("subjects")
        if not subjects:
            raise CannotDecodeYet(
                f"The schema registry shows no subjects. Check schema_registry_url, and that its login has the right "
                f"to read {self._subject!r}. If the registry is meant to be empty, register any schema there."
            )
        readable = self._by_subject(subjects[0]) or {}
        answer = self._connection.get(f"schemas/ids/{int(readable['id'])}", subject=subjects[0], fetchMaxId="true")
        return range(1, (answer.get("maxId") or 0) + 1)

    def _follow(self, schema: RegistryReply, texts: dict[str, str], seen: set[str]) -> None:
        """Adds each schema to `texts` after those that it refers to."""
        for reference in schema.get("references") or ():
            name = reference["name"]
            if name in seen:
                continue
            seen.add(name)
            subject = _in_context_of(schema, reference["subject"])
            referred = self._by_subject(subject, reference.get("version") or "latest", deleted="true")
            if referred is None:  # The id is a real one, so the record is not to blame.
                raise CannotDecodeYet(
                    f"The schema registry does not show a schema that another refers to. "
                    f"Restore it, or give the login the right to read {subject!r}."
                )
            self._follow(referred, texts, seen)
            texts[name] = _text(referred)

    def _reader(self, kind: str, text: str, references: dict[str, str]) -> SchemaReader:
        try:
            if kind == "AVRO":
                return SchemaReader(avro_reader(text, references.values(), self._names), "Avro")
            if kind == "PROTOBUF":
                return SchemaReader(ProtobufReader(text, references, self._names, self._never_zero), "Protobuf")
        except CannotDecodeYet:
            raise
        except Exception as error:
            cause = error if isinstance(error, BadSchema) else type(error).__name__
            return SchemaReader(problem=f"The registry's {kind} schema cannot be loaded ({cause})")
        # JSON is read without its schema, so no $ref is ever followed.
        return (
            SchemaReader()
            if kind == "JSON"
            else SchemaReader(problem="The schema is not Avro, Protobuf or JSON Schema")
        )


def _in_context_of(schema: RegistryReply, subject: str) -> str:
    """A reference that names no context means that of the schema which makes it."""
    context = CONTEXT.match(schema.get("subject") or "")
    if context and not CONTEXT.match(subject):
        return context[0] + subject
    return subject


def _text(schema: RegistryReply) -> str:
    text = schema.get("schema")
    if not text or not isinstance(text, str):
        raise TypeError("The answer holds no schema")
    return text
