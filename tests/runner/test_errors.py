"""Timeouts, retries, and errors that every trial shares."""

import pytest

STUCK = {
    "sleeping": ("def", "time.sleep(1000)"),
    "spinning": ("def", "while True: pass"),
    "awaiting": ("async def", "await asyncio.sleep(1000)"),
    "blocking-the-loop": ("async def", "time.sleep(1000)"),
    "ignoring-cancellation": (
        "async def",
        "for _ in range(2): await asyncio.gather(asyncio.sleep(1000), return_exceptions=True)",
    ),
}


@pytest.mark.parametrize("name", STUCK)
def test_a_stuck_trial_times_out_and_the_others_run(lab, name):
    kind, stuck = STUCK[name]
    lab.study(f"""
        study = ablate.Study("s", dict(a=0, b=1))

        @study.task([dict(id=i) for i in range(3)], timeout=0.5)
        {kind} test_it(case, strategy):
            if case["id"] == 1 and strategy:
                {stuck}
            return strategy
    """)
    assert lab.run().red("timed out after 0.5 s", "5 passed").verdicts == ["incomplete"]


@pytest.mark.parametrize("concurrency", [None, 4])
def test_errors_are_retried_and_paid_for_but_low_scores_are_not(lab, concurrency):
    lab.study(f"""
        study = ablate.Study("s", {{"low": 0, "flaky": 1}}, gate=None)

        @study.task([{{"id": 1}}], retries=2, concurrency={concurrency})
        def test_it(strategy, trial):
            trial.log(cost=0.25)
            if strategy and trial.attempt < 3:
                raise ConnectionError("reset")
            assert strategy
    """)
    lab.run().green("2 retries")
    assert [(r["strategy"], r["score"], r["attempts"], r["spent"]) for r in lab.trials()] == [
        ("flaky", 1, 3, 0.75),
        ("low", 0, 1, 0.25),
    ]


@pytest.mark.parametrize("cases", [100, 5000], ids=["single", "packed"])
def test_first_trials_that_fail_alike_stop_their_strategy(lab, cases):
    lab.study(f"""
        study = ablate.Study("s", {{"a": 0, "b": 1}})

        @study.task([{{"id": i}} for i in range({cases})])
        def test_it(strategy):
            tell("called")
            raise PermissionError("wrong " + "key")
    """)
    outcome = lab.run().red("in a row failed alike")
    assert len(lab.told()) == 16 and outcome.verdicts == ["incomplete"]
    assert outcome.text.count('raise PermissionError("wrong " + "key")') == 1


def test_a_few_bad_cases_stop_nothing(lab):
    lab.study("""
        study = ablate.Study("s", {"a": 0, "b": 1})

        @study.task([{"id": i} for i in range(300)])
        def test_it(case):
            return 1 / (case["id"] == 0 or case["id"] > 30)
    """)
    assert lab.run().red().comparisons[0]["errors"] == 60
    assert len(lab.trials()) == 600


def test_a_strategy_that_has_worked_is_stopped_only_by_errors_that_last(lab):
    lab.study("""
        from pytest_ablate.runner import breaker

        breaker._SECONDS = float(os.environ["PATIENCE"])
        study = ablate.Study("s", gate=ablate.at_least("mean", 0.5))

        @study.task([{"id": n} for n in range(60)])
        def test_it(case):
            tell(case["id"], name=os.environ["PATIENCE"])
            if case["id"] >= 5:
                time.sleep(0.005)
                raise ConnectionError("down")
            return True
    """)
    lab.run(PATIENCE="1000").red("ConnectionError: down")
    lab.run(PATIENCE="0.01").red("in a row failed alike")
    assert (len(lab.told("1000")), len(lab.told("0.01"))) == (60, 13)
