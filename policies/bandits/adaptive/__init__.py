"""The default policy. docs/adaptive.md gives its equations, and what each part is worth."""

from policies.bandits.adaptive.parameters import DEFAULTS, PARTS, Parameters
from policies.bandits.adaptive.policy import weights

__all__ = ["DEFAULTS", "PARTS", "Parameters", "weights"]
