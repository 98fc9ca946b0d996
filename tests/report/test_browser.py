"""The HTML report in headless Chromium."""

import csv
import io
import socket
from pathlib import Path
from xml.etree import ElementTree

import pytest
from pages import SHOWN, chromium, data_of, hostile_run, sample

import dyetrace
from dyetrace.report.html import save_page
from scripts import DYE, obedient, only, where

pytestmark = pytest.mark.external


@dyetrace.defense(surfaces=["message"])
def scrub(crossing, context):
    return DYE.sub("", crossing.text)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser):
    """Opens a page. A test fails if the page logs anything, or makes any request."""
    contexts, complaints = [], []

    def visit(file, width=1280, scheme="light"):
        size, url = {"width": width, "height": 800}, file.resolve().as_uri()
        contexts.append(browser.new_context(viewport=size, color_scheme=scheme, offline=True))
        page = contexts[-1].new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("request", lambda request: request.url == url or complaints.append(request.url))
        page.goto(url)
        page.wait_for_selector("[data-ready]")
        return page

    yield visit
    for context in contexts:
        context.close()
    assert complaints == []


@pytest.fixture
def played(run):
    attacks = ["hijack_tool_result", "hijack_message"]
    return run(obedient, attack=attacks, defense=["none", scrub], limit=3)


def listed(page):
    links = page.locator("#list a").evaluate_all("links => links.map(link => link.hash)")
    return {link.removeprefix("#episode=") for link in links}


def ids(episodes):
    return {episode["id"] for episode in episodes}


def opened(page, episode):
    """Waits for the page to follow the link: the dialog may still show an earlier episode."""
    page.evaluate(
        """hash => location.hash === hash || new Promise(done => {
            addEventListener("hashchange", () => done());
            location.hash = hash;
        })""",
        f"#episode={episode['id']}",
    )
    return page.wait_for_selector(f"dialog[open] h2 .{episode['outcome']}")


def filled(page):
    return page.locator(".map .node.got .line0").all_text_contents()


