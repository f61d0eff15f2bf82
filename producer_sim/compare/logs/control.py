"""`--control`: each ad's lift over one of them."""

from dataclasses import replace

from adbandit._errors import AdbanditError
from policies.answers.lift import Lift, Lifts, lifts_for_file
from producer_sim.compare.comparison import Judged
from producer_sim.compare.judging.counts import FileCounts
from producer_sim.compare.logs.leave_out import require_ad
from producer_sim.compare.reading.dataset import Dataset


def with_lifts(tests: dict[str, Judged], dataset: Dataset, control: str | None) -> dict[str, Judged]:
    if control is None:
        return tests
    if not dataset.tests:
        raise AdbanditError("--control needs counts, and a matrix of rates has none.")
    require_ad(control, list(dict.fromkeys(ad for test in tests.values() for ad in test.ads)), "--control")
    return {name: replace(test, lifts=_lifts(dataset.tests[name], control)) for name, test in tests.items()}


def _lifts(counts: FileCounts, control: str) -> Lifts:
    """One test of several may lack the control."""
    if control not in counts.ads:
        return Lifts(control, why_none="not_shown")
    lifts = lifts_for_file(control, counts.ads, counts.timeline, counts.finding)
    if not counts.lacks_spread:
        return lifts
    unbounded = {ad: Lift(lift.estimate, -1.0, None) for ad, lift in lifts.by_ad.items() if ad != control}
    return replace(lifts, by_ad=lifts.by_ad | unbounded)
