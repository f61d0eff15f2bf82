"""What a shard takes over in a reshard, besides campaigns, counts and ids. Each part of its state fills in its own."""

from consumer.journal.stored import Stored

Cut = dict[str, int]  # An offset in each input partition.


class Note(Stored):
    """One line of `adbandit changes`."""

    time_ms: int
    by: str
    text: str


class Retired(Stored):
    """Ads and campaigns that are no longer declared. Their events below `ends` came while they were."""

    targets: list[int]
    ends: Cut


class Deleted(Stored):
    """Campaigns that were deleted. Their events below `ends` do not count for later ones of the same names."""

    names: list[str]
    ends: Cut


class Inheritance(Stored):
    read: list[list[Cut]] = []  # For each earlier set of shards, how far each of them had come.
    retired: list[Retired] = []
    deleted: list[Deleted] = []
    last_deletes: list[tuple[str, Note]] = []
    notes: dict[str, list[Note]] = {}  # By campaign.
    outcomes: dict[str, dict[str, int]] = {}  # The ledger of each campaign.
    # One shard takes over the app's totals. The ledger leaves out waiting clicks, which arrive as ids.
    ledger: dict[str, int] = {}
    delay_counts: list[int] = []
    delay_total_ms: int = 0
    evicted: int = 0
    evicted_clicked: int = 0
    late_conversions: int = 0
    with_sales: bool = False
    unclaimed: dict[int, int] = {}  # Nameless events by kind, apart from those that arrive as ids. For every shard.
