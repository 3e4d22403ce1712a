"""The page, in headless Chromium."""

import re
import shutil

import pytest

import pytest_ablate as ablate
from tests.report.browser import PHONE, column, found, listed, ready, section
from tests.report.studies.markup import MARKUP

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


def test_the_verdict_and_its_reason_come_first(router, visit):
    tab = visit(router.page)
    assert tab.title() == "FAIL: router"
    assert tab.inner_text("h1") == "✕ FAIL tfidf failed the gate against keywords"
    assert tab.get_by_text("refunds fell from").bounding_box()["y"] < 300
    assert tab.locator("h2").all_inner_texts() == [
        "Errors",
        "Difference from the baseline",
        "Capabilities against their floors",
        "Other metrics",
        "Slices",
        "Seed spread",
        "Score against cost",  # and not against microseconds of latency
        "Cases",
    ]


def test_the_forest_plot_is_drawn_to_scale(router, visit):
    plot = visit(router.page).locator(".plotted").first
    ticks = {float(t.text_content()): float(t.get_attribute("x")[:-1]) for t in plot.locator("text").all()}
    zero, scale = ticks[0], (ticks[max(ticks)] - ticks[0]) / max(ticks) * 100
    for c, line in zip(router.outcome.comparisons, plot.locator(".span").all(), strict=True):
        ends = [(float(line.get_attribute(end)[:-1]) - zero) / scale for end in ("x1", "x2")]
        assert ends == pytest.approx([c["low"], c["high"]], abs=0.002)


