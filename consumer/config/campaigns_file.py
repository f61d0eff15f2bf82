"""The campaigns file: what users declare."""

import json
import math
import re
from collections import Counter
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from consumer.config.files import Strict, suggest
from consumer.config.limits import NEVER, AdLimits, Dated, ZoneName
from policies.counts.parts.segments import MAX_FEATURES
from policies.counts.zone import DAY_MS, UTC, Zone
from policies.rewards import DEFAULT_REWARD, REWARDS
from policies.serving.registry import DEFAULT_POLICY, POLICIES

MAX_NAME_LENGTH = 256
CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
MAX_ADS = 10_000
MAX_AD_NAME_BYTES = 600_000  # All of a campaign's names must fit in one recommendation.
MAX_ADS_TIMES_FEATURES, MAX_AD_NAME_BYTES_WITH_CONTEXT = 500, 100_000
BYTES_PER_LIMIT = 100  # In a recommendation, besides the ad's name.
MAX_ADS_TIMES_CAPPED = 250_000  # A client may have to divide the traffic anew for each ad that reaches its cap.


def _integer_as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _printable(name: str) -> str:
    if CONTROL.search(name):
        raise ValueError("a name may not hold control characters")
    return name


Name = Annotated[
    str,
    Field(min_length=1, max_length=MAX_NAME_LENGTH),
    BeforeValidator(_integer_as_text),
    AfterValidator(_printable),
    WithJsonSchema({"type": ["string", "integer"], "minLength": 1, "maxLength": MAX_NAME_LENGTH}),
]


Share = Annotated[float, Field(ge=0, le=1)]
Currency = Annotated[str, Field(pattern="^[A-Z]{3}$")]
Rate = Annotated[Decimal, Field(gt=0, le=1_000_000, max_digits=30), WithJsonSchema({"type": ["number", "string"]})]


