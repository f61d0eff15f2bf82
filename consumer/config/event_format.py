"""Where a company's own events keep our fields, and which records are events at all."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, create_model, field_validator, model_validator

from consumer.config.event_fields import EVENT_FIELDS
from consumer.config.event_fields.field import EventField
from consumer.config.files import Strict
from consumer.config.paths import FIRST_OF, FieldPath, all_choices, checked_path

UNITS_PER_SECOND = {"unix_seconds": 1, "unix_ms": 10**3, "unix_us": 10**6, "unix_ns": 10**9}
# The keys with which other tools' filters compare. Here they would be read as one more step of the path.
COMPARISON = re.compile(
    r"[$!<>=~].*|not|(not[-_ ]?)?(in|is|eq|equals?|like|contains|exists|match(es)?|regexp?|(any|one|none|all)[-_ ]?of)"
    r"|neq?|nin|[gl][te]e?|min|max|between|prefix|suffix|(starts|ends)[-_ ]?with|anything-but|except|(ex|in)cludes?"
    r"|op|operator",
    re.IGNORECASE,
)


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


Paths = Annotated[list[FieldPath], Field(min_length=1), BeforeValidator(_listed)]
ValuesByPath = dict[str, Annotated[list[bool | int | str], Field(min_length=1), BeforeValidator(_listed)]]


if TYPE_CHECKING:
    _PathsOfFields = Strict
else:
    _PathsOfFields = create_model(
        "PathsOfFields", __base__=Strict, **{field.name: (FieldPath, field.name) for field in EVENT_FIELDS}
    )


class EventFormat(_PathsOfFields):
    impression_id: Paths = ["impression_id"]
    campaign: Annotated[list[FieldPath], BeforeValidator(_listed)] = ["campaign"]  # Empty if the events name none.
    ad: Paths = ["ad"]
    context: FieldPath | dict[str, FieldPath] = "context"  # An object that holds the features, or each one's path.
    eligible: FieldPath = "eligible"
    conversion_id: Paths = ["conversion_id"]
    refund_id: Paths = ["refund_id"]
    value: FieldPath = "value"
    currency: FieldPath = "currency"
    separator: str = ":"  # Between the parts of a field that is made of several.
    timestamp: FieldPath = "timestamp"
    timestamp_format: str = "auto"
    timezone: ZoneInfo | None = None  # Of times that name none. Default: UTC.
    filter: ValuesByPath = {}  # A record is of this kind if it matches on every path.
    exclude: ValuesByPath = {}  # One of this kind is ignored if it matches on any path.
    decoder: str | None = None

    @field_validator("filter", "exclude", mode="before")
    @classmethod
    def _dotted_keys(cls, table: Any) -> Any:
        """TOML reads `event.type = "x"` as a table within a table."""
        return dict(_flatten(table, "")) if isinstance(table, dict) else table

    @field_validator("context", mode="before")
    @classmethod
    def _one_path_or_one_for_each_feature(cls, context: Any) -> Any:
        """Otherwise a mistake would be reported once for each of the two forms."""
        if not isinstance(context, dict) or FIRST_OF in context:
            return checked_path(context)
        for feature, path in context.items():
            try:
                checked_path(path)
            except ValueError as error:
                raise ValueError(f"{feature}: {error}") from None
        return context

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

    @property
    def paths(self) -> set[str]:
        return {*self.mapped_paths, *self.exclude}

    @property
    def mapped_paths(self) -> set[str]:
        """Those whose meaning is known. `exclude` may look at any field, such as an unmapped visitor's id."""
        optional = (self.timestamp, self.eligible, *map(self.path_of, EVENT_FIELDS))
        return all_choices([*self.impression_id, *self.campaign, *self.ad, *optional, *self.filter])

    @property
    def order_paths(self) -> set[str]:
        return all_choices([*self.conversion_id, *self.refund_id, self.value, self.currency])

    @property
    def field_paths(self) -> list[FieldPath]:
        """Of every field, whichever kind of event has it."""
        context = self.context.values() if isinstance(self.context, dict) else [self.context]
        parts = [*self.impression_id, *self.campaign, *self.ad, *self.conversion_id, *self.refund_id]
        single = [self.timestamp, self.eligible, self.value, self.currency, *map(self.path_of, EVENT_FIELDS)]
        return [*parts, *single, *context]

    def path_of(self, field: EventField) -> FieldPath:
        path: FieldPath = getattr(self, field.name)
        return path

    def feature_path(self, feature: str) -> tuple[FieldPath, str | None]:
        """The path to its value, or to an object and the key in that."""
        if not isinstance(self.context, dict):
            return self.context, feature
        return (self.context[feature], None) if feature in self.context else ("context", feature)


def compared_as(value: Any) -> str | None:
    """The text by which `filter` and `exclude` compare a value, if they can."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, str | int) else None


def _flatten(table: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        path = prefix + key
        if key == FIRST_OF:
            raise ValueError("first_of is for the path of a field. Here each path is a key, with its values")
        if prefix and COMPARISON.fullmatch(key):
            raise ValueError(
                f"{prefix[:-1]!r} has a table, where a value or a list of values belongs. `filter` keeps the records "
                "with those values and `exclude` leaves them out. Neither can compare in other ways. "
                f'If the events have a field {key!r} there, quote the whole path: "{path}"'
            )
        if value == {}:
            raise ValueError(f"{path!r} has an empty table, where a value or a list of values belongs")
        yield from _flatten(value, f"{path}.") if isinstance(value, dict) else [(path, value)]
