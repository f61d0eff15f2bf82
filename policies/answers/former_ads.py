"""Puts the former ads in the place of their pool, in answers that were worked out by column."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from policies.answers.answer import Answers, Rate, with_left_out_ahead
from policies.counts.churn.former import POOL_NAME
from policies.counts.churn.shelf import SALES_TABLE
from policies.counts.evidence import Floats
from policies.counts.history import History
from policies.counts.kinds import CLICKS, IMPRESSIONS
from policies.counts.parts.sales import TRACKED_CLICKS
from policies.inference.rates import rates_with_intervals
from policies.rewards.reward import Reward


def with_former_ads(answers: Answers, ads: Sequence[str], history: History, reward: Reward, is_range: bool) -> Answers:
    """Takes every ad's name. For a range of days, none of the former ads may have run in it."""
    if not history.shelf:
        return answers
    rates, intervals, unheard = dict(answers.rates), dict(answers.intervals), dict(answers.unheard)
    lifts = answers.lifts and replace(answers.lifts, by_ad=dict(answers.lifts.by_ad))
    segments = [row.ads for feature in answers.context.values() for row in feature.values.values()]
    tables: list[dict[str, Any]] = [rates, intervals, unheard, lifts.by_ad if lifts else {}, *segments]
    for by_ad in tables:
        by_ad.pop(POOL_NAME, None)

    taking_part = rates.keys() - set(answers.finding.left_out)
    finding = replace(answers.finding, left_out=[ad for ad in ads if ad not in taking_part], left_out_ahead=[])
    if is_range:
        finding = replace(finding, left_out_ahead=[ad for ad in answers.finding.left_out_ahead if ad != POOL_NAME])
    else:
        places = np.setdiff1d(np.arange(history.ads), history.kept, assume_unique=True)
        rows = _rates(answers, history, reward)[:, places].T.tolist()
        rates.update(zip([ads[place] for place in places.tolist()], map(Rate._make, rows), strict=True))
        finding = with_left_out_ahead(finding, rates)
    return replace(answers, finding=finding, rates=rates, intervals=intervals, unheard=unheard, lifts=lifts)


def _rates(answers: Answers, history: History, reward: Reward) -> Floats:
    """By place. A former ad's visitors are taken to have come back as often as those of the later ads."""
    assert history.shelf
    totals, spread = history.totals(), answers.spread
    shown = totals[IMPRESSIONS].astype(np.float64)
    if reward.needs_conversions:
        tracked = history.shelf.sums(SALES_TABLE, rows=1)[TRACKED_CLICKS]
        shown *= np.where(totals[CLICKS] > 0, tracked / np.maximum(totals[CLICKS], 1), 1)
    dispersion = np.mean([own for ad, own in spread.dispersion.items() if ad != POOL_NAME])
    net = reward.amounts(totals, axis=0) / spread.unit
    return spread.unit * rates_with_intervals(shown, net, np.full(len(shown), dispersion))
