"""Whether the ads were shown as often as their logged probabilities say.

An impression names only the probability of its own ad. But weighed by 1 / probability, one ad's impressions estimate
all the traffic for which it had a chance (Horvitz and Thompson, 1952), whatever the policy did. That can be less than
the traffic for which it was eligible, as under a pause or a weight of 0, but it cannot be more. If it is, other ads'
impressions are missing, or have been replaced by its own.

So two sets are tested for each ad: the ad alone, and all the others. Within a set, each ad counts by the probability
that it had just before, which keeps an ad with a tiny probability from drowning the rest in its noise.

A returning visitor keeps their ad. So first views are tested as they are, and all the views together with as much more
noise as returning visitors could add.
"""

from typing import NamedTuple

import numpy as np

from policies.counts.evidence import TINY, Counts, Floats
from policies.counts.history import History
from policies.counts.kinds import IMPRESSIONS
from policies.counts.parts.splits import DRAWN, MISSING, ONE, SQUARES, WEIGHTS, Splits

FALSE_ALARM = 0.0005  # The nominal chance for one stretch. Many are tried, and at every look.
TOLERANCE = 0.005  # Of the traffic. A gap this small is what rounding a probability to two digits can make.
NOISE_WITHIN_TOLERANCE = 1.5  # In standard deviations. The threshold has that much room already.
MOST_ROUNDING = 1.05  # The factor by which rounding can raise all the ads' weights together.
LEAST_DRAWS, RECENT_DRAWS = 50, 200  # For a test, and for the shares that the ads had just before a period.
MOST_TESTED_ADS, MOST_STRETCHES = 50, 5
GROUPS_ERROR = 1.3  # In the spread between groups of visitors, which is only estimated.
RECOVERED_Z = 3


class Mismatch(NamedTuple):
    ad: int  # The place of the one that is furthest short of its share.
    start_ms: int
    end_ms: int | None  # None while it lasts.
    share: float  # Of the impressions in that time,
    due_share: float  # and what the probabilities give it.
    favoured: int | None  # The place of an ad that has too many, if that explains it better.


def find_mismatches(history: History) -> list[Mismatch]:
    """Those that still last come first."""
    splits, found = history.part(Splits), list[Mismatch]()
    if not splits or history.counts.shape[2] < 2:
        return found
    unlogged = np.maximum(history.counts[:, IMPRESSIONS].sum(axis=1) - splits.to_read("logged"), 0)
    by_group = splits.to_read("by_group")[:, 1:] if "by_group" in splits.tables else None
    tests = [
        _Test(splits.sums(name, history.counts.shape[2]), unlogged, groups)
        for name, groups in (("all", by_group), ("first_views", None))
        if name in splits.tables and splits.tables[name][:, DRAWN].sum() >= LEAST_DRAWS
    ]
    while tests and len(found) < MOST_STRETCHES:
        test, (z, column) = max(((test, test.worst_set()) for test in tests), key=lambda pair: pair[1])
        if z < test.threshold:
            break
        first, end = test.stretch_of(column)
        lasts = not test.has_recovered(column, first, end)
        starts_ms, ends_ms = history.period_bounds_ms()
        ad, share, due_share, favoured = test.culprit(column, first, end)
        # The fault may have begun or ended within the periods beside it.
        end = len(starts_ms) if lasts else end + 1
        end_ms = None if lasts else int(ends_ms[end - 1])
        found.append(Mismatch(ad, int(starts_ms[first]), end_ms, share, due_share, favoured))
        for each in tests:
            each.leave_out(first, end)
    return sorted(found, key=lambda each: (each.end_ms is not None, each.start_ms))


