"""The journal records that are not events."""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from consumer.config.campaigns_file import CampaignSpec, Counting
from consumer.journal.exported_campaign import ExportedCampaign
from consumer.journal.inheritance import Cut, Inheritance
from consumer.journal.stored import Stored


class Change(Stored):
    """What a user does to campaigns."""

    by: str = ""
    ends: Cut = {}  # Where the input ended, if it may remove ads. The events before that still count.


class PlannedChange(Change):
    """It was worked out from the shard as it stood, and has no effect if another has come between.

    The lock keeps others away, but it is taken from a sender that seems to be dead and may only be frozen.
    """

    follows: str | None = None  # The revision that the sender saw. None for any.
    revision: str = ""  # The shard's, afterwards.


class Declare(PlannedChange):
    """Adds or replaces campaign definitions. What was learned stays."""

    kind: Literal["declare"] = "declare"
    campaigns: dict[str, CampaignSpec] = {}
    prune: list[str] = []
    counting: Counting | None = None


class Pause(Change):
    kind: Literal["pause"] = "pause"
    campaign: str
    ad: str | None
    paused: bool


class PauseEverywhere(Change):
    """In each of the shard's campaigns that has ever had the ad."""

    kind: Literal["pause_everywhere"] = "pause_everywhere"
    ad: str
    paused: bool


class Reset(Change):
    """Forgets what a campaign has learned, and erases the features that it no longer lists."""

    kind: Literal["reset"] = "reset"
    campaign: str


class EraseFeature(Change):
    """Forgets one feature's values, and the counts by them. It cannot be undone."""

    kind: Literal["erase_feature"] = "erase_feature"
    campaign: str
    feature: str


class Start(Stored):
    """Where counting begins in each input partition. Only a shard's first one has effect."""

    kind: Literal["start"] = "start"
    positions: dict[str, int]
    # For partitions that had no leader to ask: the record time to begin at, or 0 for their beginning.
    postponed: dict[str, int] = {}


class Rewind(Stored):
    """An input partition lost its newest records, so offsets from here on will be used again."""

    kind: Literal["rewind"] = "rewind"
    positions: dict[str, int]


class Import(PlannedChange):
    """Replaces campaigns, counts included. Input below a campaign's cut is in its counts already."""

    kind: Literal["import"] = "import"
    campaigns: dict[str, ExportedCampaign] = {}
    cuts: list[dict[str, int]] = []
    counting: Counting | None = None
    more: bool = False  # Another part follows.
    keep_pauses: bool = False
    taken_ms: int = 0  # Where to begin in an input that no cut names, unless the user has chosen.
    with_sales: bool = False  # Conversions will be read, so a click that counts as its id arrives must be kept.
    inheritance: Inheritance | None = None  # Only in a reshard.


class Undo(Change):
    """Has no effect unless `number` is still the campaign's last change."""

    kind: Literal["undo"] = "undo"
    campaign: str
    number: int


class Delete(Change):
    """Erases a campaign, if it is pruned."""

    kind: Literal["delete"] = "delete"
    campaign: str


class Features(Stored):
    """Every feature that a campaign of the app lists. Intake reads no other from the events, so every shard is told."""

    kind: Literal["features"] = "features"
    names: list[str] = []
    number: int = 0  # Higher is newer.


class Lock(Stored):
    """Takes or gives up the right to change campaigns. It fails if another holds it, unless it `breaks` that hold."""

    kind: Literal["lock"] = "lock"
    token: str
    by: str = ""
    held: bool = True
    breaks: str | None = None


class Piece(Stored):
    """A part of a record that is too large for Kafka. The whole takes effect with its last part."""

    kind: Literal["piece"] = "piece"
    token: str
    number: int
    of: int
    base64: str


CampaignChange = Declare | Pause | Reset | EraseFeature | Import | Undo | Delete
Command = CampaignChange | PauseEverywhere | Start | Rewind | Features | Lock | Piece
COMMAND: TypeAdapter[Command] = TypeAdapter(Annotated[Command, Field(discriminator="kind")])
