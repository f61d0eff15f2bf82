"""The pages in headless Chromium."""

import re
import subprocess
import sys
from base64 import b64encode

import pytest
from playwright.sync_api import expect

from consumer.config.settings import Settings
from producer_sim.brokers.local import free_ports
from tests.support.pages import Pages, chromium
from tests.support.rigs import KafkaApp, clean_environment, click, impression, run_command, wait_for
from tests.support.serving import TOKEN, ServeProcess

pytestmark = pytest.mark.heavy

UI = (sys.executable, "-m", "consumer", "ui")
NAMES = [".", "..", "a/../b/", "/", "50% of %2F", " ? #&= ", "<img src=x onerror=alert(1)>", "広告 שלום 🎉", "w" * 150]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """It fails on a script's error, on anything that the content policy blocks, and on a request to another host."""
    with browser.new_context(http_credentials={"username": "anyone", "password": TOKEN}) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        page.on("request", lambda r: r.url.startswith(("http://127.0.0.1:", "file:")) or faults.append(r.url))
        yield page
    assert not faults


def fits(page):
    return page.evaluate("() => document.documentElement.scrollWidth <= document.documentElement.clientWidth")


def test_any_name_is_text_and_has_a_page_that_fits_a_phone(memory, page):
    memory.apply({name: {"ads": [name]} for name in NAMES})
    memory.feed([impression(1, name, name) for name in NAMES])
    page.set_viewport_size({"width": 360, "height": 700})
    with Pages(memory).settle().served() as url:
        page.goto(url)
        assert fits(page)
        links = page.locator("tbody a").evaluate_all("links => links.map(a => [a.textContent, a.href])")
        assert sorted(name for name, _ in links) == sorted(NAMES)
        for name, link in links:
            page.goto(link)
            assert page.text_content("h1") == page.text_content(".legend bdi") == name
            assert fits(page)
        page.goto(dict(links)[".."])
        page.get_by_role("button", name="Show").click()
        page.wait_for_url(re.compile("from="))
        assert page.text_content("h1") == ".."


def test_a_range_is_chosen_by_keyboard_and_is_in_the_url_and_the_downloads(shop, page, tmp_path):
    with shop.served() as url:
        page.goto(url)
        page.get_by_role("link", name="shop").press("Enter")
        page.get_by_label("From", exact=True).fill("2026-05-31")
        page.get_by_role("button", name="Show").press("Enter")
        page.wait_for_url(re.compile("from=2026-05-31"))
        expect(page.locator(".stats")).to_contain_text("1,200")
        with page.expect_download() as download:
            page.get_by_role("link", name="Report").press("Enter")
        download.value.save_as(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".stats")).to_contain_text("1,200")
    assert page.locator("script, form").count() == 0
    dashes = page.locator(".legend path").evaluate_all("lines => lines.map(l => getComputedStyle(l).strokeDasharray)")
    assert len(set(dashes)) == len(dashes) == 2


def test_the_switch_to_hours_fits_a_phone_and_outlasts_a_change_of_range(shop, page):
    page.set_viewport_size({"width": 360, "height": 700})
    with shop.served() as url:
        page.goto(f"{url}/campaigns/shop?to=2026-06-30")
        page.get_by_role("link", name="By hour", exact=True).click()
        page.get_by_role("button", name="Show").click()
        page.get_by_role("link", name="All time").click()
        page.wait_for_url(f"{url}/campaigns/shop?by=hour")
        page.get_by_text("Each hour as a table").click()
        assert fits(page)
        with page.expect_download() as download:
            page.get_by_role("link", name="CSV by hour").click()
        assert download.value.suggested_filename == "shop-hours.csv"


def test_a_refresh_keeps_the_focus_the_scroll_and_a_half_typed_search(memory, page):
    memory.apply({f"c{n:02}": {"ads": ["A"]} for n in range(40)})
    pages, row = Pages(memory).follow(), page.locator("tr", has_text="c39")

    def count(impressions):
        memory.feed([impression(n, campaign="c39") for n in range(impressions)])
        pages.follow()
        page.clock.run_for(5000)
        expect(row).to_contain_text(str(impressions))

    page.clock.install()
    with pages.served() as url:
        page.goto(f"{url}/?sort=name")
        page.get_by_role("searchbox").press_sequentially("c3")
        count(111)
        page.keyboard.type("0")
        page.get_by_role("link", name="c30").focus()
        scrolled = page.evaluate("() => scrollY")
        count(222)
        assert page.evaluate("() => [scrollY, document.activeElement.textContent]") == [scrolled, "c30"]
        assert scrolled > 0
        expect(page.get_by_role("searchbox")).to_have_value("c30")
    page.clock.run_for(5000)
    expect(page.get_by_text("This page is out of date")).to_be_visible()


def test_the_age_grows_while_the_numbers_stand_still(memory, page):
    memory.apply()
    memory.feed([impression(0)])
    pages = Pages(memory).follow()
    page.clock.install()
    with pages.served() as url:
        page.goto(f"{url}/campaigns/summer")
        page.locator(".stats").select_text()
        memory.feed([impression(n) for n in range(777)])
        pages.follow()
        page.clock.fast_forward(600_000)
        expect(page.locator("header")).to_contain_text("Paused while text is selected")
        expect(page.locator("#age")).to_contain_text("Data is 10 minutes old")
        expect(page.locator("main")).not_to_contain_text("777")
        page.evaluate("() => getSelection().removeAllRanges()")
        page.clock.run_for(5000)
        expect(page.locator(".stats")).to_contain_text("777")
        expect(page.locator("#age")).to_contain_text("seconds old")

        page.get_by_label("Refresh").uncheck()
        page.get_by_role("link", name="All campaigns").click()
        page.go_back()
        expect(page.get_by_label("Refresh")).not_to_be_checked()
        page.clock.fast_forward(600_000)
        expect(page.locator("header")).to_contain_text("Not refreshing")
        expect(page.locator("#age")).to_contain_text("Data is 10 minutes old")


