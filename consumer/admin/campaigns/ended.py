"""What users may still do to a campaign that has ended."""

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Cluster
from consumer.config.campaigns_file import CampaignSpec
from consumer.config.files import some_of
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.commands.conclude import WORKER
from consumer.learner.outline import Outline
from consumer.storage.state import read_outlines
from consumer.storage.topics import Layout

SERVING_KEYS = {"after_end", "keep_days", "limits"}  # They have no bearing on a final result.
WAY_OUT = "Give it an `ends` in the future to open it again, or use another name. Nothing was changed."


def refuse_if_final(campaign: Campaign) -> None:
    if campaign.is_final:
        raise AdbanditError(f"The result of {campaign.name} is final. {WAY_OUT}")


def refuse_if_too_late(cluster: Cluster, layout: Layout, outline: Outline, name: str) -> None:
    """Takes the outline as it was before a change was sent. A worker may have made the result final meanwhile."""
    if outline.catalog.campaigns[name].spec.ends:
        [after] = read_outlines(cluster, layout, [outline.number])
        refuse_if_made_final(outline, after, name)


def refuse_if_made_final(before: Outline, after: Outline, name: str) -> None:
    """A change that took effect has left a note that is not a worker's."""
    campaign, earlier = after.catalog.existing(name), before.changes.notes.get(name, [])
    if campaign and all(note in earlier or note.by == WORKER for note in after.changes.notes.get(name, [])):
        refuse_if_final(campaign)


def remark_on_end(before: Campaign | None, spec: CampaignSpec, now_ms: int) -> str:
    """What `apply` adds to its line about a new definition. Raises if that would change a final result."""
    end_ms = spec.bounds_ms(spec.zone)[1]
    if not (before and before.is_final):
        if end_ms > now_ms or (before and before.end_ms == end_ms):
            return ""
        return "; its end has passed" + (", and what it has counted until now stays in its result" if before else "")
    if end_ms > now_ms:
        return "; its result is no longer final"
    changed = [key for key, value in spec if key not in SERVING_KEYS and value != getattr(before.spec, key)]
    if end_ms == before.end_ms and "ends" in changed:
        changed.remove("ends")
    if changed:
        raise AdbanditError(f"The result of {before.name} is final, so its {some_of(changed)} cannot change. {WAY_OUT}")
    return ""
