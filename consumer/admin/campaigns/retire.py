"""`adbandit retire` and `adbandit delete`: stop serving campaigns, and erase them. Both touch only those named."""

from collections.abc import Collection

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Cluster
from consumer.admin.campaigns.editor import Editor
from consumer.admin.campaigns.finding import find_campaigns
from consumer.admin.campaigns.lock import locked
from consumer.admin.campaigns.sending import Sent
from consumer.clock import Clock
from consumer.config.files import counted, some_of
from consumer.config.settings import Settings
from consumer.learner.commands.delete import Delete
from consumer.learner.commands.retire import Retire


def retire(cluster: Cluster, settings: Settings, names: list[str], clock: Clock) -> Sent:
    return retire_with(Editor.open(cluster, settings, clock), names)


def retire_with(editor: Editor, names: Collection[str], discard: bool = False) -> Sent:
    """With `discard`, a worker deletes them an hour later."""
    find_campaigns(editor, names)  # So that a wrong name does not wait for the lock.
    with locked(editor):
        campaigns = find_campaigns(editor, names)
        chosen = [each.name for each in campaigns if (each.discarded_ms is None if discard else each.declared)]
        commands = {number: Retire(campaigns=own, discard=discard) for number, own in editor.by_shard(chosen).items()}
        ends = editor.send_planned(commands) if commands else {}
    lines = [f"Retired {_in_words(chosen)}. What was learned is kept, and `adbandit undo` takes this back."]
    if not chosen:
        lines = []
    if unchanged := sorted(set(names).difference(chosen)):
        lines.append(f"Retired already: {some_of(unchanged)}.")
    return Sent(lines, ends)


def delete(cluster: Cluster, settings: Settings, names: list[str], clock: Clock) -> Sent:
    editor = Editor.open(cluster, settings, clock)
    _refuse_served(editor, names)
    with locked(editor):
        _refuse_served(editor, names)
        ends = editor.send({number: Delete(campaigns=own) for number, own in editor.by_shard(names).items()})
        editor.catch_up(editor.shards)
    if spared := sorted(filter(editor.campaign, set(names))):  # `undo` takes no lock.
        raise AdbanditError(f"Brought back at the same moment, so not deleted: {some_of(spared)}. The rest is gone.")
    return Sent([f"Deleted {_in_words(sorted(set(names)))}, with all that was learned."], ends)


def _refuse_served(editor: Editor, names: Collection[str]) -> None:
    served = [campaign.name for campaign in find_campaigns(editor, names) if campaign.declared]
    if served:
        verb, them = ("is", "it") if len(served) == 1 else ("are", "them")
        raise AdbanditError(
            f"{some_of(served)} {verb} being served. Stop {them} with `adbandit retire` first. Nothing was changed."
        )


def _in_words(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{counted(len(names), 'campaign')}: {some_of(names)}"
