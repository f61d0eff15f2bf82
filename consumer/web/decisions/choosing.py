"""POST /v1/decisions: draws as the Python client does, and with `record` sends the impressions as it does."""

import time

from msgspec import UNSET

from adbandit import Choice, Client, _events
from adbandit._sender import FLUSH_SECONDS, Sender
from consumer.config.settings import Settings
from consumer.web.decisions import messages
from consumer.web.decisions.messages import Decision, DecisionRequest
from consumer.web.decisions.obstacles import obstacle
from consumer.web.decisions.ofrep import NOT_READY
from consumer.web.decisions.reading import BodyReader, invalid
from consumer.web.http.errors import ApiError

MAX_WAITING_IMPRESSIONS, MAX_WAITING_BYTES = 1_000_000, 128 << 20

_requests = BodyReader(DecisionRequest)


class Choosing:
    def __init__(self, client: Client, settings: Settings) -> None:
        self._client = client
        self._obstacle = obstacle(settings, "impressions")
        self.impressions = Sender(
            settings.connection(), settings.impressions_topic, MAX_WAITING_IMPRESSIONS, MAX_WAITING_BYTES
        )

    def decide(self, body: bytes) -> Decision:
        request = _requests.read(body)
        if request.record:
            self._require_recording()
        choices = self._draw(request)
        if not choices:
            if not self._client.ready:
                raise ApiError(503, "not_ready", NOT_READY)
            is_known = self._client.age_seconds(request.campaign) is not None
            return Decision([], "" if is_known else "unknown_campaign")
        answers = []
        for choice in choices:
            impression_id = _events.new_id()
            if request.record:
                self._record(choice, impression_id, request.customer)
            answers.append(
                messages.Choice(
                    choice.ad, choice.probability, choice.holdout, impression_id, choice.visitor or "", choice.slot or 0
                )
            )
        return Decision(answers)

    def close(self) -> None:
        self.impressions.close(time.monotonic() + FLUSH_SECONDS)

    def _draw(self, request: DecisionRequest) -> list[Choice]:
        eligible = None if request.eligible is UNSET else request.eligible
        if request.count > 1:
            return self._client.choose_many(request.campaign, request.count, request.key, eligible, request.context)
        choice = self._client.choose(request.campaign, request.key, eligible, request.context)
        return [choice] if choice else []

    def _require_recording(self) -> None:
        """A server that was never allowed to write is set up wrongly. Any other failure must not stop the ads."""
        if self._obstacle:
            raise ApiError(409, "not_set_up", self._obstacle, "record")
        if self.impressions.denial and not self.impressions.confirmed:
            raise ApiError(409, "not_set_up", self.impressions.denial, "record")

    def _record(self, choice: Choice, impression_id: str, customer: str | int | None) -> None:
        try:
            event = _events.impression(choice, impression_id, customer)
        except ValueError as error:
            raise invalid("customer", str(error)) from None
        self.impressions.send(event)
