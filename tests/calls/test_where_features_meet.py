"""Outages, timeouts and stored replies, together with `on_error`, retries, batches and resuming."""

import pytest

from pytest_ablate.calls.log import CallLog
from tests.calls.test_sharing import two

FALLBACK = """
from app import *
import functools

@functools.cache
def answer(prompt):
    try:
        return ask(prompt)
    except httpx2.HTTPError:
        return "Sorry"

study = ablate.Study("s", {"old": "old", "new": "new"}, gate=None)
"""


def fail_on(provider, word):
    provider.script = lambda served: served.says(word) and setattr(served, "status", 503)


@pytest.mark.parametrize("on_error", ["'zero'", "'exclude'", "{ValueError: 'zero'}"])
def test_on_error_does_not_apply_to_an_error_that_came_of_an_outage(lab, provider, on_error):
    fail_on(provider, "old c1")
    body = "def test_it(case, strategy): return int(answer(f'{strategy} {case[\"id\"]}').split()[-1]) > 0"
    lab.study(f"{FALLBACK}\n@study.task(cases(4), on_error={on_error})\n{body}")
    lab.run().red("a model call failed for good", "The trial then raised ValueError")
    assert [row["status"] for row in lab.trials()].count("error") == 1


@pytest.mark.parametrize(
    "task",
    [
        "@study.task(cases(2), retries=1)\ndef test_it(case, strategy):\n"
        "    said = answer(strategy + case['id'])\n"
        "    with ablate.role('judge'):\n        return bool(ask(said))",
        "@study.task(cases(2), retries=1, batch=2)\ndef test_it(cases, strategy):\n"
        "    return [answer(strategy + case['id']) != 'Sorry' for case in cases]",
        "@study.task(cases(2), retries=1)\ndef test_it(case, strategy):\n"
        "    said = answer(ask('first') and strategy + case['id'])\n"
        "    return bool(ask(ask(said) + str(time.time())))",
    ],
    ids=["judged", "batched", "among other calls"],
)
def test_a_retry_that_gets_a_cached_fallback_is_still_an_outage(lab, provider, task):
    fail_on(provider, "oldc1")
    lab.study(f"{FALLBACK}\n{task}")
    lab.run().red("a model call failed for good")


def test_a_retry_that_words_the_failed_request_anew_mends_it(lab, provider):
    fail_on(provider, "attempt 1")
    body = "ask('first') and answer(f'{trial.strategy} attempt {trial.attempt}') != 'Sorry'"
    task = f"def test_it(case, trial): return {body}"
    lab.study(f"{FALLBACK}\n@study.task(cases(1), retries=1)\n{task}")
    lab.run().green()
    assert [row["score"] for row in lab.trials()] == [1, 1]


@pytest.mark.parametrize(
    ("attempts", "stands"),
    [
        ("A! B! | A", True),
        ("A! B! | A B", False),
        ("P A! | P B! | P B", False),
        ("P A! C | P C D", True),
        ("P A! C | P A C D", False),
    ],
)
def test_which_retries_mend_a_failure(attempts, stands):
    """Each letter is a request, and `!` marks one that fails."""
    log = CallLog()
    for attempt in attempts.split("|"):
        log = log.for_retry(log.totals)
        for request in attempt.split():
            place = request[0], log.take(request[0], is_own=True)
            if request.endswith("!"):
                log.failures[place] = "503"
            else:
                log.note_answer(place, by_role=False)
    assert bool(log.failure(fallbacks=False)) == stands


def test_a_batch_that_is_resumed_after_an_outage_pays_only_for_what_failed(lab, provider):
    fail_on(provider, "oldc3")
    task = "def test_it(cases, strategy): return [bool(answer(strategy + case['id'])) for case in cases]"
    lab.study(f"{FALLBACK}\n@study.task(cases(10), batch=10)\n{task}")
    lab.run().red()
    provider.take()
    fail_on(provider, "nothing")
    lab.run("--ablate-resume").green()
    assert len(provider.served) == 1


def test_a_replay_keeps_a_timeout(lab, provider):
    provider.script = lambda served: setattr(served, "delay", 0.3)
    body = "ask('q')\nif strategy:\n    ask('r')\n    ask('s')"
    two(lab, body, count=1).run().green()
    two(lab, body, count=1, task="timeout=0.8").run("--ablate-replay=.ablate").red("it is over 0.8 s")
    assert [row["status"] for row in lab.trials()] == ["ok", "error"]


def test_threads_that_time_out_in_the_middle_of_their_calls_hang_nothing(lab, provider):
    body = "for step in range(10_000 * strategy + 1):\n    ask(step)"
    task = "timeout=0.15, concurrency=10, on_error={TimeoutError: 'zero'}"
    assert "no trial owns" not in two(lab, body, count=60, task=task).run().text
    assert {row["status"] for row in lab.trials() if row["strategy"] == "b"} == {"zeroed"}


ONE_MORE_CALL = "ask(case['id'])\nif strategy:\n    ask((case['id'], 'new'))"


def answers_as(provider, version_of):
    provider.script = lambda served: setattr(served, "version", version_of(served))


def test_a_cache_that_holds_two_versions_hides_no_change_of_model(lab, provider):
    answers_as(provider, lambda served: "m-2" if served.says("c3") else "m-1")
    two(lab, "ask(case['id'])").run().green()
    answers_as(provider, lambda served: "m-2")
    two(lab, ONE_MORE_CALL)
    lab.run("--ablate-reuse=1d").red("stored replies of m-1, and the model now answers as m-2")
    lab.run("--ablate-reuse=1d").green()


def test_a_replay_and_the_cache_do_not_mix_two_versions(lab, provider):
    two(lab, "ask(case['id'])").run().green()
    answers_as(provider, lambda served: "m-2")
    two(lab, ONE_MORE_CALL).run().green()
    lab.run("--ablate-reuse=1d", f"--ablate-replay={lab.runs()[0]}").red("stored replies of m-1")


def test_a_kill_does_not_make_a_run_forget_that_its_model_changed(lab, provider):
    two(lab, "ask(case['id'])").run().green()
    answers_as(provider, lambda served: "m-2")
    kill = "if case['id'] == 'c1' and outside('kill'):\n    os.kill(os.getpid(), 9)\n"
    two(lab.outside(kill=1), kill + ONE_MORE_CALL)
    lab.run("--ablate-reuse=1d")
    lab.outside().run("--ablate-reuse=1d", "--ablate-resume").red("trials kept", "stored replies of m-1")
