"""The files in deploy/, checked by the programs that read them."""

import json
import re
import shutil
import subprocess
import sys
import urllib.parse
import urllib.request
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

from consumer.config.settings import load_settings
from consumer.ports.access import read_token
from consumer.worker.metric_table import COUNTERS, GAUGES
from consumer.worker.metrics import WorkerCollector
from producer_sim.brokers.local import free_ports
from tests.support.data import ROOT
from tests.support.needs import unavailable
from tests.support.rigs import clean_environment, click, conversion, impression, wait_for

pytestmark = pytest.mark.heavy

DEPLOY = ROOT / "deploy"
RULES, ALERTS = DEPLOY / "prometheus/rules.yaml", DEPLOY / "prometheus/alerts.yaml"
DASHBOARD = json.loads((DEPLOY / "grafana/dashboard.json").read_text())


def rules_in(file):
    return [rule for group in yaml.safe_load(file.read_text())["groups"] for rule in group["rules"]]


def program(name):
    return shutil.which(name) or unavailable(f"{name} is not installed")


def run(*command, input=None):
    done = subprocess.run(command, input=input, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return done.returncode, done.stdout


def passes(*command, input=None):
    code, output = run(*command, input=input)
    assert code == 0, output


# Rules, on series in promtool's notation: `5+2x3` is 5 7 9 11, `_x3` is three missed scrapes.


def series(name, values, instance="a", **labels):
    labels = {"job": "app", "instance": instance} | labels
    pairs = ",".join(f'{label}="{value}"' for label, value in labels.items())
    return {f"adbandit_{name}{{{pairs}}}": values}


def recorded(sent, lost, waiting):
    total = "serve_recorded_impressions_total"
    return (
        series(total, sent, job="serve", outcome="sent")
        | series(total, lost, job="serve", outcome="lost")
        | series("serve_waiting_impressions", waiting, job="serve")
    )


def unit_test(folder, inputs, interval, at, expected, rules=RULES):
    """`expected` maps each query to its result at the time `at`, as {labels: value}."""
    checks = [
        {"expr": query, "eval_time": at, "exp_samples": [{"labels": k, "value": v} for k, v in result.items()]}
        for query, result in expected.items()
    ]
    inputs = [{"series": name, "values": values} for name, values in inputs.items()]
    file = {
        "rule_files": [str(rules), str(ALERTS)],
        "evaluation_interval": interval,
        "group_eval_order": ["adbandit.rules", "adbandit.alerts"],
        "tests": [{"interval": interval, "input_series": inputs, "promql_expr_test": checks}],
    }
    (folder / "test.yaml").write_text(yaml.safe_dump(file))
    return run(program("promtool"), "test", "rules", folder / "test.yaml")


def traffic(campaign, impressions, clicks):
    totals = {"impressions": impressions, "clicks": clicks}
    labels = {"": {"campaign": campaign, "ad": "A"}, "campaign_": {"campaign": campaign}}
    each = (series(f"{level}{name}_total", totals[name], **labels[level]) for name in totals for level in labels)
    return {name: values for own in each for name, values in own.items()}


def sales(values):
    return series("campaign_conversions_total", values, campaign="summer")


def of_shard(name, values, **labels):
    return series(name, values, shard=0, **labels)


def outcome(name, values):
    return of_shard("records_total", values, outcome=name)


# An hour and a half, a sample a minute. Each case replaces some series of a healthy app.
HEALTHY = (
    series("shards", "2x90")
    | of_shard("shard_ready", "1x90")
    | series("shard_ready", "1x90", shard=1)
    | of_shard("data_age_seconds", "5x90")
    | of_shard("snapshot_age_seconds", "30x90")
    | of_shard("evicted_ids_total", "700x90")
    | of_shard("waiting_clicks", "500x90")
    | of_shard("records_read_total", "1000000+1020x90")
    | outcome("late", "9000+1x90")
    | outcome("orphan", "9000+1x90")
    | outcome("invalid", "9000+5x90")
    | outcome("undeclared", "9000+20x90")
    | traffic("summer", "1000000+1000x90", "20000+20x90")
)
IDLE = {name: re.sub(r"\+\d+", "+0", values) for name, values in HEALTHY.items()}
GONE = {name: re.sub(r"x90", "x30 stale", values) for name, values in HEALTHY.items()}
NO_CLICKS = "20000+20x30 20600x59"
SMALL_SHOPS = {  # Each expects about 11 conversions an hour.
    name: values
    for campaign in ("x", "y", "z")
    for name, values in (
        traffic(campaign, "1000000+1000x90", "20000+20x90")
        | series("campaign_conversions_total", "200x90", campaign=campaign)
    ).items()
}
CASES = {
    "healthy": (HEALTHY, None),
    "idle": (IDLE, None),
    "a small app where all goes wrong": (
        IDLE
        | traffic("summer", "1000+10x90", "20x90")
        | of_shard("records_read_total", "1000+16x90")
        | outcome("orphan", "0+2x90")
        | outcome("invalid", "0+2x90")
        | outcome("undeclared", "0+2x90"),
        None,
    ),
    "a small campaign without clicks": (HEALTHY | traffic("small", "1000+10x90", "20x90"), None),
    "a campaign ends": (HEALTHY | traffic("summer", "1000000+1000x30 1030000x59", NO_CLICKS), None),
    "a reset": (HEALTHY | traffic("summer", "1000000+1000x30 0+1000x59", "20000+20x30 0+20x59"), None),
    "clicks stop": (HEALTHY | traffic("summer", "1000000+1000x90", NO_CLICKS), "ClicksStopped"),
    "one campaign's clicks stop": (HEALTHY | traffic("winter", "1000000+1000x90", NO_CLICKS), "CampaignClicksStopped"),
    "conversions flow": (HEALTHY | sales("1000+1x90"), None),
    "conversions stop": (HEALTHY | sales("1000+1x10 1010x79"), "ConversionsStopped"),
    "conversions are rare": (HEALTHY | sales("50x90"), None),
    "conversions stop in small campaigns": (HEALTHY | SMALL_SHOPS, "ConversionsStopped"),
    "the same few orders counted in each campaign": (HEALTHY | SMALL_SHOPS | outcome("shared", "300x90"), None),
    "shared orders stop": (HEALTHY | sales("1000+1x10 1010x79") | outcome("shared", "300x90"), "ConversionsStopped"),
    "orders after a view stop, without any click": (
        IDLE
        | traffic("summer", "1000+10x90", "0x90")
        | sales("100+1x10 110x79")
        | series("campaign_view_window_seconds", "3600x90", campaign="summer"),
        "ConversionsStopped",
    ),
    "conversions are late": (
        HEALTHY | outcome("late", "0+10x90") | of_shard("late_conversions_total", "0+10x90"),
        None,
    ),
    "clicks pile up": (HEALTHY | of_shard("waiting_clicks", "0+10x90"), "ClicksNotJoining"),
    "clicks are orphans": (HEALTHY | outcome("orphan", "0+10x90"), "ClicksNotJoining"),
    "clicks are late": (HEALTHY | outcome("late", "0+10x90"), "ClicksNotJoining"),
    "old waiting clicks expire": (
        HEALTHY | outcome("orphan", "0+10x90") | of_shard("waiting_clicks", "900-10x90"),
        None,
    ),
    "lag": (HEALTHY | of_shard("data_age_seconds", "0+30x90"), "Lagging"),
    "brief lag": (HEALTHY | of_shard("data_age_seconds", "5x30 600x5 5x53"), None),
    "no snapshots": (HEALTHY | of_shard("snapshot_age_seconds", "0+60x90"), "SnapshotStale"),
    "an old owner lingers": (
        HEALTHY
        | of_shard("data_age_seconds", "0+60x90", instance="b")
        | of_shard("snapshot_age_seconds", "0+60x90", instance="b"),
        None,
    ),
    "a shard never restores": (HEALTHY | of_shard("shard_ready", "1x30 0x59"), "ShardUnowned"),
    "two owners do not make up for none": (
        HEALTHY | of_shard("shard_ready", "1x30 stale") | series("shard_ready", "1x90", instance="b", shard=1),
        "ShardUnowned",
    ),
    "a worker without shards": (series("shards", "2x90"), "ShardUnowned"),
    "a shard moves": (
        HEALTHY | of_shard("shard_ready", "1x30 stale") | of_shard("shard_ready", "_x32 0x3 1x54", instance="b"),
        None,
    ),
    "every worker is gone": (GONE, "NoWorker"),
    "another app's worker does not count": (
        HEALTHY | {name.replace('"app"', '"other"'): values for name, values in GONE.items()},
        "NoWorker",
    ),
    "no worker was ever up": ({}, "NoWorker"),
    "the only worker restarts": (HEALTHY | series("shards", "2x30 stale _ 2x57"), None),
    "a policy fails": (HEALTHY | series("campaign_fault", "1x90", campaign="summer", part="weights"), "CampaignFault"),
    "a policy fails once": (
        HEALTHY | series("campaign_fault", "_x30 1 stale", campaign="summer", part="weights"),
        None,
    ),
    "a split is wrong": (
        HEALTHY | series("attention", "1780000000x90", campaign="summer", cause="split", ad="A"),
        "NeedsAttention",
    ),
    "a campaign has never been clicked": (
        HEALTHY | series("attention", "0x90", campaign="new", cause="no_clicks"),
        "NeedsAttention",
    ),
    "clicks stop, which every campaign notices": (
        HEALTHY
        | traffic("summer", "1000000+1000x90", NO_CLICKS)
        | series("attention", "_x59 1780000000x30", campaign="summer", cause="no_clicks"),
        "ClicksStopped",
    ),
    "invalid records": (HEALTHY | outcome("invalid", "0+20x90"), "InvalidRecords"),
    "undeclared records": (HEALTHY | outcome("undeclared", "0+100x90"), "UndeclaredRecords"),
    "recorded impressions are lost": (HEALTHY | recorded("0+600x90", "0+5x90", "9x90"), "ImpressionsLost"),
    "recorded impressions wait": (HEALTHY | recorded("0+600x30 18000x59", "0x90", "9x90"), "ImpressionsWaiting"),
    "recorded impressions flow": (HEALTHY | recorded("0+600x90", "0x90", "9x90"), None),
    "nothing is recorded": (HEALTHY | recorded("0x90", "0x90", "0x90"), None),
    "evictions": (HEALTHY | of_shard("evicted_ids_total", "0+50x90"), "EvictingIds"),
    "one burst of evictions": (HEALTHY | of_shard("evicted_ids_total", "0x30 5000x59"), None),
}


@pytest.mark.parametrize("case", CASES)
def test_exactly_the_right_alert_fires(case, tmp_path):
    inputs, alert = CASES[case]
    fired = {f'{{alertname="Adbandit{alert}"}}': 1} if alert else {}
    ever = 'group by (alertname) (count_over_time(ALERTS{alertstate="firing"}[2h]))'
    now = 'group by (alertname) (ALERTS{alertstate="firing"})'
    code, output = unit_test(tmp_path, inputs, "1m", "90m", {ever: fired, now: fired})
    assert code == 0, output


def test_every_alert_has_a_case_and_a_runbook_entry():
    alerts = {rule["alert"]: rule for rule in rules_in(ALERTS)}
    assert alerts.keys() == {f"Adbandit{alert}" for _, alert in CASES.values() if alert}
    assert alerts.keys() == set(re.findall(r"^## (Adbandit\w+)$", (ROOT / "docs/runbook.md").read_text(), re.M))
    for name, rule in alerts.items():
        assert rule["labels"]["severity"] in ("warning", "critical")
        assert rule["annotations"].keys() == {"summary", "description", "runbook_url"}
        assert rule["annotations"]["runbook_url"].endswith(f"docs/runbook.md#{name.lower()}")


def test_every_metric_and_recording_rule_is_documented():
    names = {f"adbandit_{name}_total" for name in COUNTERS} | {f"adbandit_{name}" for name in GAUGES}
    names |= {rule["record"] for rule in rules_in(RULES)}
    assert names - set(re.findall(r"`([\w:]+)`", (ROOT / "docs/monitoring.md").read_text())) == set()


def owned(*stretches):
    """A counter at a million that gains one a second, scraped every 15 s, in the given stretches of samples."""
    values = ["_"] * 122
    for first, last in stretches:
        values[first : last + 2] = [*(str(1_000_000 + 15 * n) for n in range(first, last + 1)), "stale"]
    return " ".join(values)


MOVES = {
    "a move": {"a": owned((0, 40)), "b": owned((44, 120))},
    "a move with two owners": {"a": owned((0, 50)), "b": owned((40, 120))},
    "a move back": {"a": owned((0, 40), (52, 120)), "b": owned((42, 50))},
    "a restart": {"a": owned((0, 40), (45, 120))},
    "a restart that takes four minutes": {"a": owned((0, 40), (57, 120))},
    "an old owner outlasts the new one": {"a": "1000000+15x40 1000600x9 stale", "b": owned((42, 46), (52, 120))},
}
TOTALS = {  # For each counter, its labels and a recorded series that is derived from it.
    "impressions_total": ({"campaign": "c", "ad": "A"}, "job_campaign_ad:adbandit_impressions:rate5m"),
    "clicks_total": ({"campaign": "c", "ad": "A"}, "job_campaign_ad:adbandit_clicks:rate5m"),
    "campaign_clicks_total": ({"campaign": "c"}, "rate(job_campaign:adbandit_clicks:total[5m])"),
    "records_total": ({"shard": 0, "outcome": "counted"}, "job_outcome:adbandit_records:rate5m"),
    "click_delay_seconds_bucket": ({"shard": 0, "le": "+Inf"}, "job_le:adbandit_click_delay_seconds_bucket:rate5m"),
    "records_read_total": ({"shard": 0}, "rate(job_shard:adbandit_records_read:total[5m])"),
    "evicted_ids_total": ({"shard": 0}, "rate(job_shard:adbandit_evicted_ids:total[5m])"),
}


def follow_counters(folder, owners, rules=RULES):
    inputs, expected = {}, {}
    for name, (labels, rate) in TOTALS.items():
        for instance, values in owners.items():
            inputs |= series(name, values, instance, **labels)
        # What was missed during a gap arrives at once, so the rate may briefly pass the true one a second.
        expected[f"max_over_time(sum({rate})[30m:15s]) > 1.7"] = {}
        expected[f"round(sum({rate}), 0.01)"] = {"{}": 1}
    expected["round(sum(job_campaign:adbandit_clicks:increase30m), 10)"] = {"{}": 1800}
    expected["sum(job_campaign_ad:adbandit_impressions:total)"] = {"{}": 1_001_800}
    return unit_test(folder, inputs, "15s", "30m", expected, rules)


@pytest.mark.parametrize("move", MOVES)
def test_a_change_of_owner_neither_spikes_nor_counts_twice(move, tmp_path):
    code, output = follow_counters(tmp_path, MOVES[move])
    assert code == 0, output


@pytest.mark.parametrize(
    ("pattern", "weaker", "move"),
    [
        (r"max( by \(.*\) \(max_over_time)", r"sum\1", "a move"),
        (r"max_over_time\((\w+)\[2m\]\)", r"\1", "an old owner outlasts the new one"),
    ],
)
def test_simpler_rules_would_spike(pattern, weaker, move, tmp_path):
    (tmp_path / "rules.yaml").write_text(re.sub(pattern, weaker, RULES.read_text()))
    code, output = follow_counters(tmp_path, MOVES[move], tmp_path / "rules.yaml")
    assert code == 1
    assert 'expr: "max_over_time(sum(' in output


def test_a_reset_loses_no_traffic_and_adds_none(tmp_path):
    expected = {
        "max_over_time(sum(job_campaign_ad:adbandit_clicks:rate5m)[30m:15s]) > 1.7": {},
        "round(sum(job_campaign:adbandit_clicks:increase30m), 10)": {"{}": 1800},
        "sum(job_campaign_ad:adbandit_clicks:total)": {"{}": 1200},
    }
    values = "1000000+15x40 15+15x79"
    code, output = unit_test(tmp_path, traffic("c", values, values), "15s", "30m", expected)
    assert code == 0, output


def test_an_idle_worker_keeps_its_ages_low(memory):
    memory.apply()
    memory.feed([impression(1)])
    for _ in range(40):
        memory.wait(30)
    families = {family.name: family for family in WorkerCollector(memory.workers[0], memory.clock).collect()}
    for name in ("adbandit_data_age_seconds", "adbandit_snapshot_age_seconds"):
        assert [sample.value < 120 for sample in families[name].samples] == [True] * 4


# A real Prometheus.


@contextmanager
def started(command, log, **options):
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()
        print(log.read_text()[-2000:])


@contextmanager
def prometheus(folder, target_port):
    """Runs the shipped rules every second, with alerts that fire without waiting. Yields a function for its API."""
    (folder / "alerts.yaml").write_text(re.sub(r"for: \w+", "for: 0s", ALERTS.read_text()))
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(RULES), "alerts.yaml"],
        "scrape_configs": [{"job_name": "adbandit", "static_configs": [{"targets": [f"127.0.0.1:{target_port}"]}]}],
    }
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_ports(1)[0]}"
    flags = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"]

    def api(path, **parameters):
        with urllib.request.urlopen(f"http://{address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}") as answer:
            return json.load(answer)["data"]

    log = folder / "prometheus.log"
    with started([program("prometheus"), *flags, f"--web.listen-address={address}"], log):
        wait_for(lambda: "Server is ready" in log.read_text())
        yield api


