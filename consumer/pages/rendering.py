"""The templates, and the policy that lets a page use its own style and script and nothing else."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from consumer.pages import formats, links
from policies.answers.choice_wording import chance_text


def environment(*own: BaseLoader) -> Environment:
    """Templates from other loaders can extend the shared ones."""
    templates = Environment(
        loader=ChoiceLoader([*own, PackageLoader("consumer.pages")]),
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
    templates.globals.update(chance_text=chance_text, demo=None)
    return templates


def render(template: str, **values: Any) -> str:
    return _shared().get_template(template).render(values)


@cache
def content_policy(live: bool) -> str:
    rules = ["default-src 'none'", f"style-src {_hash('style.css')}", "img-src data:", "base-uri 'none'"]
    if not live:
        return "; ".join([*rules, "form-action 'none'"])
    refreshing = [f"script-src {_hash('refresh.js')}", "connect-src 'self'"]
    return "; ".join([*rules, *refreshing, "form-action 'self'", "frame-ancestors 'none'"])


@cache
def _shared() -> Environment:
    return environment()


@cache
def _asset(name: str) -> Markup:
    return Markup((files("consumer.pages") / "templates" / name).read_text("utf-8"))


def _hash(name: str) -> str:
    return f"'sha256-{b64encode(sha256(_asset(name).encode()).digest()).decode()}'"
