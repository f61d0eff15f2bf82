"""Reads Avro, Protobuf and JSON Schema records through a schema registry."""

from collections.abc import Set

from adbandit._errors import AdbanditError
from consumer.clock import Clock
from consumer.config.settings import Settings
from consumer.decoding.registry.catalog import Schemas


def open_catalog(settings: Settings, clock: Clock, names: Set[str], topic: str) -> Schemas:
    """For one topic, since an id may mean another schema in another. Asks the registry nothing, so it may be down."""
    try:
        from consumer.decoding.registry.client import RegistryClient
    except ImportError as error:
        raise AdbanditError(
            f"schema_registry_url needs the extra `registry` ({error}). In a clone, run: pip install '.[registry]'"
        ) from None
    client = RegistryClient(settings, clock, names, topic)
    return Schemas(client.fetch, clock)
