"""docs/drawing.md, followed step by step with none of the client's code."""

import math

from xxhash import xxh3_64_intdigest


class Reader:
    def __init__(self, message, now_ms, context):
        self.control = message.get("control")
        if self.control and self.control["ad"] in message["weights"]:
            message = message | {"weights": self._less_holdout(message["weights"])}
        self.message, self.rule = message, (rule := message.get("rule", {}))
        names = sorted([*message["weights"], *rule.get("later", [])], key=str.encode)

        def listed(key, default=0):
            return dict(zip(names, rule.get(key, [default] * len(names)), strict=True))

        def within(dates):
            return dates.get("starts", 0) <= now_ms < dates.get("ends", math.inf)

        limits = rule.get("limits", {})
        self.ads = [ad for ad in names if within(rule) and within(limits.get(ad, {}))]
        self.caps = {ad: own["max_weight"] for ad, own in limits.items() if "max_weight" in own}
        self.shares = {ad: message["weights"].get(ad, 0) for ad in names}
        if "shares" in rule:
            self.shares = {ad: share / sum(rule["shares"]) for ad, share in listed("shares").items()}
        self.means, self.doubts, self.floors = listed("means"), listed("doubts"), listed("floors")
        self.variances = {ad: deviation**2 for ad, deviation in listed("deviations").items()}
        self.on_trial, self.fixed = {names[place] for place in rule.get("on_trial", [])}, {}
        self.even_share, self.believes, self.in_segment = rule.get("even_share", 0), "means" in rule, False
        if segments := message.get("context") or rule.get("context"):
            self._enter_segment(segments, context)

    def _less_holdout(self, shares):
        control, held = self.control["ad"], self.control["holdout"]
        return {ad: max(own - held * (ad == control), 0) / (1 - held) if held < 1 else 0 for ad, own in shares.items()}

    def _has_control(self, ads):
        return self.control and self.control["ad"] in ads

    def _enter_segment(self, segments, context):
        wanted = [(term, [context.get(feature) for feature in term["features"]]) for term in segments["terms"]]
        rows = [row[1:] for term, values in wanted for row in term["rows"] if row[0] == values]
        if rows:
            rows.append((segments["means"], segments["deviations"]))
            for place, ad in enumerate(segments["ads"]):
                self.means[ad] = sum(means[place] for means, _ in rows)
                self.variances[ad] = sum(deviations[place] ** 2 for _, deviations in rows)
                self.floors[ad] = segments["floors"][place]
            self.fixed = self.on_trial = segments["fixed"]
            self.even_share, self.believes, self.in_segment = segments["even_share"], True, True
            others = [ad for ad in segments["ads"] if ad not in self.fixed]
            self.shares = self._by_belief(others, 1 - sum(self.fixed.values())) | self.fixed

    def _by_belief(self, ads, amount):
        leader, odds = max(ads, key=self.means.get), {}
        for ad in ads:
            variance = self.variances[ad] + self.variances[leader] + (self.doubts[ad] - self.doubts[leader]) ** 2
            z = (self.means[leader] - self.means[ad]) / math.sqrt(variance)
            odds[ad] = math.exp(-z - z**2 / 2)
        even = self.even_share
        return {ad: amount * (even / len(ads) + (1 - even) * odds[ad] / sum(odds.values())) for ad in ads}

    def _divide(self, ads, amount):
        own = sum(self.shares[ad] for ad in ads)
        if self.believes and amount - own > 1e-9:
            return {ad: self.shares[ad] + more for ad, more in self._by_belief(ads, amount - own).items()}
        return {ad: amount * (self.shares[ad] / own if own else 1 / len(ads)) for ad in ads}

    def weights(self, ads, is_first_slot=True):
        published = self.message["weights"]
        if set(ads) == set(published) and any(published.values()) and not self.caps and not self.in_segment:
            return published
        max_weights = self._less_holdout(self.caps) if is_first_slot and self._has_control(ads) else self.caps
        caps = dict(max_weights)
        if any(ad not in self.on_trial and ad not in caps for ad in ads):
            caps |= {ad: min(caps.get(ad, 1), max(self.shares[ad], 1 / len(ads))) for ad in self.on_trial}
        weights, at_cap = _capped(ads, caps, self._divide)
        floors = {ad: min(self.floors[ad], max_weights.get(ad, 1)) for ad in ads}
        for spared in ({*at_cap, *self.fixed} & set(ads), set()):
            result = {ad: max(weights[ad], floors[ad]) for ad in spared}
            while sum(result.values()) <= 1 + 1e-9:
                others = [ad for ad in ads if ad not in result]
                scale = min(1, (1 - sum(result.values())) / (sum(weights[ad] for ad in others) or 1))
                below = {ad: floors[ad] for ad in others if weights[ad] * scale < floors[ad]}
                if not below:
                    return _with_nothing(result | {ad: weights[ad] * scale for ad in others})
                result |= below
        raise AssertionError("the floors add up to more than 1")

    def holdout_weights(self, ads):
        return _with_nothing(_capped(ads, self.caps, lambda some, amount: dict.fromkeys(some, amount / len(some)))[0])

    def page(self, key, eligible=None):
        """Whether the key is in the holdout, and all the ads that it would be shown."""
        ads, page = [ad for ad in self.ads if eligible is None or ad in eligible], []
        text = f"{self.message['campaign']}\0{key}".encode()
        holdout = self.control["holdout"] if self._has_control(ads) else self.message.get("holdout", 0)
        held_out = (xxh3_64_intdigest(text, seed=1) >> 11) / 2**53 < holdout
        seed = xxh3_64_intdigest(text)
        clocks = {ad: -math.log((xxh3_64_intdigest(ad.encode(), seed=seed) + 0.5) / 2**64) for ad in [*ads, ""]}
        while ads:
            weights, taken = self.weights(ads, is_first_slot=not page), 0
            speeds = self.holdout_weights(ads) if held_out and not self.control else weights
            if held_out and self.control and not page:
                clocks[self.control["ad"]], speeds = 0, speeds | {self.control["ad"]: 1}
            for ad in sorted(filter(speeds.get, speeds), key=lambda ad: clocks[ad] / speeds[ad]):
                if not ad:
                    return held_out, page
                page.append(ad)
                taken += weights[ad]
                if taken > sum(weights.values()) / 2 or self.caps:
                    break
            elapsed = clocks[page[-1]] / speeds[page[-1]]
            clocks = {ad: clock - elapsed * speeds.get(ad, 0) for ad, clock in clocks.items()}
            ads = [ad for ad in ads if ad not in page]
        return held_out, page


def _capped(ads, caps, divide):
    at_cap = {}
    while others := [ad for ad in ads if ad not in at_cap]:
        weights = divide(others, 1 - sum(at_cap.values()))
        above = {ad: caps[ad] for ad in others if weights[ad] > caps.get(ad, 2)}
        if not above:
            return weights | at_cap, at_cap
        at_cap |= above
    return at_cap, at_cap


def _with_nothing(weights):
    return weights | {"": 1 - sum(weights.values())} if sum(weights.values()) < 1 - 1e-9 else weights
