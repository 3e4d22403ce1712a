"""From the verdict to its cause: the page's cases, their transcripts, its filters and its address."""

import csv
import itertools
import re
import shutil

import pytest

import pytest_ablate as ablate
from pytest_ablate.report.html import page
from pytest_ablate.report.html.case_texts import Room
from tests.report.browser import PHONE, choose, column, found, listed, opened, ready, section


def page_of(rows, folder, **options):
    ablate.compare(rows, html=folder / "report.html", **options)
    return folder / "report.html"


def test_every_case_is_there_and_filters_are_exact_and_combine(router, visit, viewport):
    tab, comparison = visit(router.page, viewport=viewport), router.outcome.comparisons[0]
    assert found(tab) == 240
    assert found(choose(tab, outcome="lost")) == comparison["losses"]
    assert listed(tab)[0] == opened(tab) == comparison["worst"][0]["case"]
    assert found(choose(tab, outcome="won")) == comparison["wins"]
    assert found(choose(tab, outcome="raised")) == 2 and listed(tab) == ["t4", "t2"]
    assert "OSError: unreadable ticket" in tab.inner_text(".error")
    assert found(choose(tab, outcome="both wrong")) > 0
    assert set(column(tab.locator(".cases"), 4)) <= {"0.0%", "33.3%"}
    assert found(choose(tab, outcome="any", capability="login", channel="mail")) == 20
    assert listed(choose(tab, search='"TICKET 30 "')) == ["t30"]
    choose(tab, metric="cost")
    assert tab.locator(".cases tr").nth(1).locator("td").all_inner_texts()[1:] == [
        "$0.001",
        "$0.004",
        "▼ lost $0.003",
    ]
    assert found(choose(tab, capability="refunds")) == 0


def test_a_capabilitys_row_and_a_slices_open_their_cases(assistant, router, visit, viewport):
    tab = visit(assistant.page, viewport=viewport)
    tab.get_by_role("link", name="text", exact=True).click()
    assert found(ready(tab)) == 12 and set(column(tab.locator(".cases"), 2)) == {"text"}
    assert tab.get_by_role("heading", name="Cases").bounding_box()["y"] < 200
    tab = visit(router.page, viewport=viewport)
    tab.get_by_role("link", name="channel=mail").first.click()
    assert found(ready(tab)) == 80


def test_a_worst_cases_link_opens_that_case_on_a_click_and_afresh(assistant, visit, viewport):
    tab, third = (
        visit(assistant.page, viewport=viewport),
        assistant.outcome.comparisons[0]["worst"][2]["case"],
    )
    links = tab.locator(".worst a")
    assert len(third) > 60 and len(set(links.all_inner_texts())) == 3
    links.last.click()
    assert opened(ready(tab)) == third
    for address in (links.last.get_attribute("href"), f"#case={third}"):
        tab = visit(assistant.page, address, viewport=viewport)
        assert opened(tab) == third and 0 <= tab.locator("[aria-expanded=true]").bounding_box()["y"] < 300
    assert visit(assistant.page, "#case=nothing").get_by_text("no case of the id").is_visible()


def test_a_link_reaches_a_case_far_down_and_one_of_another_study_or_task(lab, session, visit):
    lab.study("""
        one, two = (ablate.Study(name, {"a": 0, "b": 1}, gate=None) for name in ("one", "two"))

        @one.task([{"id": n} for n in range(50)])
        def test_one(case, strategy):
            return strategy

        @two.task([{"id": 49}, {"id": "a&b #é"}])
        @pytest.mark.parametrize("word", ["first", "second"])
        def test_two(case, strategy, word):
            return ablate.Result(strategy, output=word)
    """)
    path = session(lab).page
    assert visit(path, "#case=49").locator("#study-1 [aria-expanded=true] code").inner_text() == "49"
    tab = visit(path, "#case=a%26b+%23%C3%A9")
    assert tab.inner_text("#study-2 [aria-expanded=true] code") == "a&b #é"
    tab.locator("#study-2 th button", has_text="49").last.click()
    tab.reload()
    assert ready(tab).locator("#study-2 pre").first.inner_text() == "second"


