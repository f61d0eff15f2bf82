"""Turns input records into rows. Every record gives exactly one."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated, Any, NamedTuple, NotRequired

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from adbandit._kafka.api import Batch
from consumer.campaigns import MAX_NAME_LENGTH
from consumer.hashing import ad_target, campaign_target, impression_key
from consumer.journal import Kind

MAX_EVENT_BYTES = 256 << 10
MAX_ID_LENGTH = 1024
EARLIEST_MS = 946_684_800_000  # 2000
LATEST_MS = 7_258_118_400_000  # 2200
ROW = np.dtype([("key", "u8"), ("target", "u8"), ("time", "i8"), ("offset", "i8"), ("kind", "u1")], align=True)


Text = Annotated[str, Field(strict=True, min_length=1)]
Integer = Annotated[int, Field(strict=True, gt=-(2**128), lt=2**128)]
Id = Annotated[Annotated[Text, Field(max_length=MAX_ID_LENGTH)] | Integer, Field(union_mode="left_to_right")]
Name = Annotated[Annotated[Text, Field(max_length=MAX_NAME_LENGTH)] | Integer, Field(union_mode="left_to_right")]


class Click(TypedDict):
    impression_id: Id
    campaign: Name
    timestamp: NotRequired[datetime | None]


class Impression(Click):
    ad: Name


class Rejected(Exception):
    """Dead-letter the record. The message never quotes it."""


class Decoded(NamedTuple):
    rows: NDArray[np.void]
    rejects: list[tuple[int, str]]  # offset, reason


@lru_cache(maxsize=1 << 17)
def _targets(campaign: str | int, ad: str | int | None) -> tuple[int, int]:
    seed = campaign_target(str(campaign))
    return seed, seed if ad is None else ad_target(str(campaign), str(ad))


def _reason(error: ValidationError) -> str:
    problem = error.errors(include_input=False)[0]
    return f"{problem['loc'][0]}: {problem['msg']}" if problem["loc"] else problem["msg"]


class Decoder:
    def __init__(self, kind: Kind) -> None:
        self._kind = kind
        model = Impression if kind == Kind.IMPRESSION else Click
        self._validate: Callable[[bytes], Any] = TypeAdapter(model).validator.validate_json

    def __call__(self, batch: Batch) -> Decoded:
        rows, rejects = [], []
        for offset, time, value in zip(batch.offsets, batch.timestamps, batch.values, strict=True):
            try:
                if not value or len(value) > MAX_EVENT_BYTES:
                    raise Rejected("The value is over 256 KiB" if value else "The value is null or empty")
                event = self._validate(value)
                if when := event.get("timestamp"):
                    time = round((when if when.tzinfo else when.replace(tzinfo=UTC)).timestamp() * 1000)
                if not EARLIEST_MS <= time < LATEST_MS:
                    raise Rejected("timestamp: not between the years 2000 and 2200")
                seed, target = _targets(event["campaign"], event.get("ad"))
                key = impression_key(str(event["impression_id"]).encode(), seed)
                rows.append((key, target, time, offset, self._kind))
            except (ValidationError, Rejected) as error:
                rejects.append((offset, _reason(error) if isinstance(error, ValidationError) else str(error)))
                rows.append((0, 0, 0, offset, Kind.INVALID))
        return Decoded(np.array(rows, ROW), rejects)