def interpolate(query, **variables):
    """As Grafana's `doublequote` format does it."""
    return re.sub(r"\$\{(\w+):doublequote\}", lambda name: '"' + variables[name[1]].replace('"', '\\"') + '"', query)


def options(api, name, **variables):
    """What a dashboard variable offers."""
    [variable] = [each for each in DASHBOARD["templating"]["list"] if each["name"] == name]
    selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
    values = api(f"label/{label}/values", **{"match[]": interpolate(selector, **variables)})
    return {value for value in values if re.search(variable["regex"].strip("/"), value)}


def test_prometheus_scrapes_a_worker_and_fills_the_dashboard(app, tmp_path):
    promtool, awkward = program("promtool"), """Mother's "day" (50%+) `été` $1 .*"} or {a="b"""
    app.with_conversions()
    app.configure(conversions={"campaign": []})
    app.apply({awkward: {"ads": ['say "A"'], "reward": "revenue"}, "back\\slash": {"ads": ["A"]}})
    app.send([impression(1, 'say "A"', awkward)], [click(1, awkward)], conversions=[conversion(1, "a", 5)])
    worker = app.start().wait_until_ready()
    replay = [sys.executable, "-m", "producer_sim", "replay", "--rate", "200", "--loop", "--click-delay", "1"]
    with ExitStack() as stack:
        api = stack.enter_context(prometheus(tmp_path, worker.port))
        stack.enter_context(started([*replay, "--force"], tmp_path / "replay.log", env=clean_environment() | app.env))

        def values(query):
            return [each["value"][1] for each in api("query", query=query)["result"] if each["value"][1] != "NaN"]

        def firing():
            return {a["labels"]["alertname"]: a for a in api("alerts")["alerts"] if a["state"] == "firing"}

        wait_for(lambda: values("job_campaign_ad:adbandit_clicks:rate5m > 0") and values("adbandit_clicks_gained_low"))
        wait_for(lambda: values("job:adbandit_expected_conversions:increase1h"))
        passes(promtool, "check", "metrics", input=worker.get("/metrics")[1])

        assert options(api, "job") == {"adbandit"}
        campaigns = options(api, "campaign", job="adbandit")
        [replayed] = campaigns - {awkward}
        assert awkward in campaigns
        queries = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
        recorded = [rule["record"] for rule in rules_in(RULES)]
        for campaign in (replayed, awkward):
            filled = [interpolate(query, job="adbandit", campaign=campaign) for query in queries + recorded]
            empty = [query.split("{")[0] for query in filled if not values(query)]
            interval = ["min(adbandit_clicks_gained_low", "max(adbandit_clicks_gained_high"]
            in_reward = ["max(adbandit_reward_gained"]
            assert empty == (interval if campaign == awkward else in_reward), "one click is too few for a gain"
        assert values(interpolate(queries[0], job="adbandit", campaign=awkward)) == ["1"]

        wait_for(lambda: not firing(), 10)
        app.send([b"not JSON"] * 500)
        alert = wait_for(lambda: firing().get("AdbanditInvalidRecords"), 20)
        assert re.match(r"[\d.]+% of the records that adbandit read", alert["annotations"]["description"])
        worker.kill()
        assert wait_for(lambda: firing().get("AdbanditNoWorker"), 20)["labels"]["job"] == "adbandit"


