"""Chooses ads from memory and queues their events, while threads talk to Kafka."""

import time
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any, Self

from adbandit import _events, _uwsgi
from adbandit._background import Background
from adbandit._draw import Choice, Menu
from adbandit._kafka import Connection, check_installation
from adbandit._recommendations import Recommendations
from adbandit._sender import FLUSH_SECONDS, Sender


class Client:
    """Safe to share between threads, and to create before a fork.

    It waits up to `wait_seconds` for the current recommendations. If Kafka is down it keeps trying, and chooses
    nothing until it is `ready`. Any other failure raises `AdbanditError`. Once a recommendation is older than
    `max_age_seconds`, `choose` returns None for it. Other keywords are the connection settings of the commands.
    """

    def __init__(
        self,
        bootstrap_servers: str = "localhost:9092",
        *,
        app_id: str = "adbandit",
        topic: str | None = None,
        wait_seconds: float = 10,
        max_age_seconds: float | None = None,
        impressions_topic: str = "impressions",
        clicks_topic: str = "clicks",
        conversions_topic: str = "conversions",
        max_buffered_events: int = 100_000,
        **connection: Any,
    ) -> None:
        if max_buffered_events < 1:
            raise ValueError("max_buffered_events must be at least 1")
        _uwsgi.require_threads()
        kafka = Connection(bootstrap_servers=bootstrap_servers, **connection)
        check_installation(kafka)
        self._recommendations = Recommendations()
        self._max_age_seconds = max_age_seconds
        topics = impressions_topic, clicks_topic, conversions_topic
        self._senders = [Sender(kafka, name, max_buffered_events) for name in topics]
        self._impressions, self._clicks, self._conversions = self._senders
        self._background = Background(kafka, topic or f"{app_id}.recommendations", self._recommendations, self._senders)
        self._background.wait_until_started(wait_seconds)

    def choose(
        self,
        campaign: str | int,
        key: str | int | None = None,
        eligible: Iterable[str | int] | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> Choice | None:
        """Draws an ad, or returns None if there is nothing to show or it is not `ready`. It never waits for Kafka.

        A `key` keeps its ad unless a change of the weights needs it to move. With `eligible`, only those ads
        are drawn, and the share of the others goes to the likely best of them. A campaign's holdout is shown its
        control, or else drawn evenly, and a key is always in it or always out of it. `context` has the visitor's value
        of each feature.
        """
        menu = self._menu(campaign, eligible, context)
        if menu is None or (choice := menu.one(key)) is None:
            return None
        if context:
            choice.context = dict(context)
        if menu.is_narrowed:
            choice.eligible = menu.ads
        return choice

    def choose_many(
        self,
        campaign: str | int,
        count: int,
        key: str | int | None = None,
        eligible: Iterable[str | int] | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> list[Choice]:
        """Draws different ads for a page's slots, or as many as may be shown. The first is the one that `choose` gives.

        Each `probability` is the ad's chance of its slot, given the ads before it. Their product is the page's.
        """
        if count < 0:
            raise ValueError("count must not be negative")
        menu = self._menu(campaign, eligible, context)
        page = menu.many(count, key) if menu else []
        for choice in page:
            choice.context = dict(context) if context else None
            choice.eligible = menu.ads if menu and menu.is_narrowed else None
        return page

    def impression(
        self, choice: Choice, impression_id: str | int | None = None, *, customer: str | int | None = None
    ) -> str:
        """Reports that the ad was shown, and returns the id for its click. It never waits for Kafka.

        `customer` is who saw it, by the id that their orders carry.
        """
        impression_id = _events.new_id() if impression_id is None else impression_id
        self._background.notice_fork()
        self._impressions.send(_events.impression(choice, impression_id, customer))
        return str(impression_id)

    def click(self, campaign: str | int | None, impression_id: str | int) -> None:
        """It never waits for Kafka. The campaign may be None if the workers are set to do without it."""
        self._background.notice_fork()
        self._clicks.send(_events.click(campaign, impression_id))

    def conversion(
        self,
        campaign: str | int | None = None,
        impression_id: str | int | None = None,
        conversion_id: str | int | None = None,
        value: Decimal | float | str | None = None,
        currency: str | None = None,
        *,
        customer: str | int | None = None,
        refund_id: str | int | None = None,
    ) -> None:
        """Reports an order, or with a negative value a refund. It never waits for Kafka.

        An order needs its `impression_id` or its `customer`. With only a customer, it counts in each campaign that
        reached them. A refund needs its order's `conversion_id` or `impression_id`, and `refund_id` tells equal
        refunds apart. An event that could never be valid raises `ValueError`.
        """
        event = _events.conversion(campaign, impression_id, conversion_id, value, currency, customer, refund_id)
        self._background.notice_fork()
        self._conversions.send(event)

    @property
    def dropped_events(self) -> int:
        """How many this process has given up on, because the buffer was full or the client was closed."""
        self._background.notice_fork()
        return sum(sender.dropped for sender in self._senders)

    @property
    def campaigns(self) -> list[str]:
        """Those that it has a recommendation for, even one with nothing to show."""
        self._background.notice_fork()
        return list(self._recommendations.served)

    @property
    def ready(self) -> bool:
        """Whether it has read the recommendations that existed when it connected. An outage does not undo it."""
        self._background.notice_fork()
        return self._recommendations.ready

    def age_seconds(self, campaign: str | int) -> float | None:
        """Time since the campaign's recommendation was published, or None without one."""
        self._background.notice_fork()
        held = self._recommendations.served.get(str(campaign))
        return None if held is None else max(0, time.time() - held.published)

    def close(self, timeout_seconds: float = FLUSH_SECONDS) -> None:
        """Sends the buffered events first. Those that Kafka has not taken in time are dropped."""
        self._background.close(time.monotonic() + timeout_seconds)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _menu(
        self, campaign: str | int, eligible: Iterable[str | int] | None, context: Mapping[str, Any] | None
    ) -> Menu | None:
        if context is not None and type(context) is not dict and not isinstance(context, Mapping):
            raise TypeError("context must map each feature to its value")
        if time.monotonic() > self._background.look_again_at:  # Asking for the process id each time would slow it.
            self._background.notice_fork()
        held = self._recommendations.served.get(str(campaign))
        if held is None:
            return None
        if self._max_age_seconds is not None and time.time() - held.published > self._max_age_seconds:
            return None
        menu = held.serving.menu(context)
        return menu if eligible is None else menu.among(eligible)
