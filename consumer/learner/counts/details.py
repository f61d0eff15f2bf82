"""Learns from the optional fields of new impressions: context, eligible ads, visitors and probabilities."""

from typing import NamedTuple

from consumer.journal.eligible_lists import EligibleLists
from consumer.journal.entry import Events
from consumer.journal.rows import Rows, row_type
from consumer.learner.campaigns.catalog import Catalog
from consumer.learner.counts.chances import chances_given_an_ad
from consumer.learner.counts.restricted import OTHERS
from consumer.learner.counts.totals import ShardCounts
from consumer.learner.tables.columns import Arrays, Indices, Keys
from consumer.learner.tables.id_store import extras_of
from policies.counts.evidence import Floats
from policies.counts.parts.part import Codes


class Details(NamedTuple):
    """Each is None if no impression has it."""

    extras: Arrays  # What is remembered with their ids.
    codes: Codes | None = None
    masks: Keys | None = None
    chances: Floats | None = None


def learn_details(
    catalog: Catalog, counts: ShardCounts, events: Events, places: Indices, slots: Indices, first_id: int
) -> Details:
    """Takes the rows that are about to be counted, and the number that the first of them will have among the ids."""
    if events.rows.dtype == row_type(0):
        return Details(extras={})
    rows, campaigns = events.rows.take(places), catalog.slots["campaign"][slots]
    codes = counts.learn_context(rows, campaigns, events.names, first_id)
    masks = None
    if events.lists:
        masks = counts.restricted.learn(rows, campaigns, events.lists, first_id, before_reuse=counts.histories.of)
    extras = extras_of(rows, codes, None if masks is None else masks & ~OTHERS)
    if "visitor" in extras:
        extras["tag"] |= counts.visitors.learn_impressions(rows["visitor"], slots, rows["time"])
    chances = None
    if "probability" in (rows.dtype.names or ()):
        chances = chances_given_an_ad(rows["probability"], campaigns, masks, catalog, counts.restricted)
    return Details(extras, codes, masks, chances)


def known_codes(catalog: Catalog, counts: ShardCounts, impressions: Rows) -> Codes | None:
    """For a restore, which learns nothing from its rows."""
    if impressions.dtype == row_type(0):
        return None
    _, campaigns = catalog.index.campaign.find(impressions["target"])
    return counts.vocabulary.codes(impressions, campaigns)


def known_masks(catalog: Catalog, counts: ShardCounts, impressions: Rows, lists: EligibleLists) -> Keys:
    """For a restore too."""
    _, campaigns = catalog.index.campaign.find(impressions["target"])
    return counts.restricted.masks(impressions, campaigns, lists)
