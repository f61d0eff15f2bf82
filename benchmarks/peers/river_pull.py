"""Microseconds for River's Thompson sampling to choose among 10 ads."""

import random
import timeit

from river import bandit, proba

ads, policy = [f"ad-{number}" for number in range(10)], bandit.ThompsonSampling(reward_obj=proba.Beta())
for _ in range(10_000):
    policy.update(random.choice(ads), random.random() < 0.02)
print(min(timeit.repeat(lambda: policy.pull(ads), number=10_000, repeat=5)) * 100)
