"""Where a company's own events keep our fields, and which records are events at all."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, field_validator, model_validator
from pydantic_core import SchemaValidator, core_schema

from consumer.campaigns import MAX_NAME_LENGTH
from consumer.timestamps import UNITS_PER_SECOND
from consumer.userfiles import Strict

MAX_ID_LENGTH = 1024


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


FieldPath = Annotated[str, Field(min_length=1)]
Paths = Annotated[list[FieldPath], Field(min_length=1), BeforeValidator(_listed)]


class EventFormat(Strict):
    impression_id: Paths = ["impression_id"]
    campaign: Paths = ["campaign"]
    ad: Paths = ["ad"]
    separator: str = ":"  # Between the parts of a field that is made of several.
    timestamp: FieldPath = "timestamp"
    timestamp_format: str = "auto"
    timezone: ZoneInfo | None = None  # Of times that name none. Default: UTC.
    filter: dict[str, Annotated[list[bool | int | str], BeforeValidator(_listed)]] = {}
    decoder: str | None = None

    @field_validator("filter", mode="before")
    @classmethod
    def _dotted_keys(cls, table: Any) -> Any:
        """TOML reads `event.type = "x"` as a table within a table."""
        return dict(_flatten(table, "")) if isinstance(table, dict) else table

    @model_validator(mode="after")
    def _readable_times(self) -> Self:
        pattern = self.timestamp_format
        if pattern != "auto" and pattern not in UNITS_PER_SECOND:
            sample = datetime.fromisoformat("2013-10-21T19:23:00+00:00")
            try:
                works = datetime.strptime(sample.strftime(pattern), pattern).date() == sample.date()
            except Exception:  # A repeated directive raises from the regex engine.
                works = False
            if not works:
                raise ValueError(
                    f"timestamp_format must be auto, {', '.join(UNITS_PER_SECOND)}, or a strptime pattern "
                    "with a date, such as %Y%m%d%H%M%S%f"
                )
        return self

    def matcher(self) -> Callable[[Any], bool]:
        """Whether a decoded record passes the filter. `7` matches `"7"`, as everywhere."""
        rules = [(path, path.split("."), set(map(_text, values))) for path, values in self.filter.items()]
        return lambda record: all(_text(_look_up(record, path, steps)) in allowed for path, steps, allowed in rules)

    def validator(self, names: Sequence[str]) -> SchemaValidator:
        """Checks a record and picks the named fields, and the timestamp, out of it."""
        fields = {"timestamp": _field(core_schema.any_schema(), self.timestamp, required=False)}
        for name in names:
            limit = MAX_ID_LENGTH if name == "impression_id" else MAX_NAME_LENGTH
            text = core_schema.str_schema(strict=True, min_length=1, max_length=limit)
            integer = core_schema.int_schema(strict=True, gt=-(2**128), lt=2**128)
            schema = core_schema.union_schema([text, integer], mode="left_to_right")
            fields |= {key: _field(schema, path) for key, path in self.parts(name).items()}
        config = core_schema.CoreConfig(loc_by_alias=False, cache_strings="keys")
        return SchemaValidator(core_schema.typed_dict_schema(fields, config=config), config)

    def parts(self, name: str) -> dict[str, str]:
        """The key that each part of a field gets in a validated event, and its path in the record."""
        paths = _listed(getattr(self, name))
        return {name if len(paths) == 1 else f"{name} {n}": path for n, path in enumerate(paths, 1)}


def _field(schema: core_schema.CoreSchema, path: str, required: bool = True) -> core_schema.TypedDictField:
    """A path's numbers are list positions or keys, and a key may itself hold dots."""
    steps: list[str | int] = [*path.split(".")]
    indexed = [int(step) if at and str(step).isdecimal() else step for at, step in enumerate(steps)]
    alias: str | list[list[str | int]] = [indexed, steps, [path]] if len(steps) > 1 else path
    return core_schema.typed_dict_field(schema, required=required, validation_alias=alias)


def _flatten(table: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        yield from _flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def _look_up(record: Any, path: str, steps: list[str]) -> Any:
    if isinstance(record, Mapping) and path in record:
        return record[path]
    for step in steps:
        if isinstance(record, Mapping):
            record = record.get(step)
        elif isinstance(record, list) and step.isdecimal() and int(step) < len(record):
            record = record[int(step)]
        else:
            return None
    return record


def _text(value: Any) -> str | None:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, str | int) else None
