"""The campaigns whose weights or answers could not be worked out when that was last tried."""

import logging
from typing import Literal

log = logging.getLogger(__name__)

Work = Literal["weights", "answers"]
COMPLAINTS: dict[Work, str] = {
    "weights": "Campaign %r gets simpler weights, because its policy failed.",
    "answers": "Campaign %r has no verdict and no gain, because working them out failed.",
}


class Faults:
    """The main loop notes the weights, and scrapes note the answers."""

    def __init__(self) -> None:
        self.policy_failures = 0
        self._failing: dict[Work, set[str]] = {"weights": set(), "answers": set()}

    def note(self, campaign: str, part: Work, error: Exception | None) -> None:
        if error is None:
            self._failing[part].discard(campaign)
            return
        if part == "weights":
            self.policy_failures += 1
        if campaign not in self._failing[part]:
            self._failing[part].add(campaign)
            log.error(COMPLAINTS[part], campaign, exc_info=error)

    def forget(self, campaign: str) -> None:
        for failing in self._failing.values():
            failing.discard(campaign)

    def failing(self, part: Work) -> set[str]:
        return self._failing[part].copy()
