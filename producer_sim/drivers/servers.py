"""Chooses ads for a visitor's context and reports them: through `adbandit.Client`, or by its rule without Kafka."""

import time
from dataclasses import asdict
from datetime import datetime
from typing import Any, Protocol

from pydantic_core import to_json

from adbandit import Client
from adbandit._context import Rule
from adbandit._draw import Choice, Menu
from adbandit._errors import AdbanditError
from adbandit._kafka.api import Writer
from consumer.config.settings import Settings
from producer_sim.drivers.ad_server import PATIENCE_SECONDS

TICK_SECONDS = 0.002


class Server(Protocol):
    def follow(self, recommendation: dict[str, Any], writer: Writer, settings: Settings) -> None:
        """The next batch is served from this recommendation."""

    def show(self, campaign: str, number: int, context: dict[str, str]) -> str:
        """Returns the ad."""

    def click(self, campaign: str, number: int) -> None: ...

    def close(self) -> None: ...


class ThroughClient:
    def __init__(self) -> None:
        self._client: Client | None = None  # Made once the topics exist.

    def follow(self, recommendation: dict[str, Any], writer: Writer, settings: Settings) -> None:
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
        choice = _made(self._client.choose(campaign, context=context), campaign)
        self._client.impression(choice, number)
        return choice.ad

    def click(self, campaign: str, number: int) -> None:
        assert self._client
        self._client.click(campaign, number)

    def close(self) -> None:
        if self._client:
            self._client.close(0)


class InMemory:
    def follow(self, recommendation: dict[str, Any], writer: Writer, settings: Settings) -> None:
        self._writer, self._settings = writer, settings
        self._menu = Menu(recommendation["campaign"], dict(sorted(recommendation["weights"].items())), 0)
        self._rule = Rule(recommendation["context"], self._menu) if recommendation.get("context") else None

    def show(self, campaign: str, number: int, context: dict[str, str]) -> str:
        ad = _made((self._rule.menu(context) if self._rule else self._menu).one(None), campaign).ad
        self._send(self._settings.impressions_topic, campaign, number, ad=ad, context=context)
        return ad

    def click(self, campaign: str, number: int) -> None:
        self._send(self._settings.clicks_topic, campaign, number)

    def close(self) -> None:
        """The writer belongs to the caller."""

    def _send(self, topic: str, campaign: str, number: int, **fields: Any) -> None:
        self._writer.send(topic, to_json({"impression_id": number, "campaign": campaign} | fields), campaign.encode())


def _made(choice: Choice | None, campaign: str) -> Choice:
    if choice is None:
        raise AdbanditError(f"Campaign {campaign} was paused, so the demo cannot go on.")
    return choice
