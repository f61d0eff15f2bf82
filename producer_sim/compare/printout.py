"""The result of `compare`, in the terminal."""

from consumer.cli.terminal import print_table, say
from producer_sim.compare.comparison import Comparison
from producer_sim.compare.logs.control import print_lifts
from producer_sim.compare.segments import segment_tables, segments_in_words
from producer_sim.compare.summary import ads_table, method, next_step, policies_table, roles


def print_comparison(comparison: Comparison, source: str) -> None:
    say(f"Read {source} as {comparison.read_as}.")
    for line in (*(f"  {role:<12} {columns}" for role, columns in roles(comparison)), *comparison.notes):
        say(line)
    for name, test in comparison.tests.items():
        say("" if comparison.only_test else f"\nTest: {name}")
        print_table(*ads_table(test))
        for paragraph in filter(None, (test.verdict, test.adjustment, segments_in_words(test))):
            say(f"\n{paragraph}")
        print_lifts(test)
        for table in segment_tables(test):
            say("")
            print_table(*table)
    if not comparison.only_test:
        say(f"\n{comparison.verdict} {next_step(comparison)}".rstrip())
    elif comparison.simulation:
        say(f"\n{method(comparison.simulation, comparison.only_test)}\n")
        print_table(*policies_table(comparison.simulation))