# Compose and Kubernetes.


def compose_validator():
    if shutil.which("docker") and run("docker", "compose", "version")[0] == 0:
        return lambda file: run("docker", "compose", "--file", file, "config", "--quiet")
    return lambda file: run(program("docker-compose"), "--file", file, "config", "--quiet")


def kubernetes_validator():
    if not find_spec("kubernetes_validate"):
        unavailable("kubernetes-validate is not installed")
    return lambda file: run(sys.executable, "-m", "kubernetes_validate", "--strict", file)


def prometheus_validator():
    return lambda file: run(program("promtool"), "check", "config", file)


@pytest.mark.parametrize(
    ("validator", "name", "right", "wrong"),
    [
        (compose_validator, "compose.yaml", "stop_grace_period", "stop_grace"),
        (kubernetes_validator, "kubernetes/worker.yaml", "readinessProbe", "readyProbe"),
        (kubernetes_validator, "kubernetes/serve.yaml", "preStop", "beforeStop"),
        (kubernetes_validator, "kubernetes/ui.yaml", "livenessProbe", "aliveProbe"),
        (kubernetes_validator, "kubernetes/settings.yaml", "labels", "lables"),
        (prometheus_validator, "prometheus/prometheus.yml", "dns_sd_configs", "dns_configs"),
    ],
)
def test_a_validator_accepts_the_file_and_rejects_a_broken_one(validator, name, right, wrong, tmp_path):
    validate, file = validator(), shutil.copytree(DEPLOY, tmp_path / "deploy") / name
    code, output = validate(file)
    assert code == 0, output
    file.write_text(file.read_text().replace(right, wrong))
    code, output = validate(file)
    assert code != 0
    assert wrong in output


