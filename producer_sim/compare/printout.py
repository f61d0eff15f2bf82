"""The result of `compare`, in the terminal."""

from dataclasses import replace

from consumer.cli.terminal import print_table, say
from policies.answers.wording.control import lift_cells, lift_in_words
from producer_sim.compare import summary
from producer_sim.compare.comparison import Comparison, Judged
from producer_sim.compare.segments import segment_tables, segments_in_words

MOST_ADS = 50


def print_answers(comparison: Comparison, source: str) -> None:
    """Each test ends on its answer and what could change it, so that those stay on the screen."""
    say(f"Read {source} as {comparison.read_as}.")
    for role, columns in summary.roles(comparison):
        say(f"  {role:<12} {columns}")
    for name in comparison.tests:
        if not comparison.only_test or summary.name_of_test(comparison):
            say(f"\nTest: {name}")
        _print_test(comparison, name)
    if not comparison.only_test:
        say(f"\n{comparison.verdict} {summary.next_step(comparison)}".rstrip())
        _print_cautions(comparison.notes)


def print_policies(comparison: Comparison) -> None:
    if comparison.simulation and comparison.only_test:
        say(f"\n{summary.method(comparison.simulation, comparison.only_test, bool(comparison.by_revenue))}\n")
        print_table(*summary.policies_table(comparison.simulation))


def _print_test(comparison: Comparison, name: str) -> None:
    answers = comparison.answers(name)
    for test in answers:
        say(f"\n{summary.question(test)}:" if comparison.by_revenue else "")
        _print_figures(test)
    if disagreement := comparison.disagreement(name):
        say(f"\n{disagreement}")
    for test in answers:
        opening = f"{summary.question(test)}: " if comparison.by_revenue else ""
        say(f"\n{opening}{test.verdict_alone}")
    _print_cautions(summary.cautions(comparison, name))


def _print_figures(test: Judged) -> None:
    ads = summary.ads_table(test)
    print_table(*ads._replace(rows=ads.rows[:MOST_ADS]))
    if len(ads.rows) > MOST_ADS:
        say(f"These are the first {MOST_ADS} of {len(ads.rows):,} ads. --report and --json have them all.")
    _print_lifts(test)
    for paragraph in filter(None, (test.adjustment, segments_in_words(test))):
        say(f"\n{paragraph}")
    for table in segment_tables(test):
        say("")
        print_table(*table)


def _print_lifts(test: Judged) -> None:
    lifts = test.lifts
    if not (lifts and test.finding):
        return
    if len(lifts.by_ad) > 1:
        cells = {ad: lift_cells(lifts, ad) for ad in test.ranked() if ad != lifts.control}
        rows = [[ad, lift, interval or "-"] for ad, (lift, interval) in cells.items()]
        say("")
        print_table([f"against {lifts.control}", "lift", "95% interval"], rows)
    say(f"\n{lift_in_words(lifts, replace(test.finding, more_to_come=False))}")


def _print_cautions(cautions: list[str]) -> None:
    if cautions:
        say(f"\n{summary.CAUTIONS}:")
    for caution in cautions:
        say(f"  - {caution}")
