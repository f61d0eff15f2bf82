"""Tests whether some ads have more impressions than their logged probabilities allow.

An impression names only the probability of its own ad. But weighed by 1 / probability, one ad's impressions estimate
all the traffic for which it had a chance (Horvitz and Thompson, 1952), whatever the policy did. That can be less than
the traffic for which it was eligible, as under a pause or a weight of 0, but it cannot be more. If it is, other ads'
impressions are missing, or have been replaced by its own.

So two sets are tested for each ad: the ad alone, and all the others. Within a set, each ad counts by the probability
that it had just before, which keeps an ad with a tiny probability from drowning the rest in its noise.

A returning visitor keeps their ad. So first views are tested as they are, and all the views together with as much more
noise as returning visitors could add. That is measured for each ad too, since a few visitors may have all of a rare
ad's views.
"""

from typing import NamedTuple

import numpy as np

from policies.counts.evidence import TINY, Counts, Floats
from policies.counts.parts.splits import DRAWN, MISSING, ONE, SQUARES, WEIGHTS
from policies.inference.hazards.two_leaders import TwoLeaders

FALSE_ALARM = 0.0005  # The nominal chance for one stretch. Many are tried, and at every look.
TOLERANCE = 0.005  # Of the traffic. A gap this small is what rounding a probability to two digits can make.
NOISE_WITHIN_TOLERANCE = 1.5  # In standard deviations. The threshold has that much room already.
MOST_ROUNDING = 1.05  # The factor by which rounding can raise all the ads' weights together.
LEAST_DRAWS, RECENT_DRAWS = 50, 200  # For a test, and for the shares that the ads had just before a period.
MOST_TESTED_ADS = 50
GROUPS_ERROR = 1.3  # In the spread between groups of visitors, which is only estimated.
RECOVERED_Z = 3
ENOUGH_UNTESTED = 1000  # Impressions in a row. So many end a mismatch, and so do as many as it had.
LEAST_VISITORS = 20  # Behind the draws of a second leader,
LEAST_DISPLACED = 0.75  # and the share of those draws in which the first must have had no chance.


class Groups(NamedTuple):
    """The draws by period and group of visitors."""

    of_all: Floats
    by_ad: Floats  # By period, ad and group.


