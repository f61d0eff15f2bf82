"""Which features matter, in words."""

from collections.abc import Mapping

from policies.answers.segment_rows import FeatureFinding
from policies.answers.wording.phrases import listed


def context_in_words(context: Mapping[str, FeatureFinding]) -> str:
    sentences = []
    if matter := [name for name, feature in context.items() if feature.matters]:
        sentences.append(f"The ads compare differently by {listed(matter)}.")
    if others := [name for name, feature in context.items() if not feature.matters and feature.values]:
        sentences.append(f"No difference is shown by {listed(others)}.")
    without_values = {name: feature for name, feature in context.items() if not feature.values}
    if absent := [name for name, each in without_values.items() if each.other_impressions and not each.unnamed_values]:
        sentences.append(f"No value of {listed(absent)} is on record.")  # It may have been erased, or added late.
    if rare := [name for name, each in without_values.items() if each.unnamed_values and not each.too_many_values]:
        sentences.append(f"No value of {listed(rare)} is shared by enough visitors to be named yet.")
    for name in (name for name, feature in context.items() if feature.too_many_values):
        sentences.append(f"Most values of {name} are too rare to learn from. If it is an id, take it out of `context`.")
    return " ".join(sentences)
