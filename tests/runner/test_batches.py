"""`batch=`: one call for many cases, with each case's result, error, cost and time still its own."""

import pytest

STUDY = """
    study = ablate.Study("s", {{"old": 2, "new": 5}}, max_seeds=1, {study})
    CASES = [{{"id": f"{{n:03}}", "n": n}} for n in range(100)]

    @study.task(CASES, batch=32, {task})
    {prefix}def test_it(cases, strategy, trial):
        tell(strategy, len(cases))
        scores = [case["n"] % strategy > 0 for case in cases]
        {body}
        return scores
"""


def write(lab, body="pass", study="", task="", prefix=""):
    lab.study(STUDY.format(body=body, study=study, task=task, prefix=prefix))
    return lab


def sizes(lab):
    return [int(line.split()[1]) for line in lab.told()]


def failed(lab):
    return [(row["case"], row["strategy"], row["status"]) for row in lab.trials() if row["status"] != "ok"]


def assert_right(lab):
    for row in lab.trials():
        if row["status"] == "ok":
            assert row["score"] == (int(row["case"]) % {"old": 2, "new": 5}[row["strategy"]] > 0)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prefix": "async ", "task": "concurrency=4"},
        {"task": "timeout=30", "body": "import numpy; scores = numpy.array(scores)"},
    ],
    ids=["plain", "async", "thread"],
)
def test_each_case_gets_its_own_score_from_few_calls(lab, how, options):
    assert write(lab, **options).run(*how).green().comparisons[0]["delta"] == pytest.approx(0.3)
    assert len(sizes(lab)) == 8 and max(sizes(lab)) <= 32 and sum(sizes(lab)) == 200
    assert_right(lab)


@pytest.mark.parametrize(
    "body",
    [
        'scores = [1 / (case["n"] - 41) and score for case, score in zip(cases, scores)]',
        'scores = [score for case, score in zip(cases, scores) if case["n"] != 41]',
        'scores = [KeyError() if case["n"] == 41 else score for case, score in zip(cases, scores)]',
        'scores = [None if case["n"] == 41 else score for case, score in zip(cases, scores)]',
    ],
    ids=["raises", "drops a row", "returns the error", "returns None"],
)
def test_one_bad_case_is_the_only_error(lab, body):
    write(lab, body, task='on_error="zero"').run().green()
    assert failed(lab) == [("041", "new", "zeroed"), ("041", "old", "zeroed")]
    assert_right(lab)
    assert len(sizes(lab)) <= 8 + 2 * 10


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("assert strategy == 2 or len(cases) == 1", "it failed on a batch, and on neither half of it"),
        ('[trial.log(toxic=case["n"] % 2) for case in cases]', "'toxic' was logged twice for one batch"),
        ("cases.reverse()", "in another order"),
        ("import pandas; scores = pandas.Series(scores).sort_values()", "in another order"),
    ],
)
def test_a_task_that_is_wrong_only_on_batches_is_not_scored(lab, body, said):
    assert write(lab, body, task='on_error="zero"').run().red(said).verdicts == ["incomplete"]


def test_a_retry_mends_a_call_that_failed_by_chance(lab):
    write(lab, "1 / (trial.attempt - 1)", task="retries=1").run().green()
    assert sizes(lab) == [25] * 16


def test_a_task_that_always_fails_is_soon_stopped(lab):
    write(lab, "raise KeyError('no key')").run().red("KeyError: 'no key'", "in a row failed alike")
    assert len(sizes(lab)) < 50


def test_a_resumed_run_and_a_retry_call_it_on_the_cases_that_are_owed(lab):
    body = (
        'scores = [OSError() if outside("down") and c["n"] in (3, 9) else s for c, s in zip(cases, scores)]'
    )
    write(lab, body, task="retries=1").outside(down=1).run().red()
    assert sizes(lab).count(2) == 2 and len(failed(lab)) == 4
    lab.outside().run("--ablate-resume").green()
    assert sizes(lab)[10:] == [2, 2]
    assert_right(lab)


def test_shards_and_one_case_run_in_batches_too(lab):
    write(lab)
    for shard in ("1/2", "2/2"):
        lab.run(f"--ablate-shard={shard}", "--ablate-dir=shards").green()
    assert lab.run("--ablate-merge=shards").green().comparisons[0]["cases"] == 100
    assert sizes(lab) == [25] * 8
    lab.run("--ablate-case=007").says("score 1")
    assert sizes(lab)[8:] == [1, 1]


