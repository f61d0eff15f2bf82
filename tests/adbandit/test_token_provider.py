"""Tokens from the user's own function. tests/kafka/test_security.py logs in with them."""

import base64
import os
import time
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from adbandit._errors import Denied, Unavailable
from adbandit._kafka import Connection, token_provider
from tests.support.data import ROOT


def source_of(provider):
    settings = {"security_protocol": "SASL_SSL", "sasl_mechanism": "OAUTHBEARER"}
    return Connection(**settings, oauth_token_provider=provider).token_source()


def test_the_documented_provider_for_msk_gives_a_signed_token_and_its_expiry(tmp_path, monkeypatch):
    """It runs AWS's own signer, which needs no network with these made-up keys."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "made-up-id")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-key")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, os.devnull)
    example = (ROOT / "docs/kafka.md").read_text().split("```python")[1].split("```")[0]
    (tmp_path / "msk_login.py").write_text(example)
    monkeypatch.syspath_prepend(tmp_path)

    token = source_of("msk_login:token")()

    query = parse_qs(urlsplit(base64.urlsafe_b64decode(token.value + "==").decode()).query)
    assert query["Action"] == ["kafka-cluster:Connect"]
    assert query["X-Amz-Credential"][0].startswith("made-up-id/")
    assert token.expires == pytest.approx(time.time() + 900, abs=120)


def test_a_token_may_end_in_a_newline_and_its_expiry_may_be_in_seconds():
    expires = time.time() + 60
    assert source_of(lambda: ("abc\n", expires))() == ("abc", expires)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (None, "returned NoneType"),
        (b"hunter2", "returned bytes"),
        (("hunter2", "soon"), "returned tuple"),
        (("hunter2", float("nan")), "returned tuple"),
        ("", "empty"),
        ("Bearer hunter2", "spaces"),
        (("hunter2", 900), "expired"),
    ],
)
def test_an_answer_that_is_no_token_is_refused(answer, cause):
    with pytest.raises(Denied, match=cause) as error:
        source_of(lambda: answer)
    assert "hunter2" not in str(error.value)


def test_a_provider_that_cannot_reach_its_server_is_an_outage():
    def provider():
        raise ConnectionRefusedError

    with pytest.raises(Unavailable, match="ConnectionRefusedError"):
        source_of(provider)


def test_a_provider_that_has_worked_is_bridged_by_its_last_token_and_then_tried_again(monkeypatch, caplog):
    start = time.time()
    answers = [("first", start + 900)]
    source = source_of(answers.pop)
    assert source().value == "first"
    assert "oauth_token_provider raised IndexError" in caplog.text
    monkeypatch.setattr(token_provider, "time", SimpleNamespace(time=lambda: start + 901))
    with pytest.raises(Unavailable, match="IndexError"):
        source()
    answers.append("second")
    assert source().value == "second"
