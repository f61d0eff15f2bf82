"""What users may still do to a campaign that has ended."""

from adbandit._errors import AdbanditError
from consumer.config.campaigns_file import CampaignSpec
from consumer.config.files import some_of
from consumer.learner.campaigns.catalog import Campaign

SERVING_KEYS = {"after_end", "keep_days", "limits"}  # They have no bearing on a final result.
WAY_OUT = "Give it an `ends` in the future to open it again, or use another name. Nothing was changed."


def refuse_if_final(campaign: Campaign) -> None:
    if campaign.is_final:
        raise AdbanditError(f"The result of {campaign.name} is final. {WAY_OUT}")


def remark_on_end(before: Campaign | None, spec: CampaignSpec, now_ms: int) -> str:
    """What `apply` adds to its line about a new definition. Raises if that would change a final result."""
    end_ms = spec.bounds_ms(spec.zone)[1]
    if not (before and before.is_final):
        return "; its end has passed" if end_ms <= now_ms and not (before and before.end_ms == end_ms) else ""
    if end_ms > now_ms:
        return "; its result is no longer final"
    changed = [key for key, value in spec if key not in SERVING_KEYS and value != getattr(before.spec, key)]
    if end_ms == before.end_ms and "ends" in changed:
        changed.remove("ends")
    if changed:
        raise AdbanditError(f"The result of {before.name} is final, so its {some_of(changed)} cannot change. {WAY_OUT}")
    return ""
