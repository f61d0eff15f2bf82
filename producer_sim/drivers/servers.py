"""Chooses ads for a visitor's context and reports them: through `adbandit.Client`, or by its rule without Kafka."""

import time
from dataclasses import asdict
from datetime import datetime
from typing import Protocol

from adbandit import Client
from adbandit._errors import AdbanditError
from producer_sim.drivers.lockstep import PATIENCE_SECONDS
from producer_sim.drivers.player import Chooser, Outbox, Published, paused

TICK_SECONDS = 0.002


class Server(Protocol):
    def follow(self, recommendation: Published, outbox: Outbox) -> None:
        """The next batch is served from this recommendation."""

    def show(self, campaign: str, number: int, context: dict[str, str]) -> str:
        """Returns the ad."""

    def click(self, campaign: str, number: int) -> None: ...

    def close(self) -> None: ...


class ThroughClient:
    def __init__(self) -> None:
        self._client: Client | None = None  # Made once the topics exist.

    def follow(self, recommendation: Published, outbox: Outbox) -> None:
        settings = outbox.settings
        self._client = self._client or Client(
            topic=settings.topic("recommendations"),
            impressions_topic=settings.impressions_topic,
            clicks_topic=settings.clicks_topic,
            **asdict(settings.connection()),
        )
        published = datetime.fromisoformat(recommendation["timestamp"]).timestamp()
        deadline = time.monotonic() + PATIENCE_SECONDS
        while (age := self._client.age_seconds(recommendation["campaign"])) is None or age > time.time() - published:
            if time.monotonic() > deadline:
                raise AdbanditError(f"The client got no recommendation within {PATIENCE_SECONDS} s. Check the broker.")
            time.sleep(TICK_SECONDS)

    def show(self, campaign: str, number: int, context: dict[str, str]) -> str:
        assert self._client
        choice = self._client.choose(campaign, context=context)
        if choice is None:
            raise paused(campaign)
        self._client.impression(choice, number)
        return choice.ad

    def click(self, campaign: str, number: int) -> None:
        assert self._client
        self._client.click(campaign, number)

    def close(self) -> None:
        if self._client:
            self._client.close(0)


class InMemory:
    def follow(self, recommendation: Published, outbox: Outbox) -> None:
        self._outbox, self._chooser = outbox, Chooser(recommendation)

    def show(self, campaign: str, number: int, context: dict[str, str]) -> str:
        ad = self._chooser.choose(context).ad
        self._outbox.send("impressions", campaign, number, ad=ad, context=context)
        return ad

    def click(self, campaign: str, number: int) -> None:
        self._outbox.send("clicks", campaign, number)

    def close(self) -> None:
        """The writer belongs to the caller."""
