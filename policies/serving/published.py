"""The parts of a recommendation from which a client works out one visitor's weights. docs/drawing.md has them."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from policies.bandits.policy import Advice, Beliefs, Departure
from policies.counts.evidence import Counts, Floats, Term, require_finite
from policies.counts.parts.segments import Names

LEAST_TRIES = 100  # A rarer segment gets the campaign's overall answer.
BYTES_PER_AD, LEAST_BYTES, MOST_BYTES = 9_500, 190_000, 950_000
UNITS = 1000  # Means and deviations are whole thousandths, so that every client adds them alike.
MILLIONTHS = 1_000_000


def rule(advice: Advice, ads: list[str], floors: Floats, with_shares: bool) -> dict[str, Any]:
    """Its lists are in the order of the ads' names. The shares are needed unless they are the published weights."""
    order = np.array(sorted(range(len(ads)), key=ads.__getitem__))
    published: dict[str, Any] = {}
    if with_shares:
        published["shares"] = np.rint(advice.weights[order] * MILLIONTHS).astype(np.int64).tolist()
    if floors.any():
        published["floors"] = floors[order].tolist()
    if beliefs := advice.beliefs:
        published |= {name: column[order].tolist() for name, column in _columns(beliefs).items()}
        published["even_share"] = beliefs.even_share
        if beliefs.doubts is not None and (doubts := _whole(beliefs.doubts)).any():
            published["doubts"] = doubts[order].tolist()
        if beliefs.on_trial is not None and beliefs.on_trial.any():
            published["on_trial"] = np.flatnonzero(beliefs.on_trial[order]).tolist()
    return published


def _columns(beliefs: Beliefs) -> dict[str, Counts]:
    deviations = np.maximum(_whole(np.sqrt(beliefs.variances)), 1)
    return {"means": _whole(beliefs.means - beliefs.means.max()), "deviations": deviations}


def context(
    advice: Advice, ads: list[str], floors: Floats, names: Names, taken_bytes: int = 0
) -> dict[str, Any] | None:
    """None while no feature matters. If not every segment fits in the message, the rarest are left out."""
    beliefs = advice.beliefs
    if not advice.departures or not beliefs or beliefs.on_trial is None or beliefs.on_trial.all():
        return None
    published = {
        "ads": ads,
        "even_share": beliefs.even_share,
        "floors": floors.tolist(),
        # A new ad is held to its overall weight, until its first clicks are due.
        "fixed": {ads[at]: round(max(advice.weights[at], floors[at]), 6) for at in np.flatnonzero(beliefs.on_trial)},
        **{name: column.tolist() for name, column in _columns(beliefs).items()},
    }
    # The ads' names and these numbers are in the message up to twice more.
    room = min(max(BYTES_PER_AD * len(ads), LEAST_BYTES), MOST_BYTES) - 3 * size_of(published) - 2_000 - taken_bytes
    terms: dict[Term, dict[str, Any]] = {}
    for term, row in _segment_rows(advice.departures, names):
        header = terms.get(term) or {"features": [names[place][0] for place in term], "rows": []}
        room -= size_of(row) + 1 + (0 if term in terms else size_of(header) + 1)
        if room < 0:
            break
        terms.setdefault(term, header)["rows"].append(row)
    return published | {"terms": list(terms.values())} if terms else None


def _segment_rows(departures: dict[Term, Departure], names: Names) -> Iterator[tuple[Term, list[Any]]]:
    """Each segment that has enough tries and a name, the busiest first. A row has its values, effects and errors."""
    segments = [
        (-departure.tries[codes], term, codes)
        for term, departure in departures.items()
        for codes in map(tuple, np.argwhere(departure.tries >= LEAST_TRIES).tolist())
        if all(codes)
    ]
    numbers = {term: (_whole(each.effects), _whole(np.sqrt(each.variances))) for term, each in departures.items()}
    for _, term, codes in sorted(segments):
        values = [names[place][1][code - 1] for place, code in zip(term, codes, strict=True)]
        if None not in values:
            yield term, [values, *(table[codes].tolist() for table in numbers[term])]


def _whole(values: Floats) -> Counts:
    require_finite(values, "a belief")
    return np.rint(values * UNITS).astype(np.int64)


def size_of(value: Any) -> int:
    return len(_encode(value).encode())


_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
