"""Tells from the settings whether the workers would read an event that has adbandit's own fields."""

from consumer.config.event_format import EventFormat
from consumer.config.paths import FieldPath, choices
from consumer.config.settings import Settings
from consumer.web.decisions.messages import EVENT_TYPES

READ_OF_A_CLICK = ("impression_id", "campaign", "timestamp")
READS_MILLISECONDS = ("auto", "unix_ms")


def obstacle(settings: Settings, kind: str) -> str | None:
    """Why events of this kind cannot be sent, if they cannot."""
    if kind not in settings.inputs:
        return "No conversions are read, because conversions_topic is not set. Set it for the workers and for `serve`."
    format = settings.inputs[kind]
    start = f"The workers would not read {kind} as `serve` writes them, because of"
    instead = "Write them to Kafka yourself, in your own format."
    if format.decoder or format.filter:
        return f"{start} {kind}.{'decoder' if format.decoder else 'filter'} in the settings. {instead}"
    if format.timestamp_format not in READS_MILLISECONDS:
        return f"{start} {kind}.timestamp_format in the settings. {instead}"
    for field in READ_OF_A_CLICK if kind == "clicks" else EVENT_TYPES[kind].__struct_fields__:
        if not _is_read(format, field):
            both = f'{field} = {{ first_of = ["YOUR.PATH", "{field}"] }}'
            return f"{start} {kind}.{field} in the settings. To have both forms read, set {both}."
    return None


def _is_read(format: EventFormat, field: str) -> bool:
    mapped: FieldPath | list[FieldPath] | dict[str, FieldPath] = getattr(format, field)
    if isinstance(mapped, dict):  # Each feature has a path of its own.
        return all(f"{field}.{feature}" in choices(path) for feature, path in mapped.items())
    parts = mapped if isinstance(mapped, list) else [mapped]
    return all(field in choices(part) for part in parts) and len(parts) <= 1  # With none, it is not needed.