def test_the_address_holds_the_view_through_reload_and_back(router, visit, viewport):
    tab = choose(visit(router.page, viewport=viewport), capability="refunds", outcome="lost", search="ticket")
    tab.locator(".cases").get_by_role("button", name="case", exact=True).click()
    tab.locator(".cases tbody th button").nth(2).click()
    tab.get_by_role("button", name="seed 2").click()

    def view():
        choices = [
            tab.get_by_label(name, exact=True).input_value() for name in ("capability", "outcome", "search")
        ]
        return choices, listed(tab), opened(tab), tab.inner_text("[aria-pressed=true]")

    before = view()
    assert before[1] == sorted(before[1], key=lambda name: int(name[1:])) and before[3].startswith("seed 2")
    tab.reload()
    assert ready(tab) and view() == before
    tab.goto("about:blank")
    tab.go_back()
    assert ready(tab) and view() == before
    choose(tab, capability="login")
    tab.go_back()
    assert ready(tab) and view() == before


def test_a_search_reads_every_seed_and_opens_the_one_that_matches(assistant, visit):
    tab = choose(visit(assistant.page), search="zebra")
    assert found(tab) == 1 and tab.inner_text("[aria-pressed=true]").startswith("seed 1")
    assert found(choose(tab, search="monday")) == 24 and found(choose(tab, search='"leaves the"')) == 14
    assert found(choose(tab, search="digest")) == 0  # a word of the page's own data


def test_transcripts_open_at_the_first_request_that_differs(assistant, visit, viewport):
    tab = visit(assistant.page, viewport=viewport)
    apart = tab.locator(".call.apart")
    assert apart.count() == 1 and "old: call 3 m · sent · 1,000 + 500 tokens · $0.01" in apart.inner_text()
    assert apart.locator("del").all_inner_texts()[:2] == ["full", "quote"]
    assert apart.locator("ins").all_inner_texts()[:2] == ["brief", "skip"]
    left, right = (side.bounding_box() for side in apart.locator("pre").all()[:2])
    assert left["y"] < right["y"] if viewport == PHONE else left["y"] == right["y"]
    assert tab.locator(".detail summary").all_inner_texts() == [
        "2 calls that both made alike",
        "1 shared turn",
        "5 shared turns",
    ]
    assert "shipped" not in tab.inner_text(".detail")
    tab.get_by_text("2 calls that both made alike").click()
    tab.get_by_text("<b>shipped</b> on Monday").wait_for()
    detail = tab.inner_text(".detail")
    assert re.search(r"tool call, on both sides\s+\w+\(", detail) and "judge's call 4" in detail
    assert "It leaves the <i>policy</i> out." in detail and tab.locator(".detail i").count() == 0


def test_long_ids_are_whole_and_every_target_fits_a_finger(assistant, visit):
    tab = visit(assistant.page, viewport=PHONE)
    assert tab.evaluate(
        "[...document.querySelectorAll('.cases th code')].every(c => c.getBoundingClientRect().right < 360)"
    )
    assert len(set(listed(tab))) == 20
    heights = "nodes => nodes.filter(n => n.offsetParent).map(n => n.getBoundingClientRect().height)"
    assert min(tab.eval_on_selector_all("button, select, input, summary, a", heights)) >= 44


def test_tables_sort_by_their_figures(router, visit, viewport):
    tab = visit(router.page, viewport=viewport)
    table = section(tab, "Capabilities against their floors").locator("table").first
    expected = sorted(router.outcome.comparisons[0]["capabilities"], key=lambda c: -c["delta"])
    for _ in range(2):
        table.get_by_role("button", name="delta").click()
    assert column(table, 1) == [c["name"] for c in expected]
    tab.reload()
    assert ready(tab) and column(table, 1) == [c["name"] for c in expected]


def test_each_error_is_told_whole_and_its_capability_is_not_cleared(lab, session, visit):
    lab.study("""
        study = ablate.Study("s", {"old": 0, "new": 1}, gate=ablate.no_regression(), max_seeds=1)

        @study.task([{"id": n, "kind": ["refunds", "other"][n // 50]} for n in range(100)], capability="kind")
        def test_it(case, strategy, trial):
            trial.log(cost=0.01 + strategy)
            if strategy and 14 <= case["id"] < 50:
                raise ValueError(f"kind {case['id'] % 7} " + "so " * 900 + "the end")
            return 14 <= case["id"] < 90
    """)
    tab = visit(session(lab).page)
    assert "new raised on 36 of 50 cases of refunds" in tab.inner_text(".verdict")
    assert {text[:18] for text in tab.locator(".errors pre").all_inner_texts()} == {
        f"ValueError: kind {n}" for n in range(7)
    }
    assert all(text.endswith("…") for text in tab.locator(".errors pre").all_inner_texts())
    row = section(tab, "Capabilities against their floors").locator("tr", has_text="refunds").inner_text()
    assert "raised on 36 of 50" in row and "cleared" not in row
    tab.locator(".errors .role a").last.click()
    ready(tab).locator(".error .unfold").click()
    assert tab.inner_text(".error pre").endswith("so the end")
    scores = [
        column(section(tab, title).locator("table"), n)
        for title, n in (("Difference from the baseline", 3), ("Score against cost", 2))
    ]
    assert scores == [["62.5%", "62.5%"]] * 2


