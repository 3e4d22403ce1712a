import re
import shlex

import pytest
from rich.cells import cell_len

from pytest_ablate.report import terminal
from pytest_ablate.report.one_case import render_case
from pytest_ablate.text import printable

NINE = """
    study = ablate.Study("nine", {f"s{i}": i for i in range(9)}, max_seeds=1)

    @study.task([{"id": f"c{n}", "n": n} for n in range(90)])
    def test_it(case, strategy):
        return ablate.Result(case["n"] >= 10 * strategy, metrics={"calls": strategy, "constant": 1})
"""


def row(text, name):
    return next(re.split(r"\s{2,}", line) for line in text.splitlines() if line.startswith(f"{name} "))


def test_the_table_has_the_figures_of_the_json(router):
    c = router.outcome.comparisons[0]
    assert "router: 238 cases in 120 groups, 3 seeds; gate v2" in router.terminal
    assert row(router.terminal, "keywords") == ["keywords", f"{c['baseline_value']:.1%}"]
    assert row(router.terminal, "tfidf") == [
        "tfidf",
        f"{c['candidate_value']:.1%}",
        f"{c['delta'] * 100:+.1f}pp",
        f"{c['low'] * 100:+.1f} … {c['high'] * 100:+.1f}",
        f"{c['wins']}/{c['losses']}",
        "FAIL",
    ]
    assert [row(router.terminal, name)[-1] for name in ("coin", "leaky")] == ["control", "excluded"]
    assert " ".join(f"{value:.1%}" for value in c["candidate_seeds"]) in router.terminal


def test_it_says_what_broke_and_its_command_shows_the_worst_case(router):
    assert re.search(r"refunds fell from .*below 95% of the baseline, and by more than 15pp", router.terminal)
    _, *arguments = shlex.split(re.search(r"look at one: (.*)", router.terminal)[1])
    case = arguments[-1]
    assert case == router.outcome.comparisons[0]["worst"][0]["case"]
    shown = router.lab.pytest(*arguments, "--ablate-budget=1", f"--ablate-dir={router.lab.scratch / 'one'}")
    shown.says(f"case {case} of", "to the refunds team", "to the other team")


def test_each_study_ends_in_the_last_line(doubts):
    assert "verdicts: broken INCOMPLETE, custom FAIL, small INCONCLUSIVE" in doubts.terminal
    assert doubts.terminal.count("ZeroDivisionError") == 1


def test_an_ablation_leads_with_its_components(ablations):
    text = ablations.terminal
    assert text.index("component ") < text.index("strategy ")
    assert row(text, "rerank")[1::4] == ["+25.0pp", "+$0.002"]
    assert "worst cases" not in text


def test_many_candidates_get_a_line_each(lab, session):
    lab.study(NINE)
    text = session(lab).terminal
    assert all(f"s{i}: test_it fell from 100.0%" in text for i in range(1, 9))
    assert text.count("look at one") == 1
    logged = text.partition("metrics")[2]
    assert logged.split()[0] == "calls" and row(logged, "s8") == ["s8", "8.00"] and "constant" not in text


@pytest.mark.parametrize("width", [64, 80, 200])
def test_only_a_command_is_wider_than_the_terminal(router, width):
    lines = terminal.render(router.report(), width=width, colour=False).splitlines()
    assert [line for line in lines if cell_len(line) > width and "look at one" not in line] == []


def test_colour_adds_nothing_to_the_words(router):
    plain, coloured = (terminal.render(router.report(), width=100, colour=on) for on in (False, True))
    assert "\x1b[1;31mFAIL" in coloured
    assert re.sub(r"\x1b\[[\d;]*m", "", coloured) == plain


def test_users_text_does_not_drive_the_terminal_or_a_ci_log(markup):
    report = markup.report()
    shown = [render_case(report.run, c, width=60, colour=False) for c in report.run.cases["case"].to_pylist()]
    for text in [markup.terminal, *shown]:
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", text)
        assert not re.search(r"^\s*::", text, re.M)
    assert r"\x1b[2J" in markup.terminal
    assert "[bold red]rich[/] {{ 7 * 7 }}" in markup.terminal


def test_log_commands_are_spelt_out_and_node_ids_are_not():
    assert (
        printable(" ::error::a\nb ##[group]c\nfile.py::test")
        == " \\x3a:error::a\nb \\x23#[group]c\nfile.py::test"
    )