class SplitCheck:
    """Of one kind of view. Its arrays are by period and set: first each tested ad alone, and then all but each."""

    def __init__(self, sums: Counts, unlogged: Counts, groups: Groups | None) -> None:
        """It takes `groups` if the visitors may have come back."""
        self._drawn, self._groups = sums[:, DRAWN].astype(np.float64), groups
        self._ads = np.argsort(-self._drawn.sum(axis=0), kind="stable")[:MOST_TESTED_ADS]
        self._draws = self._drawn.sum(axis=1) + unlogged * self._drawn.any(axis=1)
        self._weights, self._eligible = sums[:, WEIGHTS] / ONE, self._draws[:, None] - sums[:, MISSING]
        shares, rounding = _logged_shares(self._drawn, self._weights, self._eligible, self._draws)
        self._estimated, self._offered = self._by_set(shares * self._weights), self._by_set(shares * self._eligible)
        self._excess = self._estimated - rounding * self._offered
        self._squares_by_ad = shares**2 * sums[:, SQUARES] / ONE
        squares, draws = self._by_set(self._squares_by_ad), np.maximum(self._draws, 1)[:, None]
        # The first is the variance as it was seen, and the second as it is if nothing is wrong.
        self._variance = np.maximum(squares - self._estimated**2 / draws, squares - self._offered**2 / draws)
        self.threshold = float(np.sqrt(2 * np.log(self._excess.shape[1] / FALSE_ALARM)))

    def _by_set(self, by_ad: Floats) -> Floats:
        return np.hstack([by_ad[:, self._ads], by_ad.sum(axis=1, keepdims=True) - by_ad[:, self._ads]])

    def _z(self, firsts: Counts, ends: Counts, columns: slice) -> Floats:
        """By stretch of periods and set. Below the threshold it may be too high."""
        excess, draws = _summed(self._excess[:, columns], firsts, ends), _summed(self._draws[:, None], firsts, ends)
        variance = np.maximum(_summed(self._variance[:, columns], firsts, ends), 0) + 1

        def z_with(repeats: Floats) -> Floats:
            noise = np.sqrt(variance * (1 + repeats))
            tolerated = np.maximum(TOLERANCE * draws - NOISE_WITHIN_TOLERANCE * noise, 0)
            return np.where(draws >= LEAST_DRAWS, (excess - tolerated) / noise, 0)

        repeats = self._repeats(firsts, ends) + np.zeros_like(variance)
        z = z_with(repeats)
        at = np.flatnonzero((z >= self.threshold).any(axis=1))
        if not (self._groups and len(at)):
            return z
        # A set's own are measured less well, so they count only when they are well above the campaign's.
        beyond = self._repeats_by_set(firsts[at], ends[at])[:, columns] - repeats[at]
        repeats[at] = np.maximum(repeats[at], beyond)
        return z_with(repeats)

    def _repeats(self, firsts: Counts, ends: Counts) -> Floats:
        """A row for each stretch: at most so many other draws had the same visitor as the usual one."""
        if not self._groups:
            return np.zeros((len(firsts), 1))
        draws = _summed(self._draws[:, None], firsts, ends)
        return _pairs(_summed(self._groups.of_all, firsts, ends))[:, None] / np.maximum(draws, 1)

    def _repeats_by_set(self, firsts: Counts, ends: Counts) -> Floats:
        """The same within each ad, averaged by the noise that each adds to the set."""
        assert self._groups
        pairs = np.array([_pairs(_summed(of_ad, firsts, ends)) for of_ad in self._groups.by_ad.swapaxes(0, 1)]).T
        repeats = pairs / np.maximum(_summed(self._drawn, firsts, ends), 1)
        squares = _summed(self._squares_by_ad, firsts, ends)
        return self._by_set(squares * repeats) / (np.maximum(self._by_set(squares), 0) + TINY)

    def worst_set(self) -> tuple[float, int]:
        """Its z and its column. Stretches are tried in lengths that double."""
        periods = len(self._draws)
        ends = np.arange(1, periods + 1)
        firsts = np.maximum(ends - (1 << np.arange(periods.bit_length() + 1))[:, None], 0)
        by_set = self._z(firsts.ravel(), np.tile(ends, len(firsts)), slice(None)).max(axis=0)
        return float(by_set.max()), int(by_set.argmax())

    def stretch_of(self, column: int) -> tuple[int, int]:
        """The first period of the one that shows it best, and the one after its last."""
        firsts, ends = np.triu_indices(len(self._draws) + 1, 1)
        z = self._z(firsts, ends, slice(column, column + 1))[:, 0]
        best = int(np.argmax(z * (self._draws[firsts] > 0)))
        first, end = self._trimmed(column, int(firsts[best]), int(ends[best]))
        # The campaign's first period is tested less sharply, having no shares before it.
        return 0 if first == 1 and self._excess[0, column] > 0 else first, end

    def _trimmed(self, column: int, first: int, end: int) -> tuple[int, int]:
        """Without ends that have under half its excess. Repeat visitors can make those seem to add to the evidence."""
        for _ in range(2):
            excess, draws = self._excess[first:end, column], self._draws[first:end]
            running = np.append(0, (excess - excess.sum() / draws.sum() / 2 * draws).cumsum())
            last = int(np.argmax(running - np.minimum.accumulate(running)))
            first, end = first + last - int(np.argmin(running[last::-1])), first + last
        return first, end

    def has_recovered(self, column: int, first: int, end: int) -> bool:
        """Whether it had at any time since, so that chance cannot bring it back. A new fault is found by itself."""
        ends = np.arange(end + 1, len(self._draws) + 1)
        firsts = np.full(len(ends), end)
        excess, draws, variance = (
            _summed(each, firsts, ends) for each in (self._excess[:, column], self._draws, self._variance[:, column])
        )
        if_it_went_on = self._excess[first:end, column].sum() / self._draws[first:end].sum() * draws
        noise = np.sqrt((np.maximum(variance, 0) + 1) * (1 + self._repeats(firsts, ends)[:, 0]))
        since = excess - TOLERANCE * draws
        is_clear = since < np.minimum(if_it_went_on / 4, np.maximum(noise, if_it_went_on / 8))
        return bool(((if_it_went_on > 2 * RECOVERED_Z * noise) & is_clear).any())

    def end_of_testing(self, first: int, end: int, traffic: Counts) -> int | None:
        """For a mismatch that has not recovered: the first period after it that begins enough untested traffic."""
        tested = end - 1 + np.flatnonzero(np.append(True, self._draws[end:] > 0))
        untested = _summed(traffic.astype(np.float64), tested + 1, np.append(tested[1:], len(traffic)))
        enough = np.flatnonzero(untested >= min(ENOUGH_UNTESTED, traffic[first:end].sum()))
        return int(tested[enough[0]]) + 1 if len(enough) else None

    def bears_out(self, pair: TwoLeaders) -> bool:
        """Whether the leader lacks about the draws that the other ad has, and those went to many visitors."""
        during = slice(pair.first, pair.end)
        lacking = (self._eligible[during, pair.leader] - self._weights[during, pair.leader]).sum()
        same_visitor = float(_pairs(self._groups.by_ad[during, pair.other].sum(axis=0))) if self._groups else 0
        visitors = pair.replaced**2 / (pair.replaced + same_visitor)
        is_displaced = self._draws[during].any() and lacking >= LEAST_DISPLACED * pair.replaced
        return bool(is_displaced and visitors >= LEAST_VISITORS)

    def culprits(self, column: int, first: int, end: int) -> tuple[int, int | None]:
        """The places of the ad that is short, and of the one that has too many."""
        ads = len(self._ads)
        if column >= ads:
            return int(self._ads[column - ads]), None
        by_others = self._excess[first:end, ads:].sum(axis=0)
        by_others[column] = -np.inf
        return int(self._ads[by_others.argmax()]), int(self._ads[column]) if ads > 2 else None

    def shares(self, ad: int, first: int, end: int) -> tuple[float, float]:
        """The one that it had, and the one that it is due.

        The other ads' weights say how much of it was lost. If it was replaced instead, they are wrong too, and its
        own probabilities say more.
        """
        draws, shown = self._draws[first:end].sum(), self._drawn[first:end, ad]
        others = len(self._ads) + np.flatnonzero(self._ads == ad)
        estimated, offered = (each[first:end, others].sum() for each in (self._estimated, self._offered))
        traffic = draws * max(estimated / (offered + TINY), 1)
        by_others = (shown.sum() + traffic - draws) / traffic
        offers = self._eligible[first:end, ad] * (shown > 0)
        by_own = offers @ (shown / (self._weights[first:end, ad] + TINY)) / (offers.sum() + TINY)
        by_own *= self._eligible[first:end, ad].sum() / draws
        is_telling = offers.sum() > draws / 2
        return float(shown.sum() / draws), float(max(by_own, by_others) if is_telling else by_others)

    def leave_out(self, first: int, end: int) -> None:
        for amounts in (self._excess, self._variance, self._draws, self._drawn, self._eligible, self._squares_by_ad):
            amounts[first:end] = 0
        for amounts in self._groups or ():
            amounts[first:end] = 0


