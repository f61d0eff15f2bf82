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
from policies.counts.tags import SLOTS
from policies.inference.visitors import least_dispersion
from policies.rewards.reward import Reward

SILENT_CONVERSIONS = 12


class AsClicks(NamedTuple):
    timeline: Timeline
    unit: float  # The reward that one of its clicks stands for.


def as_clicks(timeline: Timeline, reward: Reward) -> AsClicks:
    if not reward.needs_conversions:
        return AsClicks(timeline, 1.0)
    if not (funnel := timeline.funnel):
        return AsClicks(Timeline(timeline.impressions, 0 * timeline.clicks, undated=timeline.undated), 1.0)
    heard = tracked_share(timeline, funnel) * before_silence(funnel)
    shown, is_revenue = timeline.impressions * heard, reward.is_money
    amounts = np.maximum(funnel.revenue if is_revenue else funnel.conversions, 0)
    totals = np.abs(funnel.revenue if is_revenue else amounts).sum(axis=0)  # A steady loss is evidence too.
    variances = _between_groups(timeline, funnel.by_group[int(is_revenue)])
    # The groups measure it roughly, so it is at least that of independent orders. But that counts the parts of a
    # refund as further orders, and is not believed far beyond what the groups show.
    independent = sum_of_squares(funnel.by_size) if is_revenue else totals
    grouped = np.isclose(funnel.by_group[0].sum(axis=0), funnel.conversions.sum(axis=0))  # Unless they were imported.
    variances = np.maximum(variances, np.minimum(independent, np.where(grouped, 2 * variances, np.inf)))
    # One visitor's orders show no spread at all between the groups. Yet no sum varies less than one of equal orders.
    variances = np.maximum(variances, totals**2 / np.maximum(funnel.conversions.sum(axis=0), 1))
    unit = float(variances.sum() / totals.sum()) if totals.any() and variances.any() else 1.0
    wins = np.minimum(amounts / unit, shown)
    held_out, segments = timeline.draws.held_out, timeline.segments
    if held_out is not None:
        held_shown = held_out[:, 0] * heard[:, 0]
        held_wins = np.clip(funnel.held_out[:, int(is_revenue)] / unit, 0, held_shown)
        held_out = np.column_stack([held_shown, held_wins])
    if segments:
        segments = segments._replace(wins=(reward.kind, unit * THOUSANDTHS if is_revenue else unit))
    least = least_dispersion(timeline.impressions.sum(axis=0), timeline.draws.by_visitor)
    inflation = np.maximum(variances / unit / np.maximum(totals, unit), least)
    absences = timeline.absences and timeline.absences._replace(wins=reward.kind)
    rewarded = Timeline(shown, wins, funnel.delays, Draws(held_out), timeline.undated)
    return AsClicks(rewarded._replace(segments=segments, inflation=inflation, absences=absences), unit)


def tracked_share(timeline: Timeline, funnel: Funnel) -> Floats:
    """Of each period, for which conversions were being read."""
    clicks, tracked = timeline.clicks.sum(axis=1, keepdims=True), funnel.clicks.sum(axis=1, keepdims=True)
    unknown = (tracked.cumsum(axis=0) > 0) | (clicks.cumsum(axis=0) == 0)
    return np.where(clicks > 0, tracked / np.maximum(clicks, 1), unknown)


def before_silence(funnel: Funnel) -> Floats:
    """By period: 0 after the last conversion, if so many more were due that the feed must have stopped."""
    conversions = funnel.conversions.sum(axis=1, keepdims=True)
    until_last = conversions[::-1].cumsum(axis=0)[::-1] > 0
    rate = conversions.sum() / max((funnel.clicks * until_last).sum(), 1)
    silent = rate * (funnel.clicks * ~until_last).sum() > SILENT_CONVERSIONS
    return np.where(silent, until_last, 1.0)


def sum_of_squares(by_size: Floats) -> Floats:
    """Of each ad's orders. One that was refunded in full adds nothing."""
    orders, revenue = by_size
    return (revenue**2 / np.maximum(np.abs(orders), 1)).sum(axis=0)


def _between_groups(timeline: Timeline, by_group: Floats) -> Floats:
    """The variance of each ad's total. Impressions without a visitor are spread evenly, as their orders are."""
    shown = timeline.impressions.sum(axis=0)
    known = np.zeros((SLOTS - 1, 1)) if timeline.draws.by_visitor is None else timeline.draws.by_visitor[0, :, 1:].T
    shares = (known + (shown - known.sum(axis=0)) / (SLOTS - 1)) / (shown + TINY)
    return ((by_group[1:] - shares * by_group.sum(axis=0)) ** 2 / (1 - np.minimum(shares, 0.9))).sum(axis=0)
