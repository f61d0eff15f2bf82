"""Puts conversions and revenue in the form of clicks, so that every answer can be given for them too.

A sum of orders varies more than a count of the same mean: by the mean square of an order over its mean, if orders
are independent. That ratio is taken as the unit, which gives a quantity with the variance of a count (a quasi-Poisson
model; Wedderburn, 1974). It is measured between groups of visitors as well, which takes in repeat buyers and several
orders on one click. Nothing is capped, so one huge order raises the unit and leaves the answers open.
"""

from typing import NamedTuple

import numpy as np

from policies.counts.evidence import TINY, Draws, Floats, Funnel, Timeline
from policies.counts.orders import THOUSANDTHS
from policies.inference.observations import Observations
from policies.inference.visitors import least_dispersion
from policies.rewards.reward import Reward

SILENT_CONVERSIONS = 12


class AsClicks(NamedTuple):
    timeline: Timeline
    unit: float  # The reward that one of its clicks stands for.


def as_clicks(timeline: Timeline, reward: Reward, sample: Timeline | None = None) -> AsClicks:
    """How much the reward varies is measured on the sample, which is the timeline itself unless another is given."""
    sample = sample or timeline
    if not reward.needs_conversions:
        if sample is not timeline:
            draws = timeline.draws._replace(by_visitor=None)
            timeline = timeline._replace(draws=draws, inflation=Observations.of(sample).dispersion)
        return AsClicks(timeline, 1.0)
    if not (funnel := timeline.funnel):
        calendar = timeline.calendar and timeline.calendar._replace(wins=(reward.kind, 1.0))
        return AsClicks(
            Timeline(timeline.impressions, 0 * timeline.clicks, undated=timeline.undated, calendar=calendar), 1.0
        )
    heard = tracked_share(timeline, funnel) * before_silence(funnel)
    shown, is_revenue = timeline.impressions * heard, reward.is_money
    amounts = np.maximum(funnel.revenue if is_revenue else funnel.conversions, 0)
    unit, inflation = _spread(sample, is_revenue)
    wins = np.minimum(amounts / unit, shown)
    held_out, segments = timeline.draws.held_out, timeline.segments
    if held_out is not None:
        held_shown = held_out[:, 0] * heard[:, 0]
        held_wins = np.clip(funnel.held_out[:, int(is_revenue)] / unit, 0, held_shown)
        held_out = np.column_stack([held_shown, held_wins])
    if segments:
        segments = segments._replace(wins=(reward.kind, unit * THOUSANDTHS if is_revenue else unit))
    absences = timeline.absences and timeline.absences._replace(wins=reward.kind)
    calendar = timeline.calendar
    calendar = calendar and calendar._replace(
        wins=(reward.kind, unit), heard=heard[:, 0] if heard.min(initial=1) < 1 else None
    )
    rewarded = Timeline(shown, wins, funnel.delays, Draws(held_out), timeline.undated, calendar=calendar)
    return AsClicks(rewarded._replace(segments=segments, inflation=inflation, absences=absences), unit)


def _spread(timeline: Timeline, is_revenue: bool) -> tuple[float, Floats]:
    """The unit, and how many times more each ad varies than that."""
    funnel = timeline.funnel
    assert funnel
    totals = np.abs(funnel.revenue if is_revenue else funnel.conversions).sum(axis=0)  # A steady loss is evidence too.
    variances = _between_groups(timeline, funnel.by_group[int(is_revenue)])
    # The groups measure it roughly, so it is at least that of independent orders. But that counts the parts of a
    # refund as further orders, and is not believed far beyond what the groups show.
    independent = sum_of_squares(funnel.by_size) if is_revenue else totals
    grouped = np.isclose(funnel.by_group[0].sum(axis=0), funnel.conversions.sum(axis=0))  # Unless they were imported.
    variances = np.maximum(variances, np.minimum(independent, np.where(grouped, 2 * variances, np.inf)))
    # One visitor's orders show no spread at all between the groups. Yet no sum varies less than one of equal orders.
    variances = np.maximum(variances, totals**2 / np.maximum(funnel.conversions.sum(axis=0), 1))
    unit = float(variances.sum() / totals.sum()) if totals.any() and variances.any() else 1.0
    least = least_dispersion(timeline.impressions.sum(axis=0), timeline.draws.by_visitor)
    return unit, np.maximum(variances / unit / np.maximum(totals, unit), least)


def tracked_share(timeline: Timeline, funnel: Funnel) -> Floats:
    """Of each period, for which conversions were being read."""
    clicks, tracked = timeline.clicks.sum(axis=1, keepdims=True), funnel.clicks.sum(axis=1, keepdims=True)
    unknown = (tracked.cumsum(axis=0) > 0) | (clicks.cumsum(axis=0) == 0)
    return np.where(clicks > 0, tracked / np.maximum(clicks, 1), unknown)


def before_silence(funnel: Funnel) -> Floats:
    """By period: 0 after the last conversion, if so many more were due that the feed must have stopped."""
    conversions = funnel.conversions.sum(axis=1, keepdims=True)
    until_last = conversions[::-1].cumsum(axis=0)[::-1] > 0
    rate = conversions.sum() / max((funnel.tries * until_last).sum(), 1)
    silent = rate * (funnel.tries * ~until_last).sum() > SILENT_CONVERSIONS
    return np.where(silent, until_last, 1.0)


def sum_of_squares(by_size: Floats) -> Floats:
    """Of each ad's orders. One that was refunded in full adds nothing."""
    orders, revenue = by_size
    return (revenue**2 / np.maximum(np.abs(orders), 1)).sum(axis=0)


def _between_groups(timeline: Timeline, by_group: Floats) -> Floats:
    """The variance of each ad's total. Impressions without a visitor are spread evenly, as their orders are."""
    shown, groups = timeline.impressions.sum(axis=0), len(by_group) - 1
    known = np.zeros((groups, 1)) if timeline.draws.by_visitor is None else timeline.draws.by_visitor[0, :, 1:].T
    shares = (known + (shown - known.sum(axis=0)) / groups) / (shown + TINY)
    return ((by_group[1:] - shares * by_group.sum(axis=0)) ** 2 / (1 - np.minimum(shares, 0.9))).sum(axis=0)