def _summed(amounts: Floats, firsts: Counts, ends: Counts) -> Floats:
    """Over each stretch of periods."""
    running = np.concatenate([np.zeros_like(amounts[:1]), amounts.cumsum(axis=0)])
    return running[ends] - running[firsts]


def _pairs(by_group: Floats) -> Floats:
    """At most so many ordered pairs of draws had the same visitor, by the spread between the groups."""
    squares = GROUPS_ERROR * by_group.var(axis=-1, ddof=1) * by_group.shape[-1]
    return np.maximum(squares - by_group.sum(axis=-1), 0)


def _logged_shares(drawn: Floats, weights: Floats, eligible: Floats, draws: Floats) -> tuple[Floats, Floats]:
    """By period: the share that the probabilities gave each ad, and by what factor they fell short of adding up to 1.

    The shares must not depend on the period's own draws. So they are those of just before it, and even at first.
    """
    by_period = np.array([drawn, weights, eligible, np.broadcast_to(draws[:, None], drawn.shape)])
    before = by_period.cumsum(axis=1) - by_period
    totals = before[0].sum(axis=1)
    recent = before - before[:, (totals.searchsorted(totals - RECENT_DRAWS, "right") - 1).clip(0)]
    shares, with_own = (
        count / (weight + TINY) * offered / (traffic + TINY)
        for count, weight, offered, traffic in (recent, recent + by_period)
    )
    lacking = np.maximum(1 - totals / RECENT_DRAWS, 0)[:, None]
    ever_drawn = drawn.any(axis=0)
    shares = shares * (1 - lacking) + lacking * ever_drawn / max(ever_drawn.sum(), 1)
    rounding = np.clip(1 / (with_own.sum(axis=1, keepdims=True) + TINY), 1, MOST_ROUNDING)
    return shares / (shares.sum(axis=1, keepdims=True) + TINY), rounding
