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
    shown, clicks = np.zeros((len(times_ms), ads)), np.bincount(hour_of, rows.wins)
    shown[hour_of, rows.columns] = rows.shown
    hours = calendar.days.zone.on_the_wall(times_ms) // HOUR_MS
    ends_ms = np.minimum(times_ms + HOUR_MS, calendar.ends_ms[-1])
    exposure = shown * due[calendar.periods_of((times_ms + ends_ms) // 2), None]

    # The ads' rates, the hours, the weekend and the single days are fitted in turn.
    by_ad, factors = np.bincount(rows.columns, rows.wins, ads), np.ones((3, len(times_ms)))
    groupings = hours % 24, weekdays(hours // 24) // 5, hours // 24 - hours.min() // 24
    for _ in range(parameters.cycle_fit_rounds):
        expected = exposure @ (by_ad / (factors.prod(axis=0) @ exposure + TINY))
        for own, groups in zip(factors, groupings, strict=True):
            seen, otherwise = (np.bincount(groups, each) for each in (clicks, expected * factors.prod(axis=0) / own))
            ratios = (seen + parameters.cycle_prior_clicks) / (otherwise + parameters.cycle_prior_clicks)
            own[:] = ratios[groups]
    by_hour = np.clip(factors[0] * factors[1], 1 / parameters.widest_cycle, parameters.widest_cycle)
    by_hour *= _odd_days(ratios, parameters)[groupings[2]]

    return _by_period(by_hour, shown, hourly, calendar.shown[:, calendar.ads].sum(axis=1))


def _by_period(by_hour: Floats, shown: Floats, hourly: Floats, traffic: Counts) -> Floats:
    """The mean over each ad's impressions. `shown` is by hour and ad.

    `hourly` and `traffic` are all the impressions, void or not, by hour and by period.

    Periods do not begin on the hour. Each is placed among the hours by the impressions that have come since.
    """
    before = hourly.cumsum() - hourly
    edges = hourly.sum() - traffic.sum() + np.append(0, traffic.cumsum())
    at = (before.searchsorted(edges, "right") - 1).clip(0)
    into = np.clip((edges - before[at]) / np.maximum(hourly[at], 1), 0, 1)
    amounts = np.array([shown * by_hour[:, None], shown])
    weighed, plain = np.diff(amounts.cumsum(axis=1)[:, at] - (1 - into[:, None]) * amounts[:, at], axis=1)
    return np.where((plain > 1e-6) & (edges[:-1, None] >= 0), weighed / np.maximum(plain, 1e-6), 1)


def _odd_days(by_day: Floats, parameters: Parameters) -> Floats:
    """What sets a day apart from those around it is believed. A trend may be the leader's own, and is left in."""
    logs, days = np.log(by_day), np.arange(len(by_day))
    near = np.abs(days[:, None] - days) <= parameters.trend_days
    trend = near @ logs / near.sum(axis=1)
    return np.clip(np.exp(logs - trend), 1 / parameters.widest_day, parameters.widest_day)
