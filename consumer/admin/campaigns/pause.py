"""`adbandit pause` and `adbandit resume`."""

from adbandit._errors import AdbanditError, Unavailable
from adbandit._kafka.api import Cluster
from consumer.admin.campaigns.editor import Editor
from consumer.admin.campaigns.finding import find_campaign
from consumer.admin.campaigns.sending import Sent, send
from consumer.clock import Clock
from consumer.config.files import counted, some_of, suggest
from consumer.config.settings import Settings
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.commands.pause import Pause, PauseEverywhere
from consumer.storage.state import read_outlines
from consumer.storage.topics import existing_layout


class NoSuchAd(AdbanditError):
    """The campaign does not list it."""


def pause(cluster: Cluster, settings: Settings, name: str, ad: str | None, paused: bool, clock: Clock) -> Sent:
    layout, shard, campaign = find_campaign(cluster, settings, name)
    return pause_with(Editor(cluster, settings, layout, [shard], clock), campaign, ad, paused)


def pause_with(editor: Editor, campaign: Campaign, ad: str | None, paused: bool) -> Sent:
    name = campaign.name
    if ad is not None and ad not in campaign.spec.ads:
        raise NoSuchAd(f"Campaign {name!r} has no ad {ad!r}. {suggest(ad, campaign.spec.ads)}")
    lines = [f"{'Paused' if paused else 'Resumed'} {name if ad is None else f'{ad} in {name}'}."]
    if not paused and ad is not None and campaign.paused:
        lines.append("The campaign itself is still paused.")
    if not paused and ad is None and (still := [each for each in campaign.paused_ads if each in campaign.spec.ads]):
        lines.append(f"Still paused: {some_of(still)}.")
    command = Pause(campaign=name, ad=ad, paused=paused)
    return Sent(lines, editor.send(dict.fromkeys(editor.by_shard([name]), command)))


def pause_everywhere(cluster: Cluster, settings: Settings, ad: str, paused: bool, clock: Clock) -> Sent:
    """Also in the campaigns that once had the ad, in case `apply` or `undo` brings it back."""
    layout = existing_layout(cluster, settings)
    shards = read_outlines(cluster, layout, layout.readable_shards)
    campaigns = {
        shard.number: list(filter(None, map(shard.catalog.existing, shard.catalog.campaigns))) for shard in shards
    }
    having = {number: [each for each in own if ad in each.slots] for number, own in campaigns.items()}
    commands = {n: PauseEverywhere(ad=ad, paused=paused) for n, own in having.items() if own}
    ends = send(cluster, settings, layout, commands, clock)
    names = sorted(each.name for own in having.values() for each in own if each.declared and ad in each.spec.ads)
    former = sorted({each.name for own in having.values() for each in own} - set(names))
    done = _done_everywhere("Paused" if paused else "Resumed", ad, names, former)
    try:
        layout.require(range(layout.shards))
    except Unavailable as error:  # What could be done is done, since the ad may have to come down now.
        raise AdbanditError(f"{done} Others may have it too. {error}") from None
    if not commands:
        known = sorted({ad for own in campaigns.values() for each in own for ad in each.spec.ads})
        raise AdbanditError(f"No campaign has the ad {ad!r}. {suggest(ad, known)}")
    return Sent([done], ends)


def _done_everywhere(verb: str, ad: str, names: list[str], former: list[str]) -> str:
    """Takes the campaigns that serve the ad, and those that once did."""
    sentences = []
    if names or not former:
        listed = f": {some_of(names)}" if names else ""
        sentences.append(f"{verb} {ad} in {counted(len(names), 'campaign')}{listed}.")
    if former:
        where = f"{counted(len(former), 'campaign')} where it is no longer served"
        sentences.append(f"{verb} {ad} in {where}, in case it returns: {some_of(former)}.")
    return " ".join(sentences)
