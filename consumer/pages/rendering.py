"""The templates, and the policy that lets a page use its own style and script and nothing else."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from consumer.pages import formats, links
from consumer.pages.charts.over_time import LETTERS
from consumer.pages.trend import LEAST_IMPRESSIONS
from policies.answers import wording
from policies.answers.wording import control as control_wording
from policies.answers.wording.choice import chance_text


@cache
def _environment() -> Environment:
    templates = Environment(
        loader=PackageLoader("consumer.pages"),
        autoescape=True,  # Names come from users.
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    templates.globals.update(
        fmt=formats, url=links.url, campaign_url=links.campaign_url, asset=_asset, policy=content_policy, live=None
    )
    templates.globals.update(wording=wording, control_wording=control_wording, chance_text=chance_text)
    templates.globals.update(least_impressions=LEAST_IMPRESSIONS, letters=LETTERS, demo=None)
    return templates


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def content_policy(live: bool) -> str:
    rules = ["default-src 'none'", f"style-src {_hash('style.css')}", "img-src data:", "base-uri 'none'"]
    if not live:
        return "; ".join([*rules, "form-action 'none'"])
    refreshing = [f"script-src {_hash('refresh.js')}", "connect-src 'self'"]
    return "; ".join([*rules, *refreshing, "form-action 'self'", "frame-ancestors 'none'"])


@cache
def _asset(name: str) -> Markup:
    return Markup((files("consumer.pages") / "templates" / name).read_text("utf-8"))


def _hash(name: str) -> str:
    return f"'sha256-{b64encode(sha256(_asset(name).encode()).digest()).decode()}'"