def test_compose_publishes_on_loopback_and_mounts_files_that_exist():
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"].values()
    assert {port.split(":")[0] for service in services for port in service.get("ports", ())} == {"127.0.0.1"}
    sources = [volume.split(":")[0] for service in services for volume in service.get("volumes", ())]
    assert {(DEPLOY / source).exists() for source in sources if source.startswith(".")} == {True}


def test_the_worker_finds_its_settings_and_password_where_kubernetes_mounts_them(tmp_path):
    pod = next(yaml.safe_load_all((DEPLOY / "kubernetes/worker.yaml").read_text()))["spec"]["template"]["spec"]
    [(name, text)] = yaml.safe_load((DEPLOY / "kubernetes/settings.yaml").read_text())["data"].items()
    [container] = pod["containers"]
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    (tmp_path / name).write_text(text)
    settings = load_settings(tmp_path / name)
    assert container["env"] == [{"name": "ADBANDIT_CONFIG", "value": f"{mounts['settings']}/{name}"}]
    assert settings.sasl_password_file == Path(mounts["kafka"], "password")
    assert container["ports"][0]["containerPort"] == settings.http_port
    assert pod["enableServiceLinks"] is False


def test_serve_finds_its_token_in_kubernetes_and_is_not_taken_for_a_worker():
    deployment, *others = yaml.safe_load_all((DEPLOY / "kubernetes/serve.yaml").read_text())
    template = deployment["spec"]["template"]
    [container] = template["spec"]["containers"]
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    assert {"name": "ADBANDIT_HTTP_TOKEN_FILE", "value": f"{mounts['http']}/token"} in container["env"]
    assert container["ports"][0]["containerPort"] == load_settings().serve_http_port
    labels = template["metadata"]["labels"]
    assert [each["spec"]["selector"] for each in others] == [labels, labels, {"matchLabels": labels}]
    workers = next(yaml.safe_load_all((DEPLOY / "kubernetes/worker.yaml").read_text()))["spec"]["selector"]
    assert not workers["matchLabels"].items() <= labels.items()


