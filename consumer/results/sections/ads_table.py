"""A campaign's ads as the rows of text that people read."""

from datetime import datetime, time, timedelta

from consumer.learner.counts.shelving import MOST_REMOVED
from consumer.results.counted import Counted, total
from consumer.results.report import AdTotals, CampaignReport, LimitsUsed
from consumer.results.result import Result
from consumer.results.sections.after_view import Sold, total_sold
from consumer.results.weights.allowances import Hold
from policies.answers.lift import Lifts
from policies.answers.wording import decimals
from policies.answers.wording.control import lift_cells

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
LIMIT_HEADERS = ("starts", "ends", "max weight", "impressions", "impressions today")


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
    campaign, rates = result.campaign, result.known_rates
    counts, rest = _listed(result)
    places = decimals(result.answers.rates[ad].mean for ad in counts if ad in result.answers.rates)
    shared = [(_name_of(rest), total(result.removed[ad] for ad in rest))] if rest else []
    rows = []
    for ad, counted in [*counts.items(), *shared]:
        rate, interval = "-", "-"
        if ad in rates:
            rate, low, high = (campaign.reward.rate_text(each, places) for each in rates[ad])
            interval = f"{low} to {high}"
        sales = [f"{counted.conversions:,}", f"{counted.revenue:,.2f}"] if campaign.with_sales else []
        weight = _weight_text(campaign.ads.get(ad))
        rows.append([ad, f"{counted.impressions:,}", f"{counted.clicks:,}", *sales, rate, interval, weight])
    sales_headers = ["conversions", _revenue_header(campaign)] if campaign.with_sales else []
    return ["ad", "impressions", "clicks", *sales_headers, campaign.reward.rate_column, "95% interval", "weight"], rows


def _revenue_header(campaign: CampaignReport) -> str:
    return f"revenue {campaign.currency or ''}".strip()


def state_text(row: AdTotals | None) -> str:
    """Why an ad is not being shown. Empty if it is. Takes None for one that is no longer declared."""
    if row is None:
        return "removed"
    return HOLDS[row.not_shown] if row.not_shown else ""


def _weight_text(row: AdTotals | None) -> str:
    if row is None or row.not_shown:
        return state_text(row)
    return "-" if row.weight is None else f"{row.weight:.1%}"


def lifts_table(result: Result, lifts: Lifts) -> tuple[list[str], list[list[str]]]:
    cells = {ad: lift_cells(lifts, ad) for ad in _listed(result)[0] if ad != lifts.control}
    rows = [[ad, lift, interval or "-"] for ad, (lift, interval) in cells.items()]
    return [f"against {lifts.control}", "lift", "95% interval"], rows


def orders_table(result: Result) -> tuple[list[str], list[list[str]]]:
    """Each ad's conversions and revenue, by what they followed. It has no rows unless the campaign counts views."""
    revenue, rows = _revenue_header(result.campaign), []
    (counts, rest), by_ad = _listed(result), result.campaign.after_view or {}
    sold = [(ad, counted, by_ad.get(ad)) for ad, counted in counts.items()]
    if rest:
        sold.append((_name_of(rest), total(result.removed[ad] for ad in rest), total_sold(list(map(by_ad.get, rest)))))
    for ad, counted, after_view in sold:
        if after_view is not None:
            after_click = Sold(counted.conversions, counted.revenue).minus(after_view)
            rows.append([ad, *(f"{number:,}" for number in (*after_click, *after_view))])
    return ["conversions of", "after a click", revenue, "after a view", revenue], rows


def limits_table(campaign: CampaignReport) -> tuple[list[str], list[list[str]]]:
    """The ads that have limits of their own, without the columns that none of them uses."""
    limited = {ad: row.limits for ad, row in campaign.ads.items() if row.limits}
    cells = {ad: _limit_cells(limits) for ad, limits in limited.items()}
    headers = [header for header in LIMIT_HEADERS if any(row[header] for row in cells.values())]
    rows = [[ad, *(row[header] or "-" for header in headers)] for ad, row in cells.items()]
    return ["ad", *headers], rows if headers else []


def _limit_cells(limits: LimitsUsed) -> dict[str, str | None]:
    """By header."""
    cells = [
        time_text(limits.starts) if limits.starts else None,
        end_text(limits.ends) if limits.ends else None,
        None if limits.max_weight is None else f"{100 * limits.max_weight:g}%",
        _used(limits.impressions, limits.max_impressions),
        _used(limits.impressions_today, limits.max_daily_impressions),
    ]
    return dict(zip(LIMIT_HEADERS, cells, strict=True))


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
