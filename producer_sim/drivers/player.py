"""What every simulated campaign has in common: its name, its progress, and the way it sends events."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import to_json

from adbandit._draw import Choice
from adbandit._errors import AdbanditError
from adbandit._kafka.api import Writer
from adbandit._serving import Serving
from consumer.config.campaigns_file import CampaignSpec
from consumer.config.settings import Settings

CAMPAIGN_PREFIX = "replay-"

Published = dict[str, Any]  # A record of the recommendations topic.


class Outbox(NamedTuple):
    writer: Writer
    settings: Settings

    def send(self, topic: str, campaign: str, number: int, **fields: Any) -> None:
        """`topic` is impressions, clicks or conversions, and `number` the impression's id."""
        event = {"impression_id": number, "campaign": campaign} | fields
        self.writer.send(self.settings.topic(topic), to_json(event), campaign.encode())


class Player(ABC):
    """A campaign that is served in batches, each from a recommendation that reflects the one before."""

    def __init__(
        self, campaign: str, label: str, spec: CampaignSpec, rounds: int, segments: tuple[int, ...] = ()
    ) -> None:
        self.campaign, self.label, self.spec, self.rounds = campaign, label, spec, rounds
        self.served, self.finished = 0, False
        self.shown, self.clicks = np.zeros((2, *segments, len(spec.ads)), np.int64)  # The clicks that are to count.

    def is_reflected_in(self, recommendation: Published) -> bool:
        """A recommendation does not count conversions, so it may lack some of the last batch's."""
        return (recommendation["impressions"], recommendation["clicks"]) == (self.served, self.clicks.sum())

    @abstractmethod
    def serve(self, recommendation: Published, outbox: Outbox) -> None:
        """Serves the next batch, or sets `finished`."""

    def weights_in(self, recommendation: Published) -> list[float]:
        if recommendation["ad"] is None:
            raise paused(self.campaign)
        return [recommendation["weights"].get(ad, 0) for ad in self.spec.ads]


class Chooser:
    """Draws from one recommendation by the client's own rule."""

    def __init__(self, recommendation: Published) -> None:
        self._serving = Serving(recommendation)

    def choose(self, context: Mapping[str, str], key: str | None = None) -> Choice:
        menu = self._serving.menu(context)
        choice = menu.one(key)
        if choice is None:
            raise paused(menu.campaign)
        return choice


def new_campaign(about: str) -> str:
    return f"{CAMPAIGN_PREFIX}{about}-{secrets.token_hex(4)}"


def paused(campaign: str) -> AdbanditError:
    return AdbanditError(f"Campaign {campaign} was paused, so the replay cannot go on.")