def test_past_the_size_limit_errors_and_losses_are_kept_and_the_rest_is_named(tmp_path, visit, monkeypatch):
    monkeypatch.setattr(page, "ROOM", Room(unpacked=40_000))
    rows = [
        {"case": n, "strategy": name, "output": f"{name} w{n} " * 50, "error": "Boom" * (n == 499)}
        | {"score": None if n == 499 else int(name == "old" or n < 480)}
        for n in range(500)
        for name in ("old", "new")
    ]
    tab = visit(page_of(rows, tmp_path, gate=None))
    assert re.search(
        r"the texts of 4\d\d cases are left out, and a search reads only their ids. None of them",
        section(tab, "Cases").inner_text(),
    )
    assert found(tab) == 500 and (found(choose(tab, search="w498")), found(choose(tab, search="w400"))) == (
        1,
        0,
    )
    assert "had no room" in choose(tab, search="400").inner_text(".detail")


def test_long_outputs_are_folded_around_their_difference(tmp_path, visit):
    same = "same " * 9000
    rows = [
        {"case": "long", "strategy": name, "score": score, "output": f"{same}{name} {same}"}
        for score, name in enumerate(["old", "new"])
    ]
    tab = visit(page_of(rows, tmp_path))
    assert (tab.inner_text("del"), tab.inner_text("ins")) == ("old", "new")
    assert len(tab.locator("pre").first.inner_text()) < 1_000
    for _ in range(2):
        tab.locator("pre").first.locator("button").first.click()
    assert tab.locator("pre").first.text_content() == rows[0]["output"]


def test_many_strategies_are_ranked_and_told_apart_and_any_two_compare(data, tmp_path, visit, viewport):
    with (data / "swebench/results.csv").open() as file:
        rows = [
            row | {"strategy": f"anthropic/claude-sonnet-{row['strategy']}"} for row in csv.DictReader(file)
        ]
    ranking = ablate.rank(rows)
    tab = visit(page_of(rows, tmp_path, gate=None), viewport=viewport)
    table = section(tab, "Ranking").locator("table")
    assert column(table, 1) == [each.strategy for each in ranking]
    assert column(table, 3)[5] == f"{ranking[5].rank_low}–{ranking[5].rank_high}"
    labels = tab.eval_on_selector_all(
        "text.name:visible",
        "all => all.map(n => [n.firstChild.data, n.lastChild.textContent, n.matches('.minor'), "
        "n.getBoundingClientRect()])",
    )
    assert len({label for label, *_ in labels}) == 24
    assert {name for _, name, is_minor, _ in labels if not is_minor} >= {
        each.strategy for each in ranking if each.frontier
    }
    boxes = sorted((box for *_, box in labels), key=lambda box: box["top"])
    assert all(above["bottom"] <= below["top"] for above, below in itertools.pairwise(boxes))
    assert max(box["right"] for box in boxes) <= viewport["width"]

    one, other = ranking[7].strategy, ranking[3].strategy
    (direct,) = ablate.compare(rows, one, other, gate=None)
    choose(tab, baseline=one, candidate=other, outcome="lost")
    assert found(tab) == direct.losses
    assert (
        f"{direct.delta * 100:+.1f}pp ({direct.low * 100:+.1f} … {direct.high * 100:+.1f})"
        in tab.inner_text("section .change")
    )


def test_the_page_works_in_firefox(assistant):
    webdriver = pytest.importorskip("selenium.webdriver")
    firefox, driver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    if not (firefox and driver):
        pytest.skip("firefox or geckodriver is not on PATH")
    options = webdriver.FirefoxOptions()
    options.add_argument("-headless")
    options.binary_location = firefox
    case = assistant.outcome.comparisons[0]["worst"][1]["case"]
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as tab:
        tab.implicitly_wait(15)
        tab.get(f"{assistant.page.as_uri()}#case={case}")
        assert tab.find_element("css selector", "[aria-expanded=true] code").text == case
        assert tab.find_element("css selector", ".apart ins").text == "brief"
        tab.find_element("css selector", "input").send_keys("zebra")
        tab.refresh()
        assert tab.find_element("css selector", "[role=status]:not(:empty)").text == "1 of 1 shown"
