"""A campaign's entry in `status --json`, which the campaigns API also gives. Its keys are a promise to users."""

from dataclasses import asdict
from datetime import datetime
from typing import Any

from consumer.results.counted import Counted, total
from consumer.results.report import CampaignReport, LimitsUsed
from consumer.results.result import NO_ANSWERS, Result
from consumer.results.sections.after_view import Sold, sold_as_json
from policies.answers.gains.gain import Gain
from policies.answers.segment_rows import FeatureFinding
from policies.answers.wording import verdict_in_words
from policies.answers.wording.control import lift_in_words

Json = dict[str, Any]


def campaign_as_json(result: Result, attention: list[str], ledger: dict[str, int]) -> Json:
    return {
        **_definition(result.campaign),
        **_counts(result),
        **_answers(result),
        **_end(result.campaign),
        "attention": attention,
        "ledger": ledger,
    }


def counts_as_json(counts: Counted) -> Json:
    return counts._asdict() | {"revenue": float(counts.revenue)}


def _definition(campaign: CampaignReport) -> Json:
    return {
        "policy": campaign.policy.name,
        "paused": campaign.paused,
        "holdout": campaign.holdout,
        "currency": campaign.currency,
        "control": campaign.control,
        "timezone": campaign.zone.name,
        "starts": _time(campaign.starts),
        "ends": _time(campaign.ends),
    }


def _counts(result: Result) -> Json:
    zone = result.campaign.zone
    return {
        "ads": {ad: _ad(result, ad) for ad in result.campaign.ads},
        "removed_ads": {ad: _removed_ad(result, ad) for ad in _removed_ads(result)},
        "totals": counts_as_json(total(result.counts.values())),
        "excluded_hours": [
            {"from": _time(zone.time_of(start_ms)), "to": _time(zone.time_of(end_ms))}
            for start_ms, end_ms in result.apart.stretches
        ],
    }


def _ad(result: Result, ad: str) -> Json:
    totals, answers = result.campaign.ads[ad], result.answers
    rate, low, high = answers.rates.get(ad, (None, None, None))
    lift = answers.lifts.by_ad.get(ad) if answers.lifts else None
    entry = {
        "impressions": totals.impressions,
        "clicks": totals.clicks,
        "estimated_rate": totals.estimated_rate,
        "weight": totals.weight,
        "paused": totals.paused,
        "conversions": totals.conversions,
        "revenue": float(totals.revenue),
        "not_shown": totals.not_shown,
        "limits": _limits(totals.limits) if totals.limits else None,
        "interval": list(answers.intervals.get(ad, (None, None))),
        "reward_rate": rate,
        "reward_interval": [low, high],
        "impressions_left_out": answers.unheard.get(ad, 0),
        "lift_over_control": lift.estimate if lift else None,
        "lift_over_control_interval": [lift.low, lift.high] if lift else None,
    }
    return entry | _parts(result, ad, totals.after_view)


def _removed_ads(result: Result) -> list[str]:
    """One whose every event came after the end has no counts in the result, but has an `after_end`."""
    return [ad for ad in result.removed | result.apart.after_end if ad not in result.campaign.ads]


def _removed_ad(result: Result, ad: str) -> Json:
    after_view = (result.campaign.after_view or {}).get(ad)
    return counts_as_json(result.removed.get(ad, Counted())) | _parts(result, ad, after_view)


def _parts(result: Result, ad: str, after_view: Sold | None) -> Json:
    """What is given apart of an ad's counts, whether it is declared or not."""
    apart = result.apart
    entry: Json = {
        "excluded": counts_as_json(apart.excluded.get(ad, Counted())),
        "surplus": counts_as_json(apart.surplus.get(ad, Counted())),
        "after_end": counts_as_json(apart.after_end.get(ad, Counted())),
    }
    if result.campaign.with_views:
        entry["after_view"] = sold_as_json(after_view)
    return entry


def _limits(limits: LimitsUsed) -> Json:
    return {
        "starts": _time(limits.starts),
        "ends": _time(limits.ends),
        "max_weight": limits.max_weight,
        "max_impressions": limits.max_impressions,
        "max_daily_impressions": limits.max_daily_impressions,
        "impressions_today": limits.impressions_today,
    }


def _answers(result: Result) -> Json:
    campaign, answers, finding = result.campaign, result.answers, result.answers.finding
    entry = asdict(finding)
    if campaign.end:
        entry["leader"] = finding.ad_to_keep
    if result.answers_fault:
        entry["summary"] = NO_ANSWERS
    elif result.why_no_verdict:
        entry["summary"] = result.why_no_verdict
    else:
        entry["summary"] = verdict_in_words(finding, proving=campaign.policy.seeks_verdict, zone=campaign.zone)
    entry["control_summary"] = lift_in_words(answers.lifts, finding) if answers.lifts else None
    if answers.context:
        entry["context"] = {name: _feature(feature) for name, feature in answers.context.items()}
    entry["why_no_gain"] = answers.why_no_gain
    return entry | _gain("clicks_gained", answers.clicks_gained, 1) | _gain("reward_gained", answers.gain, 2)


def _feature(feature: FeatureFinding) -> Json:
    """`asdict` would copy every count of every segment."""
    return vars(feature) | {"values": {value: dict(vars(row)) for value, row in feature.values.items()}}


def _gain(key: str, gain: Gain | None, places: int) -> Json:
    if not gain:
        return {key: 0.0, f"{key}_interval": None, f"{key}_method": None}
    amount, low, high = (round(each, places) + 0.0 for each in gain.estimate)  # Adding turns -0.0 into 0.0.
    return {key: amount, f"{key}_interval": [low, high], f"{key}_method": gain.method}


def _end(campaign: CampaignReport) -> Json:
    end = campaign.end
    if not end:
        return {"ended": False, "final": False, "final_at": None, "deleted_at": None}
    return {"ended": True, "final": end.final, "final_at": _time(end.final_at), "deleted_at": _time(end.deleted_at)}


def _time(when: datetime | None) -> str | None:
    return when.isoformat() if when else None
