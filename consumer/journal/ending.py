"""How a campaign has ended. It is stored with the campaign, so every reader serves and reports the same."""

from consumer.journal.stored import Stored


class Ending(Stored):
    end_ms: int
    leader: str | None  # None if no two ads could be compared.
    ranking: list[str]  # The ads that were not paused at the end, in the order in which they are served after it.
    final: bool = False  # Its windows have closed, and nothing that comes later is in its result.
