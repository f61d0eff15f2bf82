"""What the /v1 routes take and give. The OpenAPI document is made from these types."""

from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType

from adbandit._events import LONGEST_ID, LONGEST_NAME, MOST_FEATURES
from consumer.web.decisions.ofrep import MAX_KEY_LENGTH

MAX_COUNT = 100
MAX_EVENTS = 10_000  # In all the lists of a batch.

Name = Annotated[str, Meta(min_length=1, max_length=LONGEST_NAME)] | int
Id = Annotated[str, Meta(min_length=1, max_length=LONGEST_ID)] | int
OptionalId = Annotated[str, Meta(max_length=LONGEST_ID)] | int | None  # An empty one is none.


class DecisionRequest(Struct, forbid_unknown_fields=True):
    campaign: Name
    key: Annotated[
        Annotated[str, Meta(max_length=MAX_KEY_LENGTH)] | int | None,
        Meta(description="The visitor, who then keeps their ad. Without it, each draw is random."),
    ] = None
    # Go writes an empty slice as null, so null must not stand for every ad.
    eligible: (
        Annotated[list[str | int], Meta(description="The ads that may be shown. Leave it out to allow all.")]
        | UnsetType
    ) = UNSET
    context: Annotated[
        Annotated[dict[str, Any], Meta(max_length=MOST_FEATURES)] | None,
        Meta(description="The visitor's value of each feature."),
    ] = None
    customer: Annotated[OptionalId, Meta(description="The id that their orders carry. Only `record` uses it.")] = None
    count: Annotated[int, Meta(ge=1, le=MAX_COUNT, description="How many different ads to draw.")] = 1
    record: Annotated[bool, Meta(description="Whether the server sends an impression for each choice.")] = False


class Choice(Struct, omit_defaults=True):
    """An ad to show. Its fields are those of its impression."""

    ad: str
    probability: float
    holdout: bool
    impression_id: str
    visitor: Annotated[str, Meta(description="A hash of the key, if there was one.")] = ""
    page_slot: Annotated[int, Meta(description="From 1, if `count` was above 1.")] = 0


class Decision(Struct, omit_defaults=True):
    choices: Annotated[list[Choice], Meta(description="Empty if there is nothing to show.")]
    reason: Annotated[str, Meta(description="`unknown_campaign` if that is why there is nothing to show.")] = ""


class Event(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    timestamp: Annotated[
        str | int | float | None,
        Meta(description="ISO 8601, or Unix seconds or milliseconds. By default, when the server gets the event."),
    ] = None
    customer: OptionalId = None


class Impression(Event, kw_only=True):
    impression_id: Id
    campaign: Name
    ad: Name
    visitor: str | int | None = None
    probability: Annotated[float, Meta(gt=0, le=1)] | None = None
    holdout: bool | None = None
    page_slot: Annotated[int, Meta(ge=1)] | None = None
    context: dict[str, Any] | None = None
    eligible: list[str | int] | Annotated[str, Meta(pattern="^too many$")] | None = None


class Click(Event, kw_only=True):
    """It needs its `campaign`, unless the workers are set to do without. `ad` and `customer` are ignored."""

    impression_id: Id
    campaign: Name | None = None
    ad: Name | None = None


class Conversion(Event, kw_only=True):
    """An order, or with a negative `value` a refund.

    An order needs `impression_id` and `campaign`, or else `customer` with `conversion_id` or `timestamp`.
    A refund needs its order's `conversion_id`, or else `impression_id` and `campaign`.
    """

    impression_id: OptionalId = None
    campaign: Annotated[str, Meta(max_length=LONGEST_NAME)] | int | None = None
    conversion_id: OptionalId = None
    refund_id: OptionalId = None
    value: int | float | str | None = None
    currency: str | None = None


class EventBatch(Struct, forbid_unknown_fields=True):
    impressions: list[Impression] | None = None
    clicks: list[Click] | None = None
    conversions: list[Conversion] | None = None


class Receipt(Struct):
    accepted: Annotated[int, Meta(description="How many events Kafka now has. It is all of the batch.")]


EVENT_TYPES: dict[str, type[Event]] = {"impressions": Impression, "clicks": Click, "conversions": Conversion}
