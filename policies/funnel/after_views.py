"""Where a conversion needs no click, their rate is a sum: of those after a click, and those after a view.

The first part is the click rate times the conversions per click. So clicks guide the choice in proportion to the
orders that follow them. The second is pooled on its own, since orders that come anyway are alike for all ads.

An ad that is hardly clicked may not be made for that. Neither part of the other ads says what it sells, so it is judged
by its own conversions alone.

Delays, cycles, context, eligibility and repeat buyers are allowed for once, in the conversions per impression.
"""

import numpy as np

from policies.context.advice import fair, fit_clicks
from policies.counts.evidence import TINY, Flags, Floats, Timeline
from policies.funnel.pooling import Factor, pooled
from policies.funnel.stages import Converting, Stage, clicking, current_counts, has_enough_for_context
from policies.inference.as_clicks import as_clicks
from policies.rewards import conversions

FIRST_AFTER_CLICK, FIRST_AFTER_VIEW = 1.0, 0.25  # The orders of each kind that are assumed before any has come.
HARDLY_CLICKED = 0.4  # Of the mean of the ads' click rates.
HOPE_STRENGTH = 3.0  # In orders: the belief that such an ad sells as well as the best of the others.
MOSTLY = 0.5


def converting(timeline: Timeline) -> Converting:
    funnel = timeline.funnel
    assert funnel
    assert funnel.views
    selling = as_clicks(timeline, conversions.REWARD).timeline
    fit = fit_clicks(selling) if has_enough_for_context(timeline) else None
    selling = fair(selling, fit)
    orders, due = _orders_and_due(selling)
    view_shares = np.clip(funnel.views.conversions.sum(axis=0) / np.maximum(funnel.conversions.sum(axis=0), 1), 0, 1)

    if not timeline.clicks.any():
        none = np.zeros(len(orders))
        return Converting([Stage(pooled(orders, due), fit, selling.overlap)], none > 0, none)

    clicks = clicking(timeline)
    appeal = clicks.stage.factor
    seen_rates = timeline.clicks.sum(axis=0) / (clicks.exposure.sum(axis=0) + TINY)
    is_clicked = np.exp(appeal.means) >= HARDLY_CLICKED * np.exp(appeal.means).mean()
    of_clicked = _sum_of_parts(
        appeal.of_ads(is_clicked), *(each[is_clicked] for each in (seen_rates, orders, view_shares, due))
    )
    factor = _with_the_unclicked(of_clicked, is_clicked, orders, due)
    held = np.where(view_shares > MOSTLY, 0, clicks.held)  # Its orders show what it sells, whatever its tracker does.
    return Converting([Stage(factor, fit, selling.overlap)], clicks.on_trial, held)


def _orders_and_due(selling: Timeline) -> tuple[Floats, Floats]:
    """By ad: its orders, and those that its impressions would have had by now at the campaign's rate."""
    if not selling.clicks.any():
        none = np.zeros(selling.clicks.shape[1])
        return none, none
    orders, exposure = current_counts(selling)
    return orders, exposure * orders.sum() / (exposure.sum() + TINY)


def _sum_of_parts(appeal: Factor, seen_rates: Floats, orders: Floats, view_shares: Floats, due: Floats) -> Factor:
    """As a multiple of the campaign's rate. `seen_rates` are the click rates that those orders came with."""
    after_view = orders * view_shares
    after_click = orders - after_view
    per_click = pooled(after_click * (seen_rates > 0), due * seen_rates, appeal.means)
    by_clicks = Factor(appeal.means + per_click.means, appeal.variances + per_click.variances)
    by_views = pooled(after_view, due)

    click_part = _levelled(by_clicks, after_click.sum() + FIRST_AFTER_CLICK, due)
    view_part = _levelled(by_views, after_view.sum() + FIRST_AFTER_VIEW, due)
    total = click_part + view_part
    variance = click_part**2 * by_clicks.variances + view_part**2 * by_views.variances
    return Factor(np.log(total), variance / total**2)


def _levelled(factor: Factor, orders: float, due: Floats) -> Floats:
    """The rates that are in the factor's proportions, and account for so many orders."""
    rates = np.exp(factor.means)
    return rates * orders / (rates @ due + rates.mean() * (FIRST_AFTER_CLICK + FIRST_AFTER_VIEW))


def _with_the_unclicked(of_clicked: Factor, is_clicked: Flags, orders: Floats, due: Floats) -> Factor:
    shapes = HOPE_STRENGTH + orders
    rates = HOPE_STRENGTH / np.exp(of_clicked.means.max()) + due
    means, variances = np.log(shapes / rates), 1 / shapes
    means[is_clicked], variances[is_clicked] = of_clicked
    return Factor(means, variances)