def test_the_pages_in_kubernetes_have_their_own_secret_and_can_compare_it_with_the_ad_servers():
    def secret_behind(file, variable):
        pod = next(yaml.safe_load_all((DEPLOY / "kubernetes" / file).read_text()))["spec"]["template"]["spec"]
        [container] = pod["containers"]
        [path] = [each["value"] for each in container["env"] if each["name"] == variable]
        [name] = [mount["name"] for mount in container["volumeMounts"] if f"{mount['mountPath']}/token" == path]
        [secret] = [volume["secret"] for volume in pod["volumes"] if volume["name"] == name]
        return secret["secretName"], secret.get("optional", False)

    assert secret_behind("serve.yaml", "ADBANDIT_HTTP_TOKEN_FILE") == ("adbandit-http", False)
    assert secret_behind("ui.yaml", "ADBANDIT_HTTP_TOKEN_FILE") == ("adbandit-http", True)
    assert secret_behind("ui.yaml", "ADBANDIT_UI_TOKEN_FILE") == ("adbandit-ui", False)


def test_in_kubernetes_only_prometheus_reaches_the_workers():
    manifests = {each["kind"]: each for each in yaml.safe_load_all((DEPLOY / "kubernetes/worker.yaml").read_text())}
    policy = manifests["NetworkPolicy"]["spec"]
    assert policy["podSelector"] == manifests["Deployment"]["spec"]["selector"]
    assert policy["policyTypes"] == ["Ingress"]
    [rule] = policy["ingress"]
    assert rule["ports"] == [{"protocol": "TCP", "port": load_settings().http_port}]
    assert ["prometheus" in str(peer["podSelector"]) for peer in rule["from"]] == [True, True]


