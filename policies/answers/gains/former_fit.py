"""The qualities of the ads that a history has pooled, from each one's counts by hour:

    rate = a level for the hour * the ad's quality

As in modelled_gain.py, the qualities have a prior that allows for ads that are alike, so that luck is not taken for a
gain. Each is drawn towards those of its peers, which are the ads that ran beside it. The work grows with the rows of
counts, and not with the ads times the hours.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp

from policies.counts.evidence import TINY, Counts, Floats

STRENGTHS = 2.0 ** np.arange(0, 11)  # How alike the ads may be, as the worth in clicks of their prior.
FIRST_STRENGTH, LOOSEST_STRENGTH = 4.0, 0.1
ROUNDS, PEER_ROUNDS = 4, 3


class Members(NamedTuple):
    """A cell for each stratum and member that took part in it."""

    strata: Counts
    ads: Counts
    presence: Floats  # The share of the stratum's traffic for which it could have been shown.


class FormerFit(NamedTuple):
    exposure: Floats  # By row: its impressions times the level of its hour.
    qualities: Floats  # By place.
    variances: Floats
    by_strength: Floats  # The error that each quality has from not knowing how alike the ads are.
    loose_qualities: Floats  # With next to no prior.
    loose_variances: Floats
    log_odds: float  # That the ads differ at all.


class _Peers:
    def __init__(self, members: Members, ads: int) -> None:
        self._members, self._ads = members, ads
        self._running = np.bincount(members.strata, members.presence).astype(np.float64) + TINY
        self._presence = np.bincount(members.ads, members.presence, ads) + TINY
        self.group_sizes = np.maximum(self._summed_by_ad(self._running) / self._presence, 1)

    def means(self, by_ad: Floats) -> Floats:
        """For each ad, the mean over its peers and itself."""
        members = self._members
        by_stratum = np.bincount(members.strata, members.presence * by_ad[members.ads]) / self._running
        return (self._summed_by_ad(by_stratum) + TINY) / self._presence

    def _summed_by_ad(self, by_stratum: Floats) -> Floats:
        members = self._members
        return np.bincount(members.ads, members.presence * by_stratum[members.strata], self._ads).astype(np.float64)


def fit_former(times: Counts, ads: Counts, shown: Floats, wins: Floats, members: Members) -> FormerFit:
    """Takes rows of counts. The levels, the qualities and the prior's strength are fitted in turn."""
    by_time, by_ad = np.bincount(times, wins), np.bincount(ads, wins).astype(np.float64)
    peers = _Peers(members, len(by_ad))
    qualities, usual, strength = np.ones(len(by_ad)), np.ones(len(by_ad)), FIRST_STRENGTH
    clicked = by_ad[by_ad > 0]
    of_wins = np.array([(gammaln(clicked + each) - gammaln(each)).sum() for each in STRENGTHS])
    of_wins -= by_ad.sum() * np.log(STRENGTHS)
    for _ in range(ROUNDS):
        levels = by_time / (np.bincount(times, shown * qualities[ads]) + TINY)
        exposure = shown * levels[times]
        exposed = np.bincount(ads, exposure)
        for _ in range(PEER_ROUNDS):
            usual = peers.means((by_ad + strength) / (exposed + strength / usual))
        due = exposed * usual
        # By strength, against all ads being like their peers, with a gamma prior on each one's factor.
        log_evidence = of_wins + _log_evidence_of_exposure(by_ad, due, peers)
        strength = _likeliest_strength(log_evidence)
        qualities = (by_ad + strength) / (exposed + strength / usual)

    trust = due / (due + strength)
    log_strength_error = min(float(np.sqrt(2 / (trust**2 @ (1 - 1 / peers.group_sizes) + TINY))), 1.0)
    loose_exposure = exposed + LOOSEST_STRENGTH / usual
    return FormerFit(
        exposure,
        qualities,
        variances=qualities**2 / (by_ad + strength),
        by_strength=(qualities - usual) * (1 - trust) * log_strength_error,
        loose_qualities=(by_ad + LOOSEST_STRENGTH) / loose_exposure,
        loose_variances=qualities / loose_exposure,
        log_odds=float(logsumexp(log_evidence) - np.log(len(STRENGTHS))),
    )


def _log_evidence_of_exposure(wins: Floats, due: Floats, peers: _Peers) -> Floats:
    """By strength, the terms that depend on the wins that each ad would have if it were like its peers."""
    strengths = STRENGTHS[:, None]
    log_evidence = due.sum() - ((wins + strengths) * np.log1p(due / strengths)).sum(axis=1)
    # The levels were fitted to the same clicks, which hides one ad's worth of each group's spread.
    informed = np.array([peers.means(due / (1 + due / each)) for each in STRENGTHS]) / peers.means(due)
    return log_evidence - np.log(informed) @ (1 / peers.group_sizes) / 2


def _likeliest_strength(log_evidence: Floats) -> float:
    """The top of a parabola through the best three. Thousands of ads tell it more finely than STRENGTHS are spaced."""
    best = int(log_evidence.argmax())
    if best in (0, len(STRENGTHS) - 1):
        return float(STRENGTHS[best])
    below, top, above = log_evidence[best - 1 : best + 2]
    return float(STRENGTHS[best] * 2 ** ((above - below) / (2 * (2 * top - below - above) + TINY)))
