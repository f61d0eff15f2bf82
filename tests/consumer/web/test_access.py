import pytest

from adbandit import AdbanditError
from consumer.config.settings import Settings
from consumer.ports.access import read_results_token, read_token
from consumer.web.http.server import listen
from tests.support.rigs import run_command
from tests.support.serving import TOKEN


def test_beyond_loopback_it_needs_a_token():
    with pytest.raises(AdbanditError, match="needs a token in ADBANDIT_HTTP_TOKEN"):
        listen("0.0.0.0", 0, None)
    with listen("localhost", 0, None) as listener:
        assert listener.getsockname()[0] == "127.0.0.1"


def test_the_token_may_be_in_a_file(tmp_path):
    (file := tmp_path / "token").write_text(f"{TOKEN}\n")
    assert read_token(Settings(http_token_file=file)) == TOKEN
    assert TOKEN not in repr(Settings(http_token=TOKEN))


@pytest.mark.parametrize("token", ["", "guessable", "long enough, but with spaces", "é" * 20])
def test_a_token_that_is_weak_or_cannot_be_sent_is_refused(token, tmp_path):
    (file := tmp_path / "token").write_text(token)
    with pytest.raises(AdbanditError, match="at least 16 ASCII"):
        read_token(Settings(http_token_file=file))


@pytest.mark.heavy
def test_the_pages_do_not_start_on_the_ad_servers_token():
    """Starting without a password would silently open pages that had one."""
    done = run_command("adbandit", "ui", "--http-port", "0", env={"ADBANDIT_HTTP_TOKEN": TOKEN}, code=1, timeout=60)
    assert "ADBANDIT_UI_TOKEN" in done.stderr
    assert TOKEN not in done.stderr


@pytest.mark.parametrize(("command", "setting"), [("ui", "ui_token"), ("run", "metrics_token")])
@pytest.mark.heavy
def test_a_token_for_results_must_differ_from_the_ad_servers(command, setting, tmp_path):
    file = tmp_path / "token"
    file.write_text(f"{TOKEN}\n")
    env = {"ADBANDIT_HTTP_TOKEN_FILE": str(file), f"ADBANDIT_{setting.upper()}": TOKEN}
    done = run_command("adbandit", command, "--http-port", "0", env=env, code=1, timeout=60)
    assert f"{setting} is the same as http_token" in done.stderr
    assert TOKEN not in done.stderr


def test_the_pages_do_not_need_the_ad_servers_token_on_their_machine(tmp_path):
    settings = Settings(ui_token=TOKEN, http_token_file=tmp_path / "absent")
    assert read_results_token(settings, "ui_token") == TOKEN
