"""The flags that several commands of `adbandit-sim` share."""

import math
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from consumer.config.files import suggest
from policies.serving.registry import POLICIES


def known_policy(name: str) -> str:
    if name not in POLICIES:
        raise BadParameter(f"unknown policy {name!r}. {suggest(name, list(POLICIES))}")
    return name


def finite(value: float) -> float:
    if not math.isfinite(value):
        raise BadParameter("it must be a number.")
    return value


Seed = Annotated[int, Option(min=0, max=2**63 - 1, show_default=False, help="Default: 0.", metavar="N")]
ClickDelay = Annotated[
    float,
    Option(min=0, max=86_400, callback=finite, metavar="SECONDS", help="The median; 30 s pass per batch."),
]
Rounds = Annotated[
    Path | None, Argument(help="A CSV with a column per ad and a 0/1 row per visitor. Default: a synthetic sample.")
]