class CampaignSpec(Dated):
    ELSEWHERE = {
        key: f"It is set for one ad, as in limits.Partner.{key}." for key in AdLimits.model_fields if "max" in key
    }

    ads: Annotated[list[Name], Field(max_length=MAX_ADS)]
    policy: Annotated[str, WithJsonSchema({"enum": list(POLICIES)})] = DEFAULT_POLICY
    window_seconds: Annotated[int, Field(ge=1, le=90 * 86_400)] = 3600
    min_weight: Share | dict[Name, Share] = 0.0  # For every ad, or by name.
    holdout: Share = 0.0  # Of the traffic, which clients serve the control, or else an even split.
    control: Name | None = None  # The ad that results are stated against.
    context: Annotated[list[Name], Field(max_length=MAX_FEATURES)] = []  # Features that may change the best ad.
    reward: Annotated[str, WithJsonSchema({"enum": list(REWARDS), "type": "string"})] = DEFAULT_REWARD.name
    conversion_window_seconds: Annotated[int, Field(ge=1, le=90 * 86_400)] = 7 * 86_400
    view_window_seconds: Annotated[int, Field(ge=0, le=90 * 86_400)] = 0  # For an order that follows no click.
    refund_window_seconds: Annotated[int, Field(ge=1, le=400 * 86_400)] = 90 * 86_400  # From the order.
    currency: Currency | None = None  # Default: that of the first order to name one.
    exchange_rates: dict[Currency, Rate] = {}  # What one unit of each is worth in the campaign's currency.
    seed: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    timezone: ZoneName = UTC.name  # Of its days, its daily caps, and times that name no zone.
    limits: dict[Name, AdLimits] = {}  # By ad.
    after_end: Literal["nothing", "leader"] = "nothing"  # What is served from `ends` on.
    keep_days: Annotated[float, Field(ge=0, le=36_500)] | None = None  # From `ends` until it is deleted.

    @field_validator("ads")
    @classmethod
    def _distinct_and_short(cls, ads: list[str]) -> list[str]:
        if len(set(ads)) < len(ads):
            raise ValueError(f"{Counter(ads).most_common(1)[0][0]!r} is listed more than once")
        if len(json.dumps(ads, ensure_ascii=False).encode()) > MAX_AD_NAME_BYTES:
            raise ValueError(f"the names add up to more than {MAX_AD_NAME_BYTES:,} bytes")
        return ads

    @field_validator("policy", "reward")
    @classmethod
    def _registered(cls, name: str, info: ValidationInfo) -> str:
        known = list(POLICIES if info.field_name == "policy" else REWARDS)
        if name not in known:
            raise ValueError(f"unknown {info.field_name} {name!r}. {suggest(name, known)}")
        return name

    @model_validator(mode="after")
    def _floors_fit(self) -> Self:
        for ad in self.min_weight.keys() - set(self.ads) if isinstance(self.min_weight, dict) else ():
            raise ValueError(f"min_weight names {ad!r}, which is not in ads. {suggest(ad, self.ads)}")
        if self.min_weight and (total := math.fsum(self.floors(self.ads))) > 1 + 1e-9:
            raise ValueError(f"the ads' min_weight values add up to {total:g}, which is more than 1")
        return self

    @model_validator(mode="after")
    def _control_is_an_ad(self) -> Self:
        if self.control is not None and self.control not in self.ads:
            raise ValueError(f"control names {self.control!r}, which is not in ads. {suggest(self.control, self.ads)}")
        return self

    @model_validator(mode="after")
    def _has_the_end_it_refers_to(self) -> Self:
        if not self.ends and (self.after_end != "nothing" or self.keep_days is not None):
            raise ValueError(f"{'after_end' if self.keep_days is None else 'keep_days'} needs `ends`")
        return self

    @model_validator(mode="after")
    def _context_can_be_served(self) -> Self:
        if len(set(self.context)) < len(self.context):
            raise ValueError(f"context lists {Counter(self.context).most_common(1)[0][0]!r} more than once")
        if self.context and not POLICIES[self.policy].takes_context:
            able = " or ".join(f'"{name}"' for name, policy in POLICIES.items() if policy.takes_context)
            raise ValueError(f"the policy {self.policy!r} cannot use context. Remove it, or set policy = {able}")
        if len(self.ads) * len(self.context) > MAX_ADS_TIMES_FEATURES:
            raise ValueError(
                f"with {len(self.ads):,} ads and {len(self.context)} features, its recommendation would be too large "
                f"to publish. Ads times features may be at most {MAX_ADS_TIMES_FEATURES}"
            )
        if self.context and len(json.dumps(self.ads, ensure_ascii=False).encode()) > MAX_AD_NAME_BYTES_WITH_CONTEXT:
            raise ValueError(f"with context, the ads' names may add up to {MAX_AD_NAME_BYTES_WITH_CONTEXT:,} bytes")
        return self

    @model_validator(mode="after")
    def _reward_can_be_learned(self) -> Self:
        if not POLICIES[self.policy].takes(REWARDS[self.reward]):
            able = [name for name, policy in POLICIES.items() if policy.takes(REWARDS[self.reward])]
            raise ValueError(f"the policy {self.policy!r} cannot learn {self.reward}. Choose from: {', '.join(able)}")
        return self

    @model_validator(mode="after")
    def _rates_have_a_currency(self) -> Self:
        if self.exchange_rates and not self.currency:
            raise ValueError("exchange_rates needs `currency`, the one that they convert into")
        if self.exchange_rates.get(self.currency or "", 1) != 1:
            raise ValueError(f"exchange_rates gives a rate other than 1 for {self.currency}, which is its own currency")
        return self

    @model_validator(mode="after")
    def _limits_fit(self) -> Self:
        if not self.limits:
            return self
        for ad in self.limits.keys() - set(self.ads):
            raise ValueError(f"limits names {ad!r}, which is not in ads. {suggest(ad, self.ads)}")
        most = {ad: limits.max_weight for ad, limits in self.limits.items() if limits.max_weight is not None}
        for ad, floor in self.min_weight.items() if isinstance(self.min_weight, dict) else ():
            if floor > most.get(ad, 1):
                raise ValueError(f"{ad!r} has a min_weight of {floor:g}, which is above its max_weight of {most[ad]:g}")
        if len(most) == len(self.ads) and (total := math.fsum(most.values())) < 1 - 1e-9:
            raise ValueError(f"the ads' max_weight values add up to {total:g}, which leaves traffic without an ad")
        capped = sum(limits.has_cap for limits in self.limits.values())
        if capped * len(self.ads) > MAX_ADS_TIMES_CAPPED:
            raise ValueError(
                f"{capped:,} of its {len(self.ads):,} ads have caps. "
                f"Ads times capped ads may be at most {MAX_ADS_TIMES_CAPPED:,}"
            )
        names = json.dumps([*self.ads, *self.limits], ensure_ascii=False).encode()
        if len(names) + BYTES_PER_LIMIT * len(self.limits) > MAX_AD_NAME_BYTES:
            raise ValueError(
                f"with limits on {len(self.limits):,} ads, its recommendation would be too large to publish. "
                "Use fewer limits or shorter names"
            )
        return self

    def check_dates(self) -> Self:
        """Only for what users apply. A zone's rules may change, and a stored campaign must still load then."""
        self.check_times(self.zone)
        campaign_start, campaign_end = self.bounds_ms(self.zone)
        for ad, limits in self.limits.items():
            try:
                limits.check_times(self.zone)
            except ValueError as error:
                raise ValueError(f"limits.{ad}: {error}") from None
            start, end = limits.bounds_ms(self.zone)
            if start >= campaign_end:
                raise ValueError(f"{ad!r} starts at {limits.starts}, after the campaign ends at {self.ends}")
            if end <= campaign_start:
                raise ValueError(f"{ad!r} ends at {limits.ends}, before the campaign starts at {self.starts}")
        return self

    @property
    def has_limits(self) -> bool:
        return bool(self.limits or self.starts or self.ends)

    @property
    def zone(self) -> Zone:
        return Zone(self.timezone)

    @property
    def expiry_ms(self) -> int:
        """When its `keep_days` are over."""
        return NEVER if self.keep_days is None else self.bounds_ms(self.zone)[1] + round(self.keep_days * DAY_MS)

    def floors(self, ads: list[str]) -> list[float]:
        given = self.min_weight
        return [given.get(ad, 0) for ad in ads] if isinstance(given, dict) else [given] * len(ads)


class Counting(Strict):
    """Settings that change counts. They travel through the journal, so every worker agrees on them."""

    grace_seconds: Annotated[int, Field(ge=0, le=90 * 86_400)] = 900
    clock_tolerance_seconds: Annotated[int, Field(ge=0, le=86_400)] = 60
    max_remembered_ids: Annotated[int, Field(ge=1, le=1_000_000_000)] = 32_000_000
    max_clicked_ids: Annotated[int, Field(ge=1, le=100_000_000)] = 4_000_000
    max_customer_views: Annotated[int, Field(ge=1, le=100_000_000)] = 4_000_000


class CampaignsFile(Strict):
    campaigns: dict[Name, Annotated[CampaignSpec, AfterValidator(CampaignSpec.check_dates)]]
    counting: Counting | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_schema_link(cls, file: Any) -> Any:
        """Editors find the JSON Schema by this key."""
        return {key: value for key, value in file.items() if key != "$schema"} if isinstance(file, dict) else file

    @classmethod
    def json_schema(cls) -> dict[str, Any]:
        schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **cls.model_json_schema()}
        schema["properties"]["$schema"] = {"type": "string"}
        return schema
