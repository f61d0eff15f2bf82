"""Tiny and lopsided campaigns, as testers, bots and broken feeds make them."""

import random

import numpy as np

from policies.counts.history import NO_CLICK
from policies.counts.left_out.sifted import SiftedHistory
from policies.counts.orders import AFTER_VIEW, Orders
from policies.counts.parts.part import Missing
from policies.counts.parts.sales import Sales
from policies.counts.parts.segments import PAGE_SLOT, PLACES
from policies.counts.parts.switches import Plan
from policies.counts.tags import FIRST_VIEW, SLOTS, TRACKED, group_of, tag
from policies.counts.zone import DAY_MS
from tests.support.rigs import T0

VALUES = ["a", "b", "c"]
LARGEST_ORDER_MICROS = 10**15


class OddCampaign:
    def __init__(self, seed, features=0, holdout=0.0, after_views=False):
        self.luck = luck = random.Random(seed)
        self.ads = [f"ad {number}" for number in range(luck.choice([1, 2, 2, 2, 3, 5]))]
        self.names = {place: (f"feature {place}", VALUES) for place in range(features)}
        self.history = SiftedHistory()
        self._holdout, self._after_views = holdout, after_views
        self._visitors = luck.choice([[0], [0], [7], [7, 8], [0, 7], range(1, 500)])
        self._probabilities = luck.choice([[0], [0], [1], [0.5], [1e-7, 0.5, 1], [0, 0.3]])
        self._slots = luck.choice([[0], [0], [0], [1, 2], [0, 1, 200]])
        self._sizes = luck.choice([[1], [1], [1, 2, 3], [1, 40], [30, 300], [1, 5000], [1, 10**9]])
        self._click_shares = luck.choice([[0], [1], [0, 1], [0, 0, 0.02], [0.3], [0, 0.5, 1]])
        self._delays_ms = luck.choice([[0], [0], [5000], [0, 3_000_000], [80 * DAY_MS]])
        self._prices = luck.choice(
            [[0], [1], [59_900_000], [10**6, 10**12], [5 * 10**6, -5 * 10**6], [-(10**7)], [1, LARGEST_ORDER_MICROS]]
        )
        self._order_counts = luck.choice([[0], [0, 1], [1], [0, 0, 3], [0, 30]])
        self._tracked = luck.choice([[True], [True], [True], [True, False]])
        self._missing_shares = luck.choice([[0], [0], [0, 1], [0.5], [1]])
        self._first_views, switching = luck.choice([[0], [0, FIRST_VIEW], [FIRST_VIEW]]), luck.random() < 0.3
        if luck.random() < 0.1:
            self._import_counts()
        now_ms, steps_ms = T0, luck.choice([[0], [30_000], [0, 3_600_000], [DAY_MS], [0, 60_000, 30 * DAY_MS]])
        for _ in range(luck.choice([1, 2, 3, 4, 8, 30])):
            now_ms += luck.choice(steps_ms)
            self._add_burst(now_ms)
            if switching and luck.random() < 0.4:
                self._switch(now_ms)
        self.history.widen(len(self.ads))

    def _switch(self, now_ms):
        luck, never_ms = self.luck, 2 * T0
        dates = [(luck.choice([0, 0, now_ms + 1]), luck.choice([never_ms, now_ms + DAY_MS])) for _ in self.ads]
        self.history.follow(Plan(np.array([luck.random() < 0.7 for _ in self.ads]), *np.array(dates).T), never_ms)

    def _import_counts(self):
        shown = [self.luck.choice([0, 1, 1000, 10**12]) for _ in self.ads]
        clicked = [int(each * self.luck.choice([0, 0.02, 1])) for each in shown]
        self.history = SiftedHistory(np.zeros(1, np.int64), np.array([[shown, clicked]]))
        if self.luck.random() < 0.5:
            orders = [min(clicks, self.luck.choice([0, 1, 50])) for clicks in clicked]
            revenue = [each * self.luck.choice([0, 10**7, -(10**6)]) for each in orders]
            self.history.with_part(Sales).start_from(list(zip(clicked, orders, revenue, strict=True)))

    def _add_burst(self, now_ms):
        """Impressions that are all alike, with their clicks and orders."""
        luck = self.luck
        ad, time_ms = np.array([luck.randrange(len(self.ads))]), np.array([now_ms])
        drawn = luck.choice(self._visitors), luck.choice(self._probabilities), luck.random() < self._holdout
        tags = tag(*(np.array([each]) for each in drawn)) | np.uint16(luck.choice(self._first_views) * bool(drawn[0]))
        codes = np.zeros((1, PLACES), np.uint8)
        codes[0, : len(self.names)] = [luck.randint(0, len(VALUES)) for _ in self.names]
        codes[0, PAGE_SLOT] = luck.choice(self._slots)
        share = luck.choice(self._missing_shares)
        flags = np.array([[place != ad[0] and luck.random() < share for place in range(len(self.ads))]])

        def missing(events=1):
            return (
                Missing(flags.repeat(events, axis=0), np.arange(len(self.ads)), np.zeros(events, np.bool_))
                if share
                else None
            )

        shown = luck.choice(self._sizes)
        self.history.add(ad, time_ms, np.array([NO_CLICK]), np.array([shown]), tags, codes, missing())

        def sell(orders, tries, delay_ms, mark=0):
            groups = [int(group_of(tags)[0]) or luck.randrange(1, SLOTS) for _ in range(min(orders, tries))]
            prices = np.array(luck.choices(self._prices, k=orders))
            made = Orders(prices, np.resize(groups, orders), np.full(orders, mark, np.uint8))
            alike = (each.repeat(orders, axis=0) for each in (ad, time_ms, delay_ms))
            self.history.add_orders(*alike, made, tags.repeat(orders), codes.repeat(orders, axis=0), missing(orders))

        if self._after_views and (orders := luck.choice(self._order_counts)):
            sell(orders, shown, np.array([luck.choice(self._delays_ms)]), AFTER_VIEW)

        clicks = int(shown * luck.choice(self._click_shares) + luck.random())
        if not clicks:
            return
        tracked, delay_ms = luck.choice(self._tracked), np.array([luck.choice(self._delays_ms)])
        self.history.add(
            ad, time_ms, delay_ms, np.array([clicks]), tags | np.uint16(TRACKED * tracked), codes, missing()
        )

        orders = luck.choice(self._order_counts) if tracked else 0
        if orders:
            sell(orders, clicks, delay_ms)
