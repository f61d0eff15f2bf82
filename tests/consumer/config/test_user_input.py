"""Settings, campaigns files and flags: what is accepted, and how the rest is refused."""

import json

import jsonschema
import pytest

from adbandit._errors import AdbanditError
from consumer.config.campaigns_file import CampaignsFile
from consumer.config.settings import load_settings
from producer_sim.brokers.local import free_ports
from tests.support.data import ROOT
from tests.support.rigs import run_command

OAUTH = 'security_protocol = "SASL_SSL"\nsasl_mechanism = "OAUTHBEARER"\n'
LOGIN = 'oauth_client_id = "ann"\noauth_client_secret = "hunter2"\n'


def test_flags_beat_variables_which_beat_the_file(tmp_path, monkeypatch):
    config = tmp_path / "settings.toml"
    config.write_text('app_id = "file"\nhttp_port = 1\nshards = 2\n')
    monkeypatch.setenv("ADBANDIT_APP_ID", "variable")
    monkeypatch.setenv("ADBANDIT_HTTP_PORT", "5")
    settings = load_settings(config, app_id="flag", http_port=None)
    assert (settings.app_id, settings.http_port, settings.shards) == ("flag", 5, 2)
    assert (settings.topic("dead-letters"), settings.http_host) == ("flag.dead-letters", "127.0.0.1")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('bootstrap_server = "x"', "Did you mean 'bootstrap_servers'"),
        ('bootstrap_servers = "http://ann:hunter2@x"', "must be host:port"),
        ('sasl_password = ["hunter2"]', "sasl_password"),
        ('sasl_username = "ann"\nsasl_password = "hunter2"', "set but unused"),
        ('security_protocol = "SASL_SSL"', "needs sasl_username"),
        ('sasl_password_file = "absent"', "Cannot read absent"),
        ('client_options = { "acks" = 0 }', "depend on acks"),
        ('oauth_client_secret = "hunter2"', "OAuth settings are set but unused"),
        (f'{OAUTH}oauth_client_secret = "hunter2"', "needs oauth_token_url, oauth_client_id"),
        (f'{OAUTH}oauth_token_provider = "a:b"\nsasl_extensions = {{ "a b" = "hunter2" }}', "must be letters"),
        (f'{OAUTH}{LOGIN}oauth_token_url = "https://ann:hunter2@x/token"', "without a user name"),
        ('journal_topic = "clicks"', "their own topic"),
    ],
)
def test_bad_settings_are_named_and_secrets_are_not(tmp_path, text, message):
    (tmp_path / "settings.toml").write_text(text)
    with pytest.raises(AdbanditError, match=message) as error:
        load_settings(tmp_path / "settings.toml").connection()
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            '[campaigns.a]\nads = ["x"]\npolcy = "ucb"',
            "campaigns.a: unknown key 'polcy'. Did you mean 'policy'",
        ),
        ('[campaigns.a]\nads = ["x"]\npolicy = "thomson"', "Did you mean 'thompson'"),
        ('[campaign.a]\nads = ["x"]', "Did you mean 'campaigns'"),
        ('[campaigns.a]\nads = [7, "7"]', "'7' is listed more than once"),
        ('[campaigns.a]\nads = ["\\u001b[2J"]', "control characters"),
        ("[campaigns.a]\nads = [", "not valid TOML"),
        (f"[campaigns.a]\nads = {list(range(10_001))}", "at most 10000"),
    ],
    ids=range(7),
)
def test_bad_campaigns_are_named(tmp_path, text, message):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(AdbanditError, match=message):
        CampaignsFile.read(tmp_path / "c.toml")


def test_a_campaigns_file_saved_on_windows(tmp_path):
    (tmp_path / "c.toml").write_bytes('\ufeff[campaigns."été"]\r\nads = ["é", 7]\r\n'.encode())
    assert CampaignsFile.read(tmp_path / "c.toml").campaigns["été"].ads == ["é", "7"]


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        pytest.param(
            "adbandit status --bootstrap-servers 127.0.0.1:{port}", 1, "Cannot reach Kafka", marks=pytest.mark.slow
        ),
        ("adbandit run --http-port 99999", 1, "http_port"),
        ("adbandit run --nonsense", 2, "No such option"),
        ("adbandit apply absent.toml", 1, "Cannot read absent.toml"),
        ("adbandit-sim replay absent.csv", 1, "Cannot read absent.csv"),
        ("adbandit-sim replay a.csv --policy ucb1", 2, "Did you mean 'ucb'"),
    ],
)
@pytest.mark.heavy
def test_commands_fail_briefly(command, code, message):
    stderr = run_command(*command.format(port=free_ports(1)[0]).split(), code=code).stderr
    assert message in stderr
    assert len(stderr.splitlines()) < 10


@pytest.mark.parametrize("name", ["c.json", "campaigns"])
def test_json_gives_the_same_campaigns_as_toml(tmp_path, name):
    (tmp_path / "c.toml").write_text('[campaigns."été"]\nads = ["é", 7]\nholdout = 0.1\n', encoding="utf-8")
    text = '\n{"$schema": "campaigns.schema.json", "campaigns": {"été": {"ads": ["é", 7], "holdout": 0.1}}}'
    (tmp_path / name).write_text(text, encoding="utf-8-sig")
    assert CampaignsFile.read(tmp_path / name) == CampaignsFile.read(tmp_path / "c.toml")
    jsonschema.validate(json.loads(text), CampaignsFile.json_schema())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"campaigns": {"a": {"ads": ["A"]}, "a": {"ads": []}}}', "the key 'a' is given twice"),
        ('{"campaigns": {"a": {"ads": ["A"]}', "not valid JSON.*line 1"),
        ('{"campaigns": {"a": {"adds": ["A"]}}}', "Did you mean 'ads'"),
        ('{"campaigns": {"a": {"ads": ["\\ud800"]}}}', "campaigns.a.ads.0"),
        ('{"campaigns": {"a": {"ads": ["A"], "holdout": true}}}', "holdout cannot be true or false"),
        ("[]", "valid dictionary"),
    ],
    ids=range(6),
)
def test_bad_json_is_named(tmp_path, text, message):
    (tmp_path / "c.json").write_text(text)
    with pytest.raises(AdbanditError, match=message):
        CampaignsFile.read(tmp_path / "c.json")


def test_the_published_schema_is_current():
    """CONTRIBUTING.md has the command that renews it."""
    assert json.loads((ROOT / "docs/campaigns.schema.json").read_text()) == CampaignsFile.json_schema()
