"""What a campaign's dates and caps allow each of its ads at one moment. The caller brings the time."""

from enum import StrEnum, auto
from typing import Any, NamedTuple

from consumer.config.limits import ALWAYS, NEVER, AdLimits
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.counts.totals import ShardCounts
from policies.serving.pacing import Traffic

# An ad with a cap on impressions is shown for at most this long after the time up to which its count is complete.
LEASE_MS = 100_000
# Its lease ends sooner if it would by then have passed its cap by this share, and by this much of its traffic.
SPARE_SHARE, SPARE_MS = 0.005, 1500
SOONEST_RENEWAL_MS, WAITING_RENEWAL_MS, LATEST_RENEWAL_MS = 500, 2000, 15_000
USUAL_AGE_MS = 12_000  # Counts are declared complete only every few seconds. Up to this age, they are taken as current.


class Moment(NamedTuple):
    now_ms: int
    complete_until_ms: int  # The counts hold every event that reached Kafka before this. 0 if that is not known.


class Hold(StrEnum):
    """Why an ad is not being shown. The values are in `status --json`."""

    PAUSED = auto()
    NOT_STARTED = auto()
    ENDED = auto()
    MAX_WEIGHT = auto()
    MAX_IMPRESSIONS = auto()
    MAX_DAILY_IMPRESSIONS = auto()
    AHEAD_OF_PACE = auto()
    COUNTS_BEHIND = auto()


class Allowance(NamedTuple):
    """Of an ad that has limits of its own."""

    start_ms: int
    end_ms: int
    hold: Hold | None = None  # By its caps.
    max_weight: float | None = None  # With its daily cap spread over the day.
    impressions_today: int | None = None  # Only with a daily cap.
    lease_impressions: float | None = None  # Only with a cap on impressions.
    room: int | None = None  # The impressions that are left of the nearest such cap.


def has_ended(campaign: Campaign, now_ms: int) -> bool:
    """A result that is final has ended by any clock."""
    return campaign.is_final or campaign.end_ms <= now_ms