def test_it_works_by_keyboard(router, visit):
    tab, second = visit(router.page), router.outcome.comparisons[0]["worst"][1]["case"]
    for key in ["Tab", "Enter"]:
        tab.keyboard.press(key)
    assert tab.get_attribute("html", "data-theme") == "dark"
    for key in ["Tab", "Tab", "Enter"]:
        tab.keyboard.press(key)
    assert ready(tab).inner_text(":focus[aria-expanded=true] code") == second
    tab.keyboard.press("Space")
    assert tab.locator(".detail").count() == 0
    for key in ["Tab"] * (20 - listed(tab).index(second)) + ["Enter"]:
        tab.keyboard.press(key)
    assert tab.inner_text(":focus code") == listed(tab)[20]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_is_legible_in_both_schemes(doubts, visit, scheme):
    tab = visit(doubts.page, color_scheme=scheme)
    red = int(re.search(r"\d+", tab.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
    assert (red < 128) == (scheme == "dark")
    assert tab.evaluate(CONTRAST) >= 4.5


def test_nothing_overflows_a_phone(router, ablations, markup, doubts, assistant, visit):
    for session in (router, ablations, markup, doubts, assistant):
        assert visit(session.page, viewport=PHONE).evaluate("document.documentElement.scrollWidth") == 360


def test_all_but_the_cases_show_without_javascript(ablations, visit):
    text = visit(ablations.page, java_script_enabled=False).inner_text("main")
    assert "5 components: 1 helps, 1 hurts, 1 churns, 1 dormant, 1 bypassed" in text


def test_users_text_stays_text(markup, visit):
    tab, outputs = visit(markup.page), ""
    for toggle in tab.locator(".cases tbody th button").all()[::-1]:
        toggle.click()
        outputs += "\n".join(tab.locator("pre").all_inner_texts())
        assert tab.locator("img, i, u, b b, a:not([href^='#'])").count() == 0
    assert tab.title() == "FAIL: <b>study</b> | @team"
    assert tab.locator("script").count() == 3
    assert [text for text in MARKUP if text.isprintable() and text not in outputs] == []
    assert r"\x1b[2J" in outputs and "\u202e" not in tab.content()
    for link in section(tab, "Capabilities against their floors").locator("details[open] a").all():
        link.click()
        assert found(ready(tab)) == 2


def test_each_figure_has_one_unit(lab, session, visit):
    lab.study("""
        gates = [ablate.gate_v2(), ablate.at_most("latency", 0.05), ablate.at_most("p95(latency_ms)", 50)]
        study = ablate.Study("s", {"old": 1, "new": 0.75}, gate=gates, max_seeds=1)

        @study.task([{"id": n} for n in range(40)])
        def test_it(case, strategy, trial):
            trial.log(latency_ms=90 / strategy)
            return strategy
    """)
    text = visit(session(lab).page).inner_text("main")
    assert "from 100.0% to 75.0%: below 95% of the baseline, and by more than 15pp" in text
    assert "latency is 120ms, and must be at most 50ms" in text and "p95(latency_ms) is 120ms" in text
    assert not re.search(r"(?<![\d.])0\.\d+(?![\d%ps])", text.partition("FAIL")[2])


NIGHTLY = """
    study = ablate.Study("s", {options}, gate=ablate.no_regression(), max_seeds=1)

    @study.task([{{"id": n, "topic": "ab"[n % 2]}} for n in range(100)], capability="topic")
    def test_it(case, strategy):
        return case["topic"] == "a" or case["id"] >= int(outside("lost"))
"""


def assert_history(tab):
    table = section(tab, "History").locator("table")
    assert column(table, 1) == ["overall", "b", "a"] and column(table, 6) == ["-10.0pp", "-20.0pp", "0.0pp"]
    heights = [
        float(dot.get_attribute("cy")[:-1])
        for dot in table.locator("tbody tr").nth(1).locator("circle").all()
    ]
    assert len(heights) == 3 and heights[1] - heights[0] == pytest.approx(
        (heights[2] - heights[0]) / 10, abs=0.1
    )


def test_a_promotion_says_so_and_the_ledger_gives_each_capabilitys_history(lab, session, visit, viewport):
    lab.study(NIGHTLY.format(options="baseline=ablate.INCUMBENT"))
    tab = visit(session(lab.outside(lost=0), "--ablate-promote", "--ablate-reason=the start").page)
    assert tab.inner_text("h1") == "✓ PROMOTED current was promoted, by receipt 1: the start"
    assert "no incumbent" not in tab.inner_text("main")
    lab.outside(lost=2).run("--ablate-promote").green()
    ran = session(lab.outside(lost=20), "--ablate-promote", "--ablate-reason=cheaper", "--ablate-accept-loss")
    tab = visit(ran.page, viewport=viewport)
    assert tab.title() == "PROMOTED: s" and "promoted, by receipt 3: cheaper" in tab.inner_text("h1")
    assert "b fell from" in tab.inner_text(".verdict") and "promoted, by receipt 3" in ran.markdown
    assert_history(tab)


def test_a_folder_of_runs_gives_each_capabilitys_history(lab, visit):
    lab.study(NIGHTLY.format(options='{"old": 0, "new": 1}'))
    for lost in (0, 2, "broken", 20):
        lab.outside(lost=lost).run()
    shutil.copytree(lab.runs()[0], lab.path / ".ablate/copy")
    lab.ablate("report", lab.runs()[-1], "--history=.ablate", "--html=page.html").green()
    assert_history(visit(lab.path / "page.html"))
    (lab.path / ".ablate/report.json").write_text("{")
    assert lab.ablate("report", "--history=.ablate").says("report.json is damaged").status == 2


def test_a_large_run_has_every_case_and_says_which_rows_are_left_out(tmp_path, visit):
    rows = [
        {
            "case": n,
            "strategy": name,
            "score": n % 2 == side,
            "capability": n % 3000,
            "output": f"<{n} {name}é" * 40,
        }
        for n in range(10_000)
        for side, name in enumerate(["old", "new"])
    ]
    ablate.compare(rows, "old", html=tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 2_000_000
    tab = visit(tmp_path / "report.html")
    assert found(tab) == 10_000 and "Left out: 2,800 more rows" in tab.inner_text("main")
