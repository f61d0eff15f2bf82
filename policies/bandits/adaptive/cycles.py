"""Learns what each hour of the day, and the weekend, do to all of a campaign's rates.

The leader has nearly all the traffic, so the other ads cannot bear out that its night is everyone's. A swing that keeps
to the clock is believed without them. Each ad's exposure is weighed by the hours in which it was shown, since a merged
period hides those.
"""

import numpy as np

from policies.bandits.adaptive.parameters import Parameters
from policies.counts.calendar import Calendar
from policies.counts.evidence import TINY, Counts, Floats
from policies.counts.zone import DAY_MS, HOUR_MS, weekdays

ROUNDING = 1e-6  # In impressions.


def cycle_factors(calendar: Calendar, due: Floats, parameters: Parameters) -> Floats | None:
    """By period and ad, or None for a campaign that is too young. `due` is each period's share of its clicks."""
    if calendar.life_ms < parameters.cycle_after_ms:
        return None
    since_ms = calendar.now_ms - parameters.cycle_days * DAY_MS
    rows, ads = calendar.rows(calendar.days.hourly(since_ms)), len(calendar.ads)
    if not len(rows.starts_ms):
        return None
    times_ms, hour_of = rows.times()
    hourly = np.bincount(hour_of, rows.shown).astype(np.float64)
    if calendar.void:
        rows = rows.only(~calendar.is_void(times_ms, times_ms + HOUR_MS)[hour_of, rows.columns])
    clicks = np.bincount(hour_of, rows.wins).astype(np.float64)
    ads_clicks = np.bincount(rows.columns, rows.wins, ads).astype(np.float64)
    shown = np.zeros((len(times_ms), ads))
    shown[hour_of, rows.columns] = rows.shown
    hours = calendar.days.zone.on_the_wall(times_ms) // HOUR_MS
    ends_ms = np.minimum(times_ms + HOUR_MS, calendar.ends_ms[-1])
    exposure = shown * due[calendar.periods_of((times_ms + ends_ms) // 2), None]

    by_hour = _fit_hours(hours, clicks, ads_clicks, exposure, parameters)
    return _by_period(by_hour, shown, hourly, calendar.shown[:, calendar.ads].sum(axis=1))


def _fit_hours(hours: Counts, clicks: Floats, ads_clicks: Floats, exposure: Floats, parameters: Parameters) -> Floats:
    """A factor for each of these hours on the wall clock. `clicks` is by hour, and `exposure` by hour and ad.

    The ads' rates, the hours of the day, the weekend and the single days are fitted in turn.
    """
    days = hours // 24
    day_numbers = days - days.min()
    groupings = hours % 24, weekdays(days) // 5, day_numbers
    factors = np.ones((len(groupings), len(hours)))
    for _ in range(parameters.cycle_fit_rounds):
        rates = ads_clicks / (factors.prod(axis=0) @ exposure + TINY)
        expected = exposure @ rates
        for factor, groups in zip(factors, groupings, strict=True):
            seen = np.bincount(groups, clicks)
            otherwise = np.bincount(groups, expected * factors.prod(axis=0) / factor)
            by_group = (seen + parameters.cycle_prior_clicks) / (otherwise + parameters.cycle_prior_clicks)
            factor[:] = by_group[groups]

    of_hour, of_weekend = factors[:2]
    by_day = by_group  # The days are the last grouping.
    cycle = np.clip(of_hour * of_weekend, 1 / parameters.widest_cycle, parameters.widest_cycle)
    return cycle * _odd_days(by_day, parameters)[day_numbers]


def _by_period(by_hour: Floats, shown: Floats, hourly: Floats, traffic: Counts) -> Floats:
    """The mean over each ad's impressions. `shown` is by hour and ad.

    `hourly` and `traffic` are all the impressions, void or not, by hour and by period.

    Periods do not begin on the hour. Each is placed among the hours by the impressions that have come since.
    """
    hour_starts = hourly.cumsum() - hourly
    edges = hourly.sum() - traffic.sum() + np.append(0, traffic.cumsum())  # Negative before the first hour.
    hour_of_edge = (hour_starts.searchsorted(edges, "right") - 1).clip(0)
    share_passed = np.clip((edges - hour_starts[hour_of_edge]) / np.maximum(hourly[hour_of_edge], 1), 0, 1)

    amounts = np.array([shown * by_hour[:, None], shown])
    until_edge = amounts.cumsum(axis=1)[:, hour_of_edge] - (1 - share_passed[:, None]) * amounts[:, hour_of_edge]
    weighed, plain = np.diff(until_edge, axis=1)
    is_known = (plain > ROUNDING) & (edges[:-1, None] >= 0)
    return np.where(is_known, weighed / np.maximum(plain, ROUNDING), 1)


def _odd_days(by_day: Floats, parameters: Parameters) -> Floats:
    """What sets a day apart from those around it is believed. A trend may be the leader's own, and is left in."""
    logs, days = np.log(by_day), np.arange(len(by_day))
    near = np.abs(days[:, None] - days) <= parameters.trend_days
    trend = near @ logs / near.sum(axis=1)
    return np.clip(np.exp(logs - trend), 1 / parameters.widest_day, parameters.widest_day)