class _Test:
    """Of one kind of view. Its arrays are by period and set: first each tested ad alone, and then all but each."""

    def __init__(self, sums: Counts, unlogged: Counts, by_group: Counts | None) -> None:
        """`by_group` has the draws by period and group of visitors, if those may have come back."""
        self._drawn = sums[:, DRAWN].astype(np.float64)
        self._by_group = None if by_group is None else by_group.astype(np.float64)
        self._ads = np.argsort(-self._drawn.sum(axis=0), kind="stable")[:MOST_TESTED_ADS]
        self._draws = self._drawn.sum(axis=1) + unlogged * self._drawn.any(axis=1)
        weights, eligible = sums[:, WEIGHTS] / ONE, self._draws[:, None] - sums[:, MISSING]
        shares, rounding = _logged_shares(self._drawn, weights, eligible, self._draws)
        estimated, offered = shares * weights, shares * eligible
        self._estimated, self._offered = self._by_set(estimated), self._by_set(offered)
        self._excess = self._estimated - rounding * self._offered
        squares, draws = self._by_set(shares**2 * sums[:, SQUARES] / ONE), np.maximum(self._draws, 1)[:, None]
        # The first is the variance as it was seen, and the second as it is if nothing is wrong.
        self._variance = np.maximum(squares - self._estimated**2 / draws, squares - self._offered**2 / draws)
        self.threshold = float(np.sqrt(2 * np.log(self._excess.shape[1] / FALSE_ALARM)))

    def _by_set(self, by_ad: Floats) -> Floats:
        return np.hstack([by_ad[:, self._ads], by_ad.sum(axis=1, keepdims=True) - by_ad[:, self._ads]])

    def _z(self, firsts: Counts, ends: Counts, columns: slice) -> Floats:
        """By stretch of periods and set."""

        def summed(amounts: Floats) -> Floats:
            running = np.vstack([np.zeros_like(amounts[:1]), amounts.cumsum(axis=0)])
            return running[ends] - running[firsts]

        excess, draws = summed(self._excess[:, columns]), summed(self._draws[:, None])
        variance = np.maximum(summed(self._variance[:, columns]), 0) + 1
        if self._by_group is not None:
            variance *= 1 + _repeats(summed(self._by_group)) / np.maximum(draws, 1)
        noise = np.sqrt(variance)
        tolerated = np.maximum(TOLERANCE * draws - NOISE_WITHIN_TOLERANCE * noise, 0)
        return np.where(draws >= LEAST_DRAWS, (excess - tolerated) / noise, 0)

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
        first = int(firsts[best])
        # The campaign's first period is tested less sharply, having no shares before it.
        return 0 if first == 1 and self._excess[0, column] > 0 else first, int(ends[best])

    def has_recovered(self, column: int, first: int, end: int) -> bool:
        excess, draws = self._excess[:, column], self._draws
        if_it_went_on = excess[first:end].sum() / draws[first:end].sum() * draws[end:].sum()
        variance = max(self._variance[end:, column].sum(), 0) + 1
        if self._by_group is not None:
            variance *= 1 + _repeats(self._by_group[end:].sum(axis=0, keepdims=True)).item() / max(draws[end:].sum(), 1)
        noise = np.sqrt(variance)
        since = excess[end:].sum() - TOLERANCE * draws[end:].sum()
        return bool(if_it_went_on > 2 * RECOVERED_Z * noise and since < min(if_it_went_on / 4, noise))

    def culprit(self, column: int, first: int, end: int) -> tuple[int, float, float, int | None]:
        """The ad that is short, its share, the share that it is due, and the ad that has too many."""
        ads, draws = len(self._ads), self._draws[first:end].sum()
        by_others = self._excess[first:end, ads:].sum(axis=0)
        short = (
            column - ads if column >= ads else int(np.argmax(np.where(np.arange(ads) == column, -np.inf, by_others)))
        )
        estimated, offered = (each[first:end, ads + short].sum() for each in (self._estimated, self._offered))
        traffic, shown = draws * max(estimated / (offered + TINY), 1), self._drawn[first:end, self._ads[short]].sum()
        favoured = int(self._ads[column]) if column < ads and ads > 2 else None
        return int(self._ads[short]), float(shown / draws), float((shown + traffic - draws) / traffic), favoured

    def leave_out(self, first: int, end: int) -> None:
        for amounts in (self._excess, self._variance, self._draws):
            amounts[first:end] = 0
        if self._by_group is not None:
            self._by_group[first:end] = 0


def _repeats(by_group: Floats) -> Floats:
    """For each row: at most so many ordered pairs of draws had the same visitor, by the spread between the groups."""
    squares = GROUPS_ERROR * by_group.var(axis=1, ddof=1, keepdims=True) * by_group.shape[1]
    return np.maximum(squares - by_group.sum(axis=1, keepdims=True), 0)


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
