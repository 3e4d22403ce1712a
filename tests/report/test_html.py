"""The page, in headless Chromium."""

import re
import shutil

import pytest

import pytest_ablate as ablate
from tests.report.studies.markup import MARKUP

playwright = pytest.importorskip("playwright.sync_api")

PHONE = {"width": 360, "height": 740}
# The lowest contrast between any text and what is behind it, as WCAG defines it.
CONTRAST = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const paint = (colour) => {
    canvas.clearRect(0, 0, 1, 1);
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    return [...canvas.getImageData(0, 0, 1, 1).data];
  };
  const linear = (v) => (v <= 10 ? v / 3294.6 : ((v / 255 + 0.055) / 1.055) ** 2.4);
  const light = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
  const behind = (node) => {
    const colour = paint(getComputedStyle(node).backgroundColor);
    return colour[3] ? colour : behind(node.parentElement);
  };
  return Math.min(...[...document.body.querySelectorAll("*")].filter((node) => node.innerText).map((node) => {
    const [a, b] = [light(paint(getComputedStyle(node).color)), light(behind(node))];
    return Math.max(a / b, b / a);
  }));
}"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Open a file. Any error, any refusal by the page's policy and any other request fails the test."""
    tabs, trouble = [], []

    def visit(path, **options):
        tabs.append(tab := browser.new_page(offline=True, **options))
        tab.on("pageerror", lambda error: trouble.append(error))
        tab.on("console", lambda message: trouble.append(message.text))
        tab.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))
        tab.goto(path.as_uri())
        return tab

    yield visit
    for tab in tabs:
        tab.close()
    assert trouble == []


def listed(tab):
    return tab.locator(".cases th code").all_inner_texts()


def test_the_verdict_and_its_reason_come_first(router, visit):
    tab = visit(router.page)
    assert tab.title() == "FAIL: router"
    assert tab.inner_text("h1") == "✕ FAIL tfidf failed the gate against keywords"
    assert tab.get_by_text("refunds fell from").bounding_box()["y"] < 300
    assert tab.locator("h2").all_inner_texts() == [
        "Difference from the baseline",
        "Capabilities against their floors",
        "Other metrics",
        "Slices",
        "Seed spread",
        "Score against cost and latency",
        "Cases that changed",
    ]


def test_the_forest_plot_is_drawn_to_scale(router, visit):
    plot = visit(router.page).locator(".plotted").first
    ticks = {float(t.text_content()): float(t.get_attribute("x")[:-1]) for t in plot.locator("text").all()}
    zero, scale = ticks[0], (ticks[max(ticks)] - ticks[0]) / max(ticks) * 100
    for c, line in zip(router.outcome.comparisons, plot.locator(".span").all(), strict=True):
        ends = [(float(line.get_attribute(end)[:-1]) - zero) / scale for end in ("x1", "x2")]
        assert ends == pytest.approx([c["low"], c["high"]], abs=0.002)


def test_changed_cases_are_searched_filtered_and_diffed(router, visit):
    tab, comparison = visit(router.page), router.outcome.comparisons[0]
    status = tab.get_by_role("status")
    assert status.inner_text() == f"12 of {comparison['wins'] + comparison['losses']} shown"
    assert listed(tab)[0] == comparison["worst"][0]["case"]
    assert (tab.inner_text("del"), tab.inner_text("ins")) == ("refunds", "other")
    left, right = (side.bounding_box() for side in tab.locator(".sides pre").all())
    assert left["y"] == right["y"] and left["x"] + left["width"] < right["x"]

    tab.get_by_label("Direction").select_option("Won")
    assert status.inner_text() == f"12 of {comparison['wins']} shown"
    tab.get_by_label("Search cases").fill("LOGIN ticket")
    assert set(tab.locator(".cases .good td:nth-child(2)").all_inner_texts()) == {"login"}
    tab.get_by_label("Comparison").select_option("coin vs keywords")
    assert status.inner_text() == "No case matches"


def test_it_works_by_keyboard(router, visit):
    tab, second = visit(router.page), router.outcome.comparisons[0]["worst"][1]["case"]
    for key in ["Tab", "Enter"]:
        tab.keyboard.press(key)
    assert tab.get_attribute("html", "data-theme") == "dark"
    for key in ["Tab", "Tab", "Enter"]:
        tab.keyboard.press(key)
    assert tab.inner_text(":focus[aria-expanded=true] code") == second
    tab.keyboard.press("Space")
    assert tab.locator(".detail").count() == 0
    for key in ["Tab"] * 11 + ["Enter"]:
        tab.keyboard.press(key)
    assert tab.inner_text(":focus code") == listed(tab)[12]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_is_legible_in_both_schemes(doubts, visit, scheme):
    tab = visit(doubts.page, color_scheme=scheme)
    red = int(re.search(r"\d+", tab.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
    assert (red < 128) == (scheme == "dark")
    assert tab.evaluate(CONTRAST) >= 4.5


def test_nothing_overflows_a_phone(router, ablations, markup, doubts, visit):
    for session in (router, ablations, markup, doubts):
        assert visit(session.page, viewport=PHONE).evaluate("document.documentElement.scrollWidth") == 360


def test_all_but_the_cases_show_without_javascript(ablations, visit):
    text = visit(ablations.page, java_script_enabled=False).inner_text("main")
    assert "5 components: 1 helps, 1 hurts, 1 churns, 1 dormant, 1 bypassed" in text


def test_users_text_stays_text(markup, visit):
    tab = visit(markup.page)
    for closed in tab.locator(".cases [aria-expanded=false]").element_handles():
        closed.click()
    assert tab.title() == "FAIL: <b>study</b> | @team"
    assert tab.locator("img, i, u, b b, a:not([href^='#'])").count() == 0
    assert tab.locator("script").count() == 2
    outputs = "\n".join(tab.locator("pre").all_inner_texts())
    assert [text for text in MARKUP if text.isprintable() and text not in outputs] == []
    assert r"\x1b[2J" in outputs and "\u202e" not in tab.content()


def test_long_outputs_are_cut_around_their_difference(tmp_path, visit):
    rows = [
        {
            "case": "long",
            "strategy": name,
            "score": score,
            "output": f"{'same ' * 9000}{name}{' same' * 9000}",
        }
        for score, name in enumerate(["old", "new"])
    ]
    ablate.compare(rows, "old", html=tmp_path / "report.html")
    tab = visit(tmp_path / "report.html")
    assert (tab.inner_text("del"), tab.inner_text("ins")) == ("old", "new")
    assert re.fullmatch("….{1990,1998}…", tab.locator("pre").first.inner_text())


def test_100_000_trials_stay_under_10_mb_and_say_what_is_left_out(tmp_path, visit):
    rows = [
        {
            "case": n,
            "strategy": name,
            "score": n % 2 == side,
            "capability": n % 3000,
            "output": f"<{n} {name}é" * 40,
        }
        for n in range(50_000)
        for side, name in enumerate(["old", "new"])
    ]
    ablate.compare(rows, "old", html=tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 10_000_000
    text = visit(tmp_path / "report.html").inner_text("main").replace(",", "")
    left_out, shown = re.search(
        r"the (\d+) smallest of 50000 changes.*12 of (\d+) shown", text, re.S
    ).groups()
    assert int(left_out) + int(shown) == 50_000 and int(shown) > 1_000
    assert "Left out: 2800 more rows" in text
