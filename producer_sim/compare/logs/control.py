"""`--control`: each ad's lift over one of them."""

from dataclasses import replace

from adbandit._errors import AdbanditError
from consumer.cli.terminal import print_table, say
from policies.answers.control_wording import lift_cells, lift_in_words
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


def print_lifts(test: Judged) -> None:
    lifts = test.lifts
    if not (lifts and test.finding):
        return
    if len(lifts.by_ad) > 1:
        cells = {ad: lift_cells(lifts, ad) for ad in test.ranked() if ad != lifts.control}
        rows = [[ad, lift, interval or "-"] for ad, (lift, interval) in cells.items()]
        say("")
        print_table([f"against {lifts.control}", "lift", "95% interval"], rows)
    say(f"\n{lift_in_words(lifts, replace(test.finding, more_to_come=False))}")
