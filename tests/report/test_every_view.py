"""What happened in a run is told in the terminal, in Markdown and in HTML alike."""

import html
import re

import pytest

LEDGER = """
    gate = ablate.no_regression()
    study = ablate.Study("loop", {"live": None}, baseline=ablate.INCUMBENT, gate=gate, max_seeds=1)
    CASES = [{"id": n, "kind": "ab"[n % 2]} for n in range(int(os.environ["CASES"]))]

    @study.task(CASES, capability="kind")
    def test_it(case):
        return case["id"] >= int(os.environ["LOST"]) or case["kind"] == "b"
"""
GAIN = """
    study = ablate.Study("gain", {"old": 0.5, "new": 0.9}, max_seeds=1)

    @study.task([{"id": n} for n in range(1000)])
    def test_it(strategy, rng):
        return rng.random() < strategy
"""


def tells(session, *phrases):
    page = re.sub(r"<(script|style).*?</\1>", "", session.page.read_text(), flags=re.S)
    for view in (session.terminal, session.markdown, page):
        words = " ".join(html.unescape(re.sub(r"<.*?>", "", view)).split())
        assert [phrase for phrase in phrases if phrase not in words] == [], view


@pytest.mark.parametrize(
    "phrase",
    [
        "3 retries",
        "$5.05 spent with the retries",
        "$1.44 in judges' calls",
        "1 error scored 0",
        "excluded on an error: 1 case (t4)",
        "skipped by every strategy: 1 case (t0)",
        "leaky is excluded from the gate: it was trained on these tickets",
        "channel=mail",
    ],
)
def test_what_the_run_counted(router, phrase):
    tells(router, phrase)


def test_the_dollars_are_those_of_the_trials(router):
    trials = router.lab.trials()
    assert sum(t["spent"] for t in trials) == pytest.approx(5.05, abs=0.005)
    assert sum(t["metric_judge_cost"] for t in trials) == pytest.approx(1.44, abs=0.005)


def test_components_and_flags(ablations):
    findings = {effect["name"]: effect["finding"] for effect in ablations.study("pipeline")["effects"]}
    assert findings == {
        "rerank": "helps",
        "stem": "hurts",
        "shuffle": "churns",
        "cache": "dormant",
        "spell": "bypassed",
    }
    tells(ablations, *findings.values(), "+$0.002", "cache: it ran, and no output changed")
    tells(ablations, "k=5 vs 1", "k=5 × hybrid=True", "full, no-cache and no-spell gave identical outputs")


def test_doubts_errors_and_custom_gates(doubts):
    tells(doubts, "INCONCLUSIVE", "(it has 40)", "INCOMPLETE", "ZeroDivisionError", "test_gains_a_lot failed")


def test_top_up_seeds(lab, session):
    lab.study("""
        study = ablate.Study("noisy", {"old": 0, "new": 1}, gate=ablate.no_regression(), max_seeds=3)

        @study.task([{"id": n, "kind": "ab"[n % 2]} for n in range(20)], capability="kind")
        def test_it(case, strategy, seed):
            return (strategy, seed, case["id"]) != (1, 0, 0)
    """)
    ran = session(lab)
    tells(ran, "100 trials, 60 of them top-ups for 2 capabilities")
    assert "| a | 10 | 3 |" in ran.markdown


def test_trials_saved_by_stopping_early(lab, session):
    lab.study(GAIN)
    ran = session(lab, "--ablate-early-stop")
    saved = ran.study("gain")["counts"]["saved_trials"]
    assert saved >= 1000
    tells(ran, f"{saved:,} saved by stopping early")


def test_pre_registration(lab, session):
    lab.study(GAIN)
    assert "pre-registered" not in session(lab).terminal
    lab.ablate("freeze", PYTEST_ADDOPTS="-p ablate -p xdist").green()
    tells(session(lab), "pre-registered")


def test_new_cases_drift_and_history(lab, session):
    lab.study(LEDGER)
    lab.run("--ablate-promote", "--ablate-reason=the <b>first</b>", CASES=200, LOST=0).green()
    lab.run("--ablate-promote", CASES=200, LOST=2).green()
    lab.env |= {"CASES": "202", "LOST": "4"}
    ran = session(lab)
    tells(ran, "2 cases are new", "drift of live from the best promoted scores: a -2.0pp (receipt 1)")
    assert [entry["number"] for entry in ran.study("loop")["history"]] == [1, 2]
    assert "the &lt;b&gt;first&lt;/b&gt;" in ran.page.read_text().partition("Ledger history")[2]


def test_studies_that_have_no_ordinary_score(lab, session):
    lab.study("""
        CASES = [{"id": n} for n in range(20)]
        solo = ablate.Study("solo", {"only": 1}, gate=None)
        sized = ablate.Study("sized", {"a": 1, "b": 2}, gate=None)
        loss = ablate.Study("loss", {"a": 5, "b": 3}, lower_is_better=True, scale=(0, 10))
        unpaid = ablate.Study("unpaid", {"a": 1, "b": 2}, cost=1)

        @solo.task(CASES)
        def test_solo(case):
            return 0.25

        @sized.task(CASES)
        def test_sized(strategy):
            return ablate.Result(None, metrics={"bytes": strategy * 1e300})

        @loss.task(CASES)
        def test_loss(strategy):
            return strategy

        @unpaid.task(CASES)
        def test_unpaid():
            return 1
    """)
    tells(session(lab), "25.0%", "+1e+300", "lower is better", "-2.00", "0 trials scored, 40 missing")