class Allowances:
    def __init__(self, counts: ShardCounts, campaign: Campaign, moment: Moment) -> None:
        self._moment, self._zone = moment, campaign.spec.zone
        self.start_ms, self._result_end_ms = campaign.spec.bounds_ms(self._zone)
        self.end_ms = NEVER if campaign.spec.after_end == "leader" else self._result_end_ms  # Of serving.
        self.now_ms, self.has_ended = moment.now_ms, has_ended(campaign, moment.now_ms)
        self.by_ad: dict[str, Allowance] = {}
        self._rates: dict[str, float] = {}  # Per millisecond, for the ads with a cap on impressions.
        self._whole_rate = 0.0
        is_current = moment.now_ms - moment.complete_until_ms <= USUAL_AGE_MS
        self._known_until_ms = moment.now_ms if is_current else moment.complete_until_ms
        limits_by_ad, traffic = campaign.spec.limits, None
        places = counts.places(campaign, limits_by_ad)
        if moment.complete_until_ms and any(limits.counts_impressions for limits in limits_by_ad.values()):
            history = counts.history(campaign).counted()
            traffic, places = Traffic(history.by_column(), moment.now_ms), history.columns_of(places)
            self._whole_rate = float(traffic.highest_rates.sum())
            self._known_until_ms = max(self._known_until_ms, min(int(history.latest[-1]), moment.now_ms))
        totals, _ = counts.totals(campaign.slots_of(limits_by_ad))
        for (ad, limits), total, place in zip(limits_by_ad.items(), totals.tolist(), places, strict=True):
            self.by_ad[ad] = self._allowance(limits, total, traffic, place)
            if traffic and limits.counts_impressions:
                self._rates[ad] = float(traffic.highest_rates[place])

    def _allowance(self, limits: AdLimits, total: int, traffic: Traffic | None, place: int) -> Allowance:
        start_ms, end_ms = limits.bounds_ms(self._zone)
        holds, weights, leases, rooms, today = [], [], [], [], None
        if limits.max_weight is not None:
            weights.append(limits.max_weight)
            if not limits.max_weight:
                holds.append(Hold.MAX_WEIGHT)
        if limits.max_impressions is not None:
            leases.append((1 + SPARE_SHARE) * limits.max_impressions - total)
            rooms.append(limits.max_impressions - total)
            if total >= limits.max_impressions:
                holds.append(Hold.MAX_IMPRESSIONS)
        if traffic and (cap := limits.max_daily_impressions) is not None:
            today = int(traffic.today[place])
            leases.append((1 + SPARE_SHARE) * cap - today)
            rooms.append(cap - today)
            weights.append(traffic.paced_weight(place, cap, max(start_ms, self.start_ms), min(end_ms, self.end_ms)))
            if today >= cap:
                holds.append(Hold.MAX_DAILY_IMPRESSIONS)
            elif not weights[-1]:
                holds.append(Hold.AHEAD_OF_PACE)
        now_ms, complete_until_ms = self._moment
        if limits.counts_impressions and (not traffic or complete_until_ms + LEASE_MS <= now_ms):
            holds.append(Hold.COUNTS_BEHIND)
        hold = holds[0] if holds else None
        lease, room = min(leases, default=None), min(rooms, default=None)
        return Allowance(start_ms, end_ms, hold, min(weights, default=None), today, lease, room)

    def hold_good_at(self, now_ms: int) -> bool:
        """Before their renewal. They do not if the clock has been put back, or if the result has ended meanwhile."""
        return now_ms >= self._moment.now_ms and (self.has_ended or now_ms < self._result_end_ms)

    def hold(self, ad: str) -> Hold | None:
        """Apart from a pause."""
        allowance, now_ms = self.by_ad.get(ad, UNLIMITED), self._moment.now_ms
        if now_ms >= allowance.end_ms or (self.has_ended and self.end_ms < NEVER):
            return Hold.ENDED
        return Hold.NOT_STARTED if now_ms < max(self.start_ms, allowance.start_ms) else allowance.hold

    def may_yet_be_shown(self, ad: str) -> bool:
        """Whether a client may show it, now or later, without hearing from a worker again."""
        return self.hold(ad) != Hold.ENDED and not self.by_ad.get(ad, UNLIMITED).hold

    def is_over(self, ad: str) -> bool:
        """Whether its own limits have ended its part in the campaign, and not only for today."""
        allowance = self.by_ad.get(ad, UNLIMITED)
        ended_early = allowance.end_ms <= self._moment.now_ms and allowance.end_ms < self._result_end_ms
        return ended_early or allowance.hold in (Hold.MAX_WEIGHT, Hold.MAX_IMPRESSIONS)

    def max_weights(self, ads: list[str]) -> dict[str, float]:
        given = ((ad, self.by_ad[ad].max_weight) for ad in ads if ad in self.by_ad)
        return {ad: weight for ad, weight in given if weight is not None and weight < 1}

    def lease_ends_ms(self, weights: dict[str, float]) -> dict[str, int]:
        """When clients are to stop showing each ad that has a cap on impressions, unless they hear more."""
        ends = {}
        for ad, weight in weights.items():
            allowance = self.by_ad.get(ad, UNLIMITED)
            if allowance.lease_impressions is not None:
                ends[ad] = self._moment.complete_until_ms + LEASE_MS
                if rate := max(self._rates[ad], weight * self._whole_rate):
                    shown_from_ms = max(self._known_until_ms, self.start_ms, allowance.start_ms)
                    ends[ad] = int(min(ends[ad], shown_from_ms + allowance.lease_impressions / rate + SPARE_MS))
        return ends

    def published(self, ads: list[str], lease_ends_ms: dict[str, int]) -> dict[str, Any]:
        """Its part of a recommendation's `rule`."""
        limits, max_weights = {}, self.max_weights(ads)
        for ad in self.by_ad.keys() & ads:
            allowance = self.by_ad[ad]
            limits[ad] = _dates(allowance.start_ms, min(allowance.end_ms, lease_ends_ms.get(ad, NEVER)))
            if ad in max_weights:
                limits[ad]["max_weight"] = max_weights[ad]
        limits = {ad: limits[ad] for ad in sorted(limits) if limits[ad]}
        return _dates(self.start_ms, self.end_ms) | ({"limits": limits} if limits else {})

    def renewal_ms(self, lease_ends_ms: dict[str, int]) -> int | None:
        """When the recommendation is to be worked out again, even if nothing is counted by then."""
        now_ms = self._moment.now_ms
        times = [self.start_ms, self.end_ms]
        times += (now_ms + max((end - now_ms) // 2, SOONEST_RENEWAL_MS) for end in lease_ends_ms.values())
        for ad, allowance in self.by_ad.items():
            times += [allowance.start_ms, allowance.end_ms]
            if self.hold(ad) == Hold.ENDED or self.is_over(ad):
                continue
            if allowance.hold == Hold.COUNTS_BEHIND:
                times.append(now_ms + WAITING_RENEWAL_MS)
            elif allowance.lease_impressions is not None:
                times.append(now_ms + LATEST_RENEWAL_MS)
        return min((time_ms for time_ms in times if now_ms < time_ms < NEVER), default=None)


UNLIMITED = Allowance(ALWAYS, NEVER)


def _dates(start_ms: int, end_ms: int) -> dict[str, Any]:
    return {key: time_ms for key, time_ms in (("starts", start_ms), ("ends", end_ms)) if ALWAYS < time_ms < NEVER}
