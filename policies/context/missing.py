"""How often an ad was not eligible, by segment and by the ad that was shown."""

import numpy as np

from policies.counts.evidence import TINY, Absences, Counts, Floats, Segmented, Term
from policies.counts.kinds import BY_SLOT, IMPRESSIONS
from policies.counts.parts.segments import PAGE_SLOT
from policies.counts.tables import grown

ROUNDS = 10
LEAST_SHARE = 1e-9
LEAST_ASSOCIATION = 0.005  # Chi-square over the number of impressions.


def missing_by_segment(absences: Absences, segments: Segmented, term: Term) -> Floats:
    """By epoch, code and ad: the share of the impressions for which the ad was missing."""
    together, ads = absences.together, absences.totals.shape[2]
    by_value = segments.tables[term][:, IMPRESSIONS].sum(axis=-1)
    epochs, values = by_value.shape
    absent = grown(segments.absent[term][:, 0], (epochs, values, ads))[:, :values]
    in_all = np.bincount(segments.epochs, absences.totals[:, IMPRESSIONS].sum(axis=1), epochs)
    alone, without = together.firsts == together.seconds, np.zeros((epochs, ads))
    cells = segments.epochs[together.periods[alone]], together.firsts[alone]
    np.add.at(without, cells, together.counts[alone, IMPRESSIONS])
    # Code 0 has what the others leave over.
    impressions = np.column_stack([in_all - by_value.sum(axis=1), by_value])
    missing = np.hstack([(without - absent.sum(axis=1))[:, None], absent])
    return np.clip(missing / np.maximum(impressions, 1)[..., None], 0, 1)


def missing_unevenly(absences: Absences, segments: Segmented) -> list[int]:
    """The ads whose absence goes with some values or slots more than with others, the most uneven first."""
    ads, traffic = absences.totals.shape[2], absences.totals[:, IMPRESSIONS].sum() + TINY
    found = np.zeros(ads)
    for term in segments.absent.keys() & segments.tables.keys():
        by_value = segments.tables[term][:, IMPRESSIONS].sum(axis=(0, -1))[:, None]
        missing = grown(segments.absent[term][:, 0].sum(axis=0), (len(by_value), ads))[: len(by_value)]
        found = np.maximum(found, _unevenness(missing, by_value))
    if segments.slots is not None:
        shown, by_slot = absences.shown, segments.slots[:, IMPRESSIONS].sum(axis=0)
        pairs, pair_of = np.unique(shown.firsts * ads + shown.seconds, return_inverse=True)
        columns = grown(shown.counts, (0, BY_SLOT + len(by_slot)))[:, BY_SLOT : BY_SLOT + len(by_slot)].T
        in_slots = np.array([np.bincount(pair_of, column, len(pairs)) for column in columns])
        found = np.maximum(found, np.bincount(pairs % ads, _unevenness(in_slots, by_slot[:, pairs // ads]), ads))
    return (-found).argsort(kind="stable")[: np.count_nonzero(found > LEAST_ASSOCIATION * traffic)].tolist()


def _unevenness(missing: Floats | Counts, shown: Counts) -> Floats:
    """Chi-square, for each column."""
    expected = shown * missing.sum(axis=0) / (shown.sum(axis=0) + TINY)
    return ((missing - expected) ** 2 / (np.abs(expected) + 1)).sum(axis=0)


def _by_epoch(segments: Segmented, by_period: Floats | Counts) -> Floats:
    return np.tensordot(segments.in_epoch, by_period, 1)


def _while_missing(absences: Absences, absent: int, kinds: int) -> Floats:
    """By period, kind of count and the timeline's ad."""
    shown, (periods, _, ads) = absences.shown, absences.totals.shape
    table, rows = np.zeros((periods, kinds, ads)), shown.seconds == absent
    table[shown.periods[rows], :, shown.firsts[rows]] = grown(shown.counts[rows], (0, kinds))[:, :kinds]
    return table[..., absences.ads]


def missing_by_ad(absences: Absences, segments: Segmented, absent: int, kind: int) -> Floats:
    """By epoch and ad."""
    missing = _by_epoch(segments, _while_missing(absences, absent, kind + 1)[:, kind])
    totals = _by_epoch(segments, absences.totals[:, kind, absences.ads])
    return np.clip(missing / np.where(totals > 0, totals, np.inf), 0, 1)


def missing_by_cell(
    absences: Absences, segments: Segmented, term: Term, absent: int, tries: Floats, by_ad: Floats
) -> Floats | None:
    """By epoch, code and ad: the share of the tries for which that ad was missing.

    Slots are counted that way. For a feature only the margins are, so the odds are taken to be a product of the two.
    """
    if term == (PAGE_SLOT,) and segments.slots is not None:
        slots = tries.shape[1] - 1
        missing = _by_epoch(segments, _while_missing(absences, absent, BY_SLOT + slots))
        on_pages = grown(segments.slots[:, IMPRESSIONS], (0, slots, 0))[:, :slots, absences.ads]
        shares = missing[:, BY_SLOT:] / np.maximum(_by_epoch(segments, on_pages), 1)
        odds, by_code = _odds(np.hstack([by_ad[:, None], shares])), None
    elif term in segments.absent:
        by_code = missing_by_segment(absences, segments, term)[..., absent]
        odds = _odds(by_code)[..., None] * np.ones_like(tries)
    else:
        return None

    def mean(axis: int) -> Floats:
        return (tries * odds / (1 + odds)).sum(axis) / (tries.sum(axis) + TINY)

    for _ in range(ROUNDS):
        if by_code is not None:
            odds *= (_odds(by_code) / _odds(mean(2)))[..., None]
        odds *= (_odds(by_ad) / _odds(mean(1)))[:, None]
        odds = odds.clip(LEAST_SHARE**2, LEAST_SHARE**-2)  # The two margins may contradict each other.
    return odds / (1 + odds) * (by_ad > 0)[:, None]


def _odds(shares: Floats) -> Floats:
    shares = np.clip(shares, LEAST_SHARE, 1 - LEAST_SHARE)
    return shares / (1 - shares)
