"""Whether some ads' clicks, or their orders, take longer to come than those of others."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, kl_div

from policies.counts.delays import DELAY_EDGES_MS, share_of_bin_passed
from policies.counts.evidence import TINY, Delays, Floats
from policies.inference.reuse import reusable

FALSE_ALARM = 0.002  # At one look.
# The share of an ad's clicks that comes after some delay must differ by as much as it is, within these limits.
LEAST_GAP, ENOUGH_GAP = 0.005, 0.08
USUAL_SHARE = 0.98
FITTING_ROUNDS = 3
DISTINCT_TESTS = 8  # About what those of all the bins are worth.
PADDING = 0.01  # Of the tries. It keeps one click with a barely reached delay from outweighing the rest.


class OwnDelays(NamedTuple):
    """Of a timeline's ads. The bins go up to the last that is used."""

    seen: Floats  # By bin and ad.
    old_enough: Floats  # By bin and ad: the tries that could have shown such a delay.
    passed: Floats  # By bin and period: the share of the bin that the period's age has passed.

    @classmethod
    @reusable
    def if_different(cls, delays: Delays | None) -> "OwnDelays | None":
        if not delays or delays.by_ad is None or delays.ads is None:
            return None
        seen = delays.by_ad[:, delays.ads].astype(np.float64)
        if np.count_nonzero(seen.any(axis=0)) < 2:
            return None
        tries = delays.counts[:, 0, delays.ads] * delays.dated[:, None]

        def at(ages_ms: Floats) -> OwnDelays:
            passed = share_of_bin_passed(np.arange(len(seen)), ages_ms)
            return cls(seen, passed @ tries + PADDING * tries.sum(axis=0) + TINY, passed)

        own = at(delays.ages_ms)
        odd = own._slower_or_faster()
        for sign in (-1, 1):  # It must not rest on where in their periods the impressions were.
            if odd.any():
                odd *= odd == at(delays.ages_ms + sign * delays.age_errors_ms)._slower_or_faster()
        return own if odd.any() else None

    def common(self) -> Floats:
        """The chance of each bin, if all ads had the same delays."""
        by_bin, by_ad, tries = self.seen.sum(axis=1), self.seen.sum(axis=0), self.old_enough[0]
        for _ in range(FITTING_ROUNDS):
            chances = by_bin / (self.old_enough @ (by_ad / tries))
            tries = chances @ self.old_enough
        return chances / chances.sum()

    def _slower_or_faster(self) -> Floats:
        """By bin and ad: 1 or -1 for clearly more or fewer clicks from that bin on than the common delays give."""
        counts, expected = self.seen.sum(axis=0), self.common()[:, None] * self.old_enough
        late, chances = (each[::-1].cumsum(axis=0)[::-1] for each in (self.seen, expected / expected.sum(axis=0)))
        due = np.minimum(
            counts * chances * late.sum(axis=1, keepdims=True) / (chances @ counts + TINY)[:, None], counts
        )
        others = 1 - counts / counts.sum()
        is_large = np.abs(late - due) > counts * others * np.clip(chances, LEAST_GAP, ENOUGH_GAP)
        if not is_large.any():
            return np.zeros(late.shape)
        # The deviance of a 2 by 2 table: this ad and the others, early and late.
        late_cells = np.array(
            [[late, late.sum(axis=1, keepdims=True) - late], [due, due.sum(axis=1, keepdims=True) - due]]
        )
        early_cells = np.array([counts, counts.sum() - counts])[:, None] - late_cells
        seen, fitted = np.maximum(np.hstack([late_cells, early_cells]), TINY)
        is_sure = 2 * kl_div(seen, fitted).sum(axis=0) > chdtri(1, FALSE_ALARM / len(counts) / DISTINCT_TESTS)
        return np.sign(late - due) * (is_sure & is_large)

    def longest_usual_ms(self) -> float:
        """Within which the slowest ad has had nearly all that it has had."""
        chances = (self.seen / self.old_enough).cumsum(axis=0)
        return float(DELAY_EDGES_MS[(chances < USUAL_SHARE * chances[-1]).sum(axis=0).max() + 1])