def test_top_ups_are_batches_of_the_capability_in_doubt(lab, how):
    lab.study("""
        study = ablate.Study("s", {"old": 0.9, "new": 0.65}, gate=ablate.no_regression())

        @study.task([{"id": n, "kind": "ab"[n < 20]} for n in range(200)], capability="kind", batch=500)
        def test_it(cases, strategy, trial):
            tell(trial.seed, len(cases))
            return trial.rng().random(len(cases)) < [strategy if c["kind"] == "b" else 1 for c in cases]
    """)
    assert lab.run(*how).comparisons[0]["capabilities"][1]["seeds"] > 1
    assert sizes(lab)[:2] == [200, 200] and set(sizes(lab)[2:]) == {20}


def test_time_and_cost_are_shared_out_and_a_batch_is_one_piece_of_evidence(lab):
    body = "trial.adjust(seconds=10 + strategy); trial.log(cost=0.5); trial.note(device='cpu')"
    write(lab, body, study='metric="latency", gate=ablate.no_worse_than(0.5)')
    outcome = lab.run("--ablate-budget=10").red("it has 4 groups", "$4.00 spent")
    (found,) = outcome.comparisons
    assert found["baseline_value"] == pytest.approx(12 / 25, abs=0.01)
    assert (found["groups"], found["metrics"]["cost"]["candidate_value"]) == (4, pytest.approx(0.02))
    lab.ablate("show", "050").green("device: cpu")


def test_the_budget_stops_between_cases_and_counts_the_calls_that_failed(lab):
    write(lab, study="cost=0.01").run("--ablate-budget=0.6").red("stopped at its budget")
    assert sum(sizes(lab)) == 60
    write(lab, 'assert all(1 / (case["n"] - 1) for case in cases)', study="cost=0.01").run(
        "--ablate-budget=0.6"
    )
    assert sum(sizes(lab)) <= 120


def test_model_calls_of_a_batch_are_shared_and_counted_once(lab, provider):
    lab.study("""
        import openai

        client = openai.OpenAI(base_url=os.environ["PROVIDER"] + "/v1", api_key="made-up")
        study = ablate.Study("s", {"old": 0, "new": 1}, gate=None)

        @study.task([{"id": n} for n in range(40)], batch=10)
        def test_it(cases, strategy):
            client.chat.completions.create(model="m", messages=[{"role": "user", "content": str(cases)}])
            return [strategy] * len(cases)
    """)
    outcome = lab.run("--ablate-budget=1").green()
    calls = outcome.report["calls"]
    assert (provider.count, calls["sent"], calls["shared"], calls["spent"]) == (4, 4, 4, pytest.approx(0.04))
    assert outcome.comparisons[0]["metrics"]["cost"]["candidate_value"] == pytest.approx(0.001)


def test_a_git_ref_runs_batches(lab):
    lab.write("app.py", "def predict(numbers):\n    return [n % 5 > 0 for n in numbers]\n")
    lab.study("""
        import pydantic
        import app

        class Case(pydantic.BaseModel):
            id: int

        study = ablate.Study("s", baseline=ablate.at("main"), gate=ablate.no_regression(), max_seeds=1)

        @study.task([{"id": n} for n in range(100)], batch=50)
        def test_it(cases: list[Case]):
            tell("either", len(cases))
            return app.predict([case.id for case in cases])
    """)
    for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Start"]):
        lab.git(*command)
    lab.write("app.py", "def predict(numbers):\n    return [n % 2 > 0 for n in numbers]\n")
    assert lab.run().red().comparisons[0]["delta"] == pytest.approx(-0.3)
    assert sizes(lab) == [50] * 4


def test_a_task_must_take_cases(lab):
    lab.study("""
        @ablate.Study("s", {"a": 1, "b": 2}).task([1, 2], batch=2)
        def test_it(case, strategy): ...
    """)
    lab.run().red("takes them as the argument `cases`")


def test_notes_are_kept_without_secrets_and_shown(lab, how):
    lab.study("""
        study = ablate.Study("s", {"old": 0, "new": 1}, gate=None)

        @study.task([{"id": "one"}])
        def test_it(case, strategy, trial):
            trial.note(why="first", nothing=None)
            trial.note(why=f"then {os.environ['MY_API_KEY']}")
            with ablate.role("judge"):
                ablate.current_trial().note(reason="too long")
            return strategy
    """)
    lab.run(*how, MY_API_KEY="a-long-made-up-secret-123").green()
    shown = lab.ablate("show", "one").green("why: │ first │ then", "judge_reason: too long").text
    assert "secret-123" not in shown and "nothing" not in shown
