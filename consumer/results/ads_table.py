"""A campaign's ads as the rows of text that people read."""

from datetime import datetime, time, timedelta

from consumer.learner.counts.shelving import MOST_REMOVED
from consumer.results.after_view import Sold, total_sold
from consumer.results.allowances import Hold
from consumer.results.counted import Counted, total
from consumer.results.report import AdTotals, CampaignReport
from consumer.results.result import Result
from policies.answers.control_wording import lift_cells
from policies.answers.lift import Lifts
from policies.answers.wording import decimals

HOLDS = {
    Hold.PAUSED: "paused",
    Hold.NOT_STARTED: "not started",
    Hold.ENDED: "ended",
    Hold.MAX_WEIGHT: "max_weight is 0",
    Hold.MAX_IMPRESSIONS: "cap reached",
    Hold.MAX_DAILY_IMPRESSIONS: "daily cap reached",
    Hold.AHEAD_OF_PACE: "ahead of its daily cap",
    Hold.COUNTS_BEHIND: "waiting for counts",
}


def _listed(result: Result) -> tuple[dict[str, Counted], list[str]]:
    """The counts of the ads that get a row, and the names of the removed ones that share the last row."""
    removed = list(result.removed)
    rest = removed[: -MOST_REMOVED // 2] if len(removed) > MOST_REMOVED else []
    counts = result.counts
    for ad in rest:
        del counts[ad]
    return counts, rest


def _name_of(rest: list[str]) -> str:
    return f"{len(rest):,} earlier ads"


def ads_table(result: Result) -> tuple[list[str], list[list[str]]]:
    """The headers and the rows. The rate and its interval are those of the reward."""
    campaign, rates, (counts, rest) = result.campaign, result.answers.rates, _listed(result)
    sales = ["conversions", f"revenue {campaign.currency or ''}".strip()] if campaign.with_sales else []
    places, rows = decimals(rates[ad].mean for ad in counts if ad in rates), []
    priced = not campaign.reward.is_money or any(each.revenue for each in counts.values())
    shared = [(_name_of(rest), total(result.removed[ad] for ad in rest))] if rest else []
    for ad, own in [*counts.items(), *shared]:
        rate, interval = "-", "-"
        if result.apart.leaves_any(ad, own.impressions) and priced and ad in rates:
            rate, low, high = (campaign.reward.rate_text(each, places) for each in rates[ad])
            interval = f"{low} to {high}"
        rows.append(
            [
                ad,
                f"{own.impressions:,}",
                f"{own.clicks:,}",
                *([f"{own.conversions:,}", f"{own.revenue:,.2f}"] if campaign.with_sales else []),
                rate,
                interval,
                _weight_text(campaign.ads.get(ad)),
            ]
        )
    return ["ad", "impressions", "clicks", *sales, campaign.reward.rate_column, "95% interval", "weight"], rows


def _weight_text(row: AdTotals | None) -> str:
    if row is None:
        return "removed"
    if row.not_shown:
        return HOLDS[row.not_shown]
    return "-" if row.weight is None else f"{row.weight:.1%}"


def lifts_table(result: Result, lifts: Lifts) -> tuple[list[str], list[list[str]]]:
    cells = {ad: lift_cells(lifts, ad) for ad in _listed(result)[0] if ad != lifts.control}
    rows = [[ad, lift, interval or "-"] for ad, (lift, interval) in cells.items()]
    return [f"against {lifts.control}", "lift", "95% interval"], rows


def orders_table(result: Result) -> tuple[list[str], list[list[str]]]:
    """Each ad's conversions and revenue, by what they followed. It has no rows unless the campaign counts views."""
    revenue, rows = f"revenue {result.campaign.currency or ''}".strip(), []
    (counts, rest), by_ad = _listed(result), result.campaign.after_view or {}
    sold = [(ad, own, by_ad.get(ad)) for ad, own in counts.items()]
    if rest:
        sold.append((_name_of(rest), total(result.removed[ad] for ad in rest), total_sold(list(map(by_ad.get, rest)))))
    for ad, own, after_view in sold:
        if after_view is not None:
            after_click = Sold(own.conversions, own.revenue).minus(after_view)
            rows.append([ad, *(f"{number:,}" for number in (*after_click, *after_view))])
    return ["conversions of", "after a click", revenue, "after a view", revenue], rows


def limits_table(campaign: CampaignReport) -> tuple[list[str], list[list[str]]]:
    """The ads that have limits of their own, without the columns that none of them uses."""
    limited = {ad: row.limits for ad, row in campaign.ads.items() if row.limits}
    columns: dict[str, list[str | None]] = {
        "starts": [time_text(own.starts) if own.starts else None for own in limited.values()],
        "ends": [end_text(own.ends) if own.ends else None for own in limited.values()],
        "max weight": [None if own.max_weight is None else f"{100 * own.max_weight:g}%" for own in limited.values()],
        "impressions": [_used(own.impressions, own.max_impressions) for own in limited.values()],
        "impressions today": [_used(own.impressions_today, own.max_daily_impressions) for own in limited.values()],
    }
    used = {header: cells for header, cells in columns.items() if any(cells)}
    rows = [[ad, *(cell or "-" for cell in cells)] for ad, *cells in zip(limited, *used.values(), strict=True)]
    return ["ad", *used], rows if used else []


def dates_text(campaign: CampaignReport) -> str:
    """Empty if the campaign has none."""
    start = f"from {time_text(campaign.starts)}" if campaign.starts else ""
    end = f"until {end_text(campaign.ends)}" if campaign.ends else ""
    return f"{start} {end}".strip()


def end_text(when: datetime) -> str:
    """An end at midnight is named by the last day on which the ad is shown."""
    if when.time() != time():
        return time_text(when)
    last_day = when.date() - timedelta(1)
    return f"{last_day.day} {last_day:%b %Y} 24:00"


def time_text(when: datetime) -> str:
    return f"{when.day} {when:%b %Y %H:%M}" + (f":{when:%S}" if when.second else "")


def _used(count: int | None, cap: int | None) -> str | None:
    if cap is None:
        return None
    if count is None:
        return f"up to {cap:,}"
    return f"{count:,} of {cap:,}" + (f" ({100 * count // cap}%)" if cap else "")
