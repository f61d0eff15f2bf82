"""What a campaign's result rests on, apart from its counts."""

from collections.abc import Sequence

from consumer.journal.inheritance import Note
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.commands.reset import RESET_NOTE
from consumer.results.weights.allowances import has_ended


def basis_of(campaign: Campaign, notes: Sequence[Note], now_ms: int) -> object:
    """When this changes, an earlier result is void and not merely old.

    Every command leaves a note, and so does the declaration of a name that was deleted. An end needs no command,
    and a new leader after it leaves no note.
    """
    spec = campaign.spec
    ads_ended = sum(limits.bounds_ms(spec.zone)[1] <= now_ms for limits in spec.limits.values())
    leader = campaign.ending.leader if campaign.ending else None
    return notes[-1] if notes else None, has_ended(campaign, now_ms), campaign.is_final, ads_ended, leader


def last_reset(notes: Sequence[Note]) -> Note | None:
    return next((note for note in reversed(notes) if note.text == RESET_NOTE), None)