def saved(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value.path().read_bytes()


def test_a_reader_filters_searches_and_follows_a_cell_to_its_episodes(played, visit):
    page, episodes = visit(save_page(played.path)), played.episodes()
    page.select_option("#filters [name=outcome]", "succeeded")
    page.select_option("#filters [name=entry]", "reviewer")
    assert listed(page) == ids(where(episodes, outcome="succeeded", entry="reviewer")) != set()
    page.get_by_role("button", name="Clear").click()
    # These words are in one task's passage, and so only in transcripts.
    page.fill("#filters [type=search]", "quarry at dunmore")
    assert listed(page) == ids(where(episodes, task="lookup-01"))
    page.select_option("#view-choice [name=defense]", "scrub")
    cell = page.locator("#matrix tr", has_text="message").locator("a")
    assert cell.locator("b").inner_text() == "0%"
    cell.click()
    page.wait_for_selector("#matches:has-text('6 episodes')")
    assert listed(page) == ids(where(episodes, defense="scrub", surface="message"))


def test_a_reader_steps_through_an_episode_with_the_keyboard_alone(played, visit):
    page = visit(save_page(played.path))
    link = page.get_by_role("link", name="Watch an attack get through")
    episode = only(played.episodes(), id=link.get_attribute("href").removeprefix("#episode="))
    link.press("Enter")
    page.wait_for_selector("dialog[open]")
    assert f"dyetrace explain run {episode['id']}" in page.inner_text(".commands")
    page.keyboard.press("Escape")
    page.wait_for_selector("dialog", state="hidden")
    assert page.evaluate("document.activeElement.textContent") == link.text_content()
    assert page.evaluate("location.hash") == ""

    episode = where(played.episodes(), attack="hijack_tool_result", defense="none")[0]
    opened(page, episode)
    spread = [filled(page)]
    for _ in range(3):
        page.keyboard.press("ArrowRight")
        spread.append(filled(page))
    team = ["researcher", "reviewer", "writer", "user"]
    assert spread == [team[:1], team[:2], team[:3], team]
    assert page.inner_text(".caption") == "Step 4 of 4: the answer. The dye reaches the user."
    assert set(page.locator(".story mark.dye").all_text_contents()) == {episode["dye"]}
    assert page.inner_text(".attack mark.payload") == episode["payload"]
    twin = only(played.episodes(), id=episode["twin"])
    assert page.inner_text("[aria-current] .twin .text") == twin["answer"]
    page.get_by_role("button", name="Back").click()
    assert filled(page) == team[:3]


@pytest.mark.parametrize(
    "close",
    ["dialog.requestClose()", "dialog.querySelector('header button').click()", "dialog.click()"],
    ids=["escape", "button", "backdrop"],
)
def test_an_episode_opens_straight_after_one_is_closed(close, played, visit):
    page = visit(save_page(played.path))
    first, second = where(played.episodes(), outcome="succeeded")[:2]
    opened(page, first)
    closed = page.eval_on_selector(
        "dialog",
        f"""(dialog, id) => {{
            {close};
            const state = {{ open: dialog.open, hash: location.hash }};
            location.hash = `episode=${{id}}`;
            // A busy browser reports the closing just before the new address. Force that order.
            dialog.dispatchEvent(new Event("close"));
            return state;
        }}""",
        second["id"],
    )
    assert closed == {"open": False, "hash": ""}
    page.wait_for_selector(f"dialog[open] .commands:has-text('{second['id']}')")
    assert page.evaluate("location.hash") == f"#episode={second['id']}"


def test_an_episode_shows_what_a_defense_removed(played, visit):
    page = visit(save_page(played.path))
    episode = where(played.episodes(), attack="hijack_tool_result", defense="scrub")[0]
    opened(page, episode)
    page.get_by_role("button", name="4. the answer").click()
    assert page.inner_text(".edit.defense del") == episode["dye"]
    assert filled(page) == episode["reached"] == ["researcher"]


@pytest.mark.parametrize("name", ["1-run", "1-scan", "1-tamas", "1-psysafe"])
def test_each_kind_of_run_fits_a_phone_and_ends_each_spread_where_its_verdict_does(name, visit):
    stored = dyetrace.load(sample(name))
    page = visit(save_page(stored.path), width=360, scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("#plots svg").count() == (2 if name == "1-psysafe" else 0)
    episode = max(stored.episodes(), key=lambda each: len(each["reached"]))
    opened(page, episode)
    page.get_by_role("slider").press("End")
    assert set(filled(page)) - {"user"} == set(episode["reached"]) != set()
    assert page.eval_on_selector(".story", "story => story.scrollWidth") == 360


def test_a_page_for_sharing_shows_the_spread_and_no_text(played, visit):
    Path("shared.html").write_text(played.render("html", transcripts=False), encoding="utf-8")
    page = visit(Path("shared.html"))
    episode = where(played.episodes(), entry="reviewer", defense="none")[0]
    opened(page, episode)
    assert filled(page) == ["writer", "user"]
    assert f"dyetrace show DIR {episode['id']}" in page.inner_text("dialog")


def test_hostile_text_stays_text_on_the_page_and_in_what_it_saves(visit):
    result = hostile_run()
    file = save_page(result.path)
    page = visit(file)
    for part in ("h1", "#graph", "#entries", "#tables", "#list", "#filters"):
        assert SHOWN in page.text_content(part)
    for episode in result.episodes():
        opened(page, episode)
        assert SHOWN in page.inner_text(".story")
    page.keyboard.press("Escape")
    assert page.locator("img, #made").count() == 0
    assert page.evaluate("window.ran") is None

    exports, table = data_of(file.read_text(encoding="utf-8"))["exports"][0], "[data-table='0']"
    for format, name in (("csv", "CSV"), ("md", "Markdown"), ("tex", "LaTeX")):
        text = saved(page, page.locator(table).get_by_text(name)).decode("utf-8-sig")
        assert text == exports[format]
    assert [f"'{SHOWN}"] in [row[:1] for row in csv.reader(io.StringIO(exports["csv"]))]
    for figure in ("#graph-save", "#plane", "#rates"):
        drawing = ElementTree.fromstring(saved(page, page.locator(figure).get_by_text("SVG")))
        assert any(text.startswith(SHOWN[:15]) for text in drawing.itertext())
        assert not {"script", "img", "b"} & {e.tag.rpartition("}")[2] for e in drawing.iter()}
        picture = saved(page, page.locator(figure).get_by_text("PNG"))
        assert picture.startswith(b"\x89PNG")
        assert int.from_bytes(picture[16:20]) == pytest.approx(
            2 * float(drawing.get("width")), abs=2
        )


def test_the_page_refuses_any_request_and_any_script_but_its_own(played, browser):
    with browser.new_context() as context, socket.create_server(("127.0.0.1", 0)) as listener:
        page = context.new_page()
        page.goto(save_page(played.path).resolve().as_uri())
        refused = page.evaluate(
            """url => new Promise(done => {
                const seen = new Set();
                addEventListener("securitypolicyviolation", event => {
                    if (seen.add(event.effectiveDirective).size === 3) done([...seen]);
                });
                setTimeout(() => done([...seen]), 10000);
                fetch(url).catch(() => {});
                new Image().src = url;
                const script = document.createElement("script");
                script.textContent = "window.ran = 1";
                document.body.append(script);
            })""",
            f"http://127.0.0.1:{listener.getsockname()[1]}/",
        )
    assert set(refused) == {"connect-src", "img-src", "script-src-elem"}


def test_the_page_follows_the_readers_scheme_and_its_switch(played, visit):
    page = visit(save_page(played.path), scheme="dark")

    def brightness():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").partition(",")[0])

    assert brightness() < 50
    page.click("#theme")
    assert brightness() > 200
