"""Evaluates every campaign that is not retired for one question, without multiplying them by the eligible ads."""

import time
from collections.abc import Collection, Iterator

from adbandit import Client
from consumer.web.decisions.ofrep import Evaluation, Failure, Question, evaluate


class Chooser(Client):
    """A client that also tells a campaign's ads, and which campaigns are retired."""

    @property
    def unretired_campaigns(self) -> list[str]:
        self._background.notice_fork()
        served = self._recommendations.served.copy()  # Another thread changes it.
        return [campaign for campaign, held in served.items() if not held.retired]

    def ages_seconds(self) -> list[float]:
        """Of the recommendations that have an ad to show now."""
        self._background.notice_fork()
        now, served = time.time(), self._recommendations.served.copy()
        return [max(0, now - held.published) for held in served.values() if held.serving.menu().ads]

    def ads(self, campaign: str) -> Collection[str]:
        held = self._recommendations.served.get(campaign)
        return held.serving.ads if held else ()


def evaluate_each(chooser: Chooser, question: Question) -> Iterator[Evaluation]:
    """Each answer is the one that a single evaluation would give."""
    eligible = dict.fromkeys(map(str, question.eligible or ()))
    places = {ad: place for place, ad in enumerate(eligible)}
    for campaign in sorted(chooser.unretired_campaigns):
        narrowed = question
        if question.eligible is not None:
            shared = [ad for ad in chooser.ads(campaign) if ad in places]
            shared.sort(key=places.__getitem__)  # The order in which weights are added shows in a probability.
            narrowed = Question(question.key, shared, question.attributes)
        try:
            yield evaluate(chooser, campaign, narrowed)
        except Failure:
            continue  # It has gone since the campaigns were listed.