def test_a_changed_token_is_not_taken_for_an_outage(memory, page):
    pages = Pages(memory, TOKEN)
    with pages.served() as url:
        page.goto(url)
        pages.site._gate = Pages(memory, f"{TOKEN}-changed").site._gate
        expect(page.get_by_text("The login is no longer accepted")).to_be_visible()
        expect(page.get_by_text("This page is out of date")).to_be_hidden()


def test_the_way_back_keeps_the_search_and_the_page_through_a_reversed_range(memory, page):
    memory.apply({f"c{n:02}": {"ads": ["A"]} for n in range(60)})
    with Pages(memory).follow().served() as url:
        page.goto(start := f"{url}/?q=c&sort=name&page=2")
        page.get_by_role("link", name="c55").click()
        page.get_by_role("link", name="Last 7 days").click()
        page.get_by_label("To", exact=True).fill("2026-01-01")
        page.get_by_role("button", name="Show").click()
        expect(page.get_by_text("before it starts")).to_be_visible()
        expect(page.get_by_label("To", exact=True)).to_have_value("2026-01-01")
        page.get_by_label("From", exact=True).fill("2025-12-01")
        page.get_by_role("button", name="Show").click()
        expect(page.get_by_role("heading", name="Ads")).to_be_visible()
        page.get_by_role("link", name="All campaigns").click()
        expect(page).to_have_url(start)


def test_the_real_commands_on_kafka_with_a_token_of_their_own(app, page, tmp_path):
    app.configure(ui_token=TOKEN)
    ui = ServeProcess(app, token="the-token-that-ad-servers-hold", command=UI)
    wait_for(lambda: ui.get("/healthz")[0])
    wrong = [{}, None, {"Authorization": "Basic ?é"}, {"Authorization": f"Basic {b64encode(TOKEN.encode()).decode()}"}]
    assert [ui.request("/", headers=headers, method="GET")[0] for headers in wrong] == [401] * 4
    assert ui.request("/", headers={"Authorization": f"Bearer {TOKEN}"})[0] == 405
    page.goto(f"{ui.url}/campaigns/summer")
    expect(page.get_by_text("There is no topic")).to_be_visible()
    app.apply()
    app.send([impression(n, "AB"[n % 2]) for n in range(600)], [click(n) for n in range(600) if n % 4 == 0 or n == 1])
    app.start()
    app.wait_until_read(751)
    expect(page.locator(".answer h2")).to_contain_text("A is the winner")
    expect(page.locator(".stats")).to_contain_text("151")

    assert app.run("report", "summer", "--html", tmp_path / "r.html", "--csv", "-").stdout.startswith("day,ad,")
    page.goto((tmp_path / "r.html").as_uri())
    expect(page.locator(".answer h2")).to_contain_text("A is the winner")
    assert "Did you mean 'summer'?" in app.run("report", "sumer", code=1).stderr
    assert ui.stop() == 0
    assert TOKEN not in ui.log


def test_it_answers_without_kafka_but_not_under_a_foreign_name(tmp_path):
    app = KafkaApp.__new__(KafkaApp)
    app.folder, app.workers, app.settings = tmp_path, [], Settings(bootstrap_servers=f"127.0.0.1:{free_ports(1)[0]}")
    ui = ServeProcess(app, command=UI)
    try:
        assert "Kafka" in wait_for(lambda: ui.get("/")[1])
        assert ui.get("/readyz")[0] == 503
        assert ui.request("/", headers={"Host": "shop.example"}, method="GET")[0] == 403
        assert ui.stop() == 0
    finally:
        ui.kill()
    assert "ADBANDIT_UI_TOKEN" in run_command("adbandit", "ui", "--http-host", "0.0.0.0", code=1).stderr


def test_the_live_demo_fills_its_page(page, tmp_path):
    [port] = free_ports(1)
    without_kafka = dict.fromkeys(["PATH", "JAVA_HOME", "HOMEBREW_PREFIX"], "")
    without_kafka["DOCKER_HOST"] = f"unix://{tmp_path}/none"
    command = [sys.executable, "-m", "producer_sim", "demo", "--live", "--http-port", str(port)]
    with subprocess.Popen(command, env=clean_environment() | without_kafka, stdout=subprocess.PIPE, text=True) as demo:
        try:
            page.goto(
                next(line for line in demo.stdout if line.startswith("Open")).split()[1] + "/campaigns/summer-sale"
            )
            expect(page.locator(".legend").first).to_contain_text("Free shipping")
            expect(page.get_by_text("This is a demo")).to_be_visible()
            address = next(line for line in demo.stdout if "curl" in line).split()[1]
            assert "Free shipping" in page.request.get(address, timeout=60_000).json()["ads"]
            demo.terminate()
            assert demo.wait(60) == 0
        finally:
            demo.kill()