def test_in_compose_only_prometheus_and_kafka_share_a_network_with_the_workers():
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    networks = {name: set(service.get("networks", ["default"])) for name, service in services.items()}

    def neighbours(service):
        return {name for name in services if networks[name] & networks[service]}

    assert neighbours("worker") == {"worker", "kafka", "prometheus"}
    assert neighbours("kafka") == neighbours("prometheus") == services.keys()
    assert "ports" not in services["worker"]
    assert services["ui"]["environment"]["ADBANDIT_HTTP_TOKEN"] == "${ADBANDIT_HTTP_TOKEN:-}"


@pytest.mark.parametrize("given", ["", "a-password-of-my-own"])
def test_the_pages_in_compose_start_with_a_password_and_do_not_print_it(tmp_path, given):
    service = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["ui"]
    script = service["command"][0].replace("$$", "$").replace("exec adbandit", "echo")
    env = [f"PATH={Path(sys.executable).parent}:/usr/bin:/bin", f"ADBANDIT_UI_TOKEN_FILE={tmp_path}/token"]
    assert run("env", *env, f"GIVEN_TOKEN={given}", *service["entrypoint"], script) == (0, "ui\n")
    token = read_token(load_settings(ui_token_file=tmp_path / "token"), "ui_token")
    assert token == given if given else len(token) == 32


@pytest.mark.parametrize(("offered", "claimed", "fires"), [("0+20x90", "0+10x90", False), ("0+40x90", "0+10x90", True)])
def test_clicks_without_a_campaign_alert_only_when_no_shard_claims_them(tmp_path, offered, claimed, fires):
    inputs = dict(HEALTHY)
    for shard in range(2):
        inputs |= series("nameless_offered_total", offered, shard=shard, event="click")
        inputs |= series("nameless_claimed_total", claimed, shard=shard, event="click")
    query = 'count(ALERTS{alertname="AdbanditClicksNotJoining",alertstate="firing"})'
    code, output = unit_test(tmp_path, inputs, "1m", "80m", {query: {"{}": 1} if fires else {}})
    assert code == 0, output
