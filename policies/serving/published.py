"""The part of a recommendation from which a client works out a segment's weights. docs/context.md gives the rule."""

import json
from typing import Any

import numpy as np

from policies.bandits.adaptive.parameters import DEFAULTS
from policies.bandits.policy import Advice
from policies.counts.evidence import Counts, Floats, require_finite
from policies.counts.parts.segments import Names

LEAST_TRIES = 100  # A rarer segment gets the campaign's overall answer.
BYTES_PER_AD, LEAST_BYTES, MOST_BYTES = 9_500, 190_000, 950_000
UNITS = 1000  # Means and deviations are whole thousandths, so that every client adds them alike.


def rule(advice: Advice, ads: list[str], floors: Floats, names: Names) -> dict[str, Any] | None:
    """None while no feature matters. If not every segment fits in the message, the rarest are left out."""
    if not advice.departures or advice.on_trial.all():
        return None
    published = {
        "ads": ads,
        "even_share": DEFAULTS.even_share,
        "floors": floors.tolist(),
        # A new ad is held to its overall weight, until its first clicks are due.
        "fixed": {ads[at]: round(max(advice.weights[at], floors[at]), 6) for at in np.flatnonzero(advice.on_trial)},
        "means": _whole(advice.means - advice.means.max()).tolist(),
        "deviations": np.maximum(_whole(np.sqrt(advice.variances)), 1).tolist(),
    }
    # The ads' names are in the message twice more.
    room = min(max(BYTES_PER_AD * len(ads), LEAST_BYTES), MOST_BYTES) - 3 * _size(published) - 2_000
    terms: dict[tuple[int, ...], dict[str, Any]] = {}
    segments = [
        (-departure.tries[codes], term, codes)
        for term, departure in advice.departures.items()
        for codes in map(tuple, np.argwhere(departure.tries >= LEAST_TRIES).tolist())
        if all(codes)
    ]
    numbers = {
        term: (_whole(each.effects), _whole(np.sqrt(each.variances))) for term, each in advice.departures.items()
    }
    for _, term, codes in sorted(segments):
        values = [names[place][1][code - 1] for place, code in zip(term, codes, strict=True)]
        if None in values:
            continue
        row = [values, *(table[codes].tolist() for table in numbers[term])]
        header = terms.get(term) or {"features": [names[place][0] for place in term], "rows": []}
        room -= _size(row) + 1 + (0 if term in terms else _size(header) + 1)
        if room < 0:
            break
        terms.setdefault(term, header)["rows"].append(row)
    return published | {"terms": list(terms.values())} if terms else None


def _whole(values: Floats) -> Counts:
    require_finite(values, "the rule for segments")
    return np.rint(values * UNITS).astype(np.int64)


def _size(value: Any) -> int:
    return len(_encode(value).encode())


_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
