"""Whose a call is, what it costs, the budget, and outages."""

import re
import socket

import pytest

from tests.calls.test_sharing import two

POOLS = """
from concurrent.futures import ThreadPoolExecutor
from app import *

study = ablate.Study("s", {"a": 0}, gate=ablate.at_least("mean", 1), max_seeds=1)
pool = ThreadPoolExecutor(8)

@study.task(cases(64), concurrency=64)
async def test_it(case):
    name, more = case["id"], int(case["id"][1:]) % 3
    await asyncio.get_running_loop().run_in_executor(pool, ask, name)
    await asyncio.to_thread(lambda: list(pool.map(ask, [name] * more)))
    return bool(await ask_async(name))
"""
THREAD = "import threading\nthread = threading.Thread(target=ask, args=['q'])\nthread.start()\nthread.join()"
SWALLOWED = (
    "try: return bool(ask('q', timeout=0.5))\nexcept Exception: return ablate.Result(1, output='sorry')"
)


def gated(lab, gate):
    path = lab.path / "test_study.py"
    path.write_text(path.read_text().replace("gate=None", f"gate={gate}"))
    return lab


def test_calls_are_booked_to_their_own_trial_through_pools(lab, provider):
    lab.study(POOLS)
    lab.run().green()
    for trial in lab.trials():
        assert trial["metric_calls"] == 2 + int(trial["case"][1:]) % 3
        assert trial["transcript"].count('"user"') == 1 and f'"{trial["case"]}"' in trial["transcript"]


def test_roles_are_booked_apart_and_take_no_time(lab, provider):
    provider.script = lambda served: setattr(served, "delay", 0.5 * served.says("grade"))
    body = "with ablate.role('user'): ask('q')\nask('q')\nwith ablate.role('judge'): ask('grade')\nreturn 1"
    two(lab, body, task="concurrency=8").run().green("12 of 24 calls were sent, for $0.12")
    for trial in lab.trials():
        assert [trial[f"metric_{role}cost"] for role in ("", "user_", "judge_")] == pytest.approx([0.01] * 3)
        assert trial["seconds"] < 0.45
    two(lab, "with ablate.role('critic'): pass").run().red('takes "judge" or "user"')


def test_a_cost_that_the_task_logs_itself_is_not_counted_twice(lab, provider):
    body = "ask('q')\ntrial.log(cost=0.01, calls=1, search_cost=0.002)"
    outcome = two(lab, body).run("--ablate-budget=0.07").green()
    assert outcome.report["calls"]["spent"] == pytest.approx(4 * 0.01 + 8 * 0.002)
    assert {(trial["metric_cost"], trial["metric_calls"]) for trial in lab.trials()} == {(0.01, 1)}


def test_the_kits_served_model_is_counted_once_at_its_own_price(lab, provider):
    body = "ablate.kit.OpenAI('other', base_url=URL + '/v1', price=(10, 20)).chat('q')\nask('q')\nreturn 1"
    two(lab, body, count=1).run().green("2 of 4 calls were sent, for $0.03")
    assert [(t["metric_cost"], t["metric_calls"]) for t in lab.trials()] == [(pytest.approx(0.03), 2)] * 2


def test_the_budget_admits_each_request(lab, provider, how):
    provider.script = lambda served: setattr(served, "delay", 0.01)
    body = "try: [ask((strategy, n)) for n in range(5)]\nexcept Exception: pass\nreturn 1"
    two(lab, body, task="concurrency=64, fallbacks=True, on_error='zero'", count=40)
    lab.run("--ablate-budget=1.005", *how).red("stopped at its budget")
    assert len(provider.served) == 100
    assert {trial["status"] for trial in lab.trials()} <= {"ok", "error"}
    lab.run("--ablate-budget=5", "--ablate-resume", *how).green("reused from an earlier session")
    assert len(provider.served) == 400  # nothing that was paid for is paid for again


def test_a_budget_that_just_covers_the_declared_cost_is_enough(lab, provider):
    two(lab, "[ask(n) for n in range(3)]", study="cost=0.03, share=False", task="concurrency=16", count=20)
    lab.run("--ablate-budget=1.2").green("120 of 120 calls were sent, for $1.20")


def test_calls_that_no_trial_owns_count_against_the_budget(lab, provider, how):
    lab.write("conftest.py", "from app import *\nask('at import')")
    outcome = two(lab, THREAD, count=20).run("--ablate-budget=0.1", *how).red("stopped at its budget")
    # A worker's import comes before it can ask, so the other may have spent the budget by then.
    assert 10 <= len(provider.served) == outcome.report["calls"]["sent"] <= 10 + bool(how)
    outcome.says(f"{len(provider.served)} calls that no trial owns, for $0.1")


def test_a_cost_gate_refuses_when_calls_escape_their_trial(lab, provider):
    two(lab, f"ask('own')\n{THREAD}\nreturn 1")
    gated(lab, "ablate.at_most('cost', 0.015)").run().red(
        "cost is unknown, because a call that no trial owns"
    )


@pytest.mark.parametrize(
    ("call", "why"),
    [
        ("ask('q', model='new')", 'has no known price. Add it under [tool.ablate.prices]: "new" ='),
        ("client.post('/v1/chat/completions', json=body('q', stream=True))", "streamed no count of tokens"),
        ("with stream('q') as response: next(response.iter_bytes())", "left a reply of m before its tokens"),
    ],
)
def test_an_unknown_cost_is_not_zero(lab, provider, call, why):
    provider.script = lambda served: setattr(served, "pause", 0.03)
    body = f"ask('priced')\nif case['id'] == 'c1':\n    {call}\nreturn 1"
    assert two(lab, body).run().green("at an unknown cost", why).report["calls"]["spent"] is None
    lab.run("--ablate-budget=9").red("the budget cannot be kept", why)
    gated(lab, "ablate.at_most('cost', 1)").run().red("cost is unknown", why)
    gated(two(lab, body, study="cost=0.5"), "ablate.at_most('cost', 1)").run("--ablate-budget=9").green()
    assert sorted({trial["metric_cost"] for trial in lab.trials()}) == pytest.approx([0.01, 0.5])


def test_a_request_that_timed_out_is_paid_for(lab, provider):
    provider.script = lambda served: setattr(served, "delay", 2 * served.says("slow"))
    body = "ask(strategy)\ntry: ask('slow', timeout=0.1)\nexcept httpx2.HTTPError: pass"
    two(lab, body, task="fallbacks=True", count=20).run("--ablate-budget=0.1").red("stopped at its budget")
    assert len(provider.served) == 10


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        *(({"status": status}, f"status {status}") for status in (302, 401, 404, 424, 429, 503)),
        ({"status": 400, "text": "Your credit balance is too low"}, "credit balance"),
        ({"delay": 2}, "ReadTimeout"),
        ({"cut": True, "change": lambda pieces: [pieces[0][:20]]}, "RemoteProtocolError"),
        ({"change": lambda pieces: [b'{"error": {"message": "overloaded"}}']}, "overloaded"),
    ],
)
def test_an_outage_is_an_error_though_the_application_swallows_it(lab, provider, fault, said):
    provider.script = lambda served: vars(served).update(fault if provider.count == 2 else {})
    two(lab, SWALLOWED).run().red("a model call failed for good", said, "fallbacks=True")
    assert [trial["status"] for trial in lab.trials()].count("error") == 1


def test_no_connection_is_an_outage_even_in_a_bare_thread_or_before_a_failed_assert(lab, provider):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        two(lab, THREAD + "\nassert False").run(PROVIDER=url).red(
            "no connection", "thread that no trial owns"
        )


def test_fallbacks_a_handled_refusal_and_a_retry_that_succeeds_are_scored(lab, provider):
    provider.script = lambda served: setattr(served, "status", 500)
    two(lab, SWALLOWED, task="fallbacks=True").run().green()
    provider.script = lambda served: setattr(served, "status", 400 if served.says('"q"') else 200)
    two(lab, f"ask('fine')\n{SWALLOWED}").run().green("8 refused")
    assert {(trial["metric_calls"], trial["metric_cost"]) for trial in lab.trials()} == {(2, 0.01)}
    provider.take()
    provider.script = lambda served: setattr(served, "status", 200 if len(provider.served) % 3 == 0 else 429)
    body = (
        "import openai\nopenai.OpenAI(base_url=URL + '/v1', api_key='x').chat.completions.create(**body('q'))"
    )
    two(lab, body).run().green("12 of 16 calls were sent, for $0.04")


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("prices.m = {input = 1}", 'Write "my-model" = {input = 1.0, output = 2.0}'),
        ("prices.gpt-4.1 = {input = 1, output = 2}", "with the name in quotes"),
        ("prices.m = {input = -1, output = 2}", "'m' is"),
        ("reuse = 24", "it takes an age, such as"),
        ("reuse = '1d'\ntranscripts = false", "needs stored replies"),
    ],
)
def test_a_wrong_setting_is_named(lab, setting, said):
    lab.write("pyproject.toml", f"[tool.ablate]\n{setting}")
    lab.run().red("pyproject.toml", said)


@pytest.mark.parametrize("fault", [{"status": 400}, {"change": lambda pieces: [b'{"code": 503}']}])
def test_a_model_that_refuses_every_call_is_an_outage(lab, provider, fault):
    provider.script = lambda served: vars(served).update(fault if served.body["model"] == "gone" else {})
    body = "ask('q')\ntry: ask('q', model=['gone', 'm'][strategy])\nexcept Exception: return 0"
    two(lab, body).run().red("every call of a to one model was refused")


def test_an_outage_outlasts_a_factory_a_retry_that_makes_no_call_and_on_error(lab, provider):
    provider.script = lambda served: setattr(served, "status", 503)
    lab.write("conftest.py", "from app import *\ntry: ask('summary')\nexcept Exception: pass")
    two(lab, "pass").run().red("status 503, in an import, a fixture or a factory")
    lab.write("conftest.py", "")
    two(lab, f"if trial.attempt > 1: return 1\n{SWALLOWED}", task="retries=1, on_error='zero'", count=1)
    lab.run().red("failed for good")
    judged = "with ablate.role('judge'):\n    try: ask('q')\n    except Exception: return 0"
    two(lab, judged, task="fallbacks=True").run().red("failed for good")


def test_a_count_of_no_tokens_is_no_count(lab, provider):
    provider.script = lambda served: setattr(served, "change", lambda p: [re.sub(rb"1?[05]00", b"0", p[0])])
    two(lab, "ask('q')").run("--ablate-budget=1").red("holds no count of its tokens")


def test_calls_of_unknown_cost_cannot_run_away(lab, provider):
    body = "for n in range(200): client.post('/v1/chat/completions', json=body(n, stream=True))"
    two(lab, body, study="cost=0.001", count=1).run("--ablate-budget=0.1").red("stopped at its budget")
    assert len(provider.served) <= 10
    lab.write(
        "conftest.py", "from app import *\n@pytest.fixture(autouse=True)\ndef up(): ask('q', model='new')"
    )
    two(lab, "pass").run("--ablate-budget=1").red("the budget cannot be kept")


def test_a_call_that_cannot_wait_is_not_refused_for_what_others_might_cost(lab, provider):
    provider.script = lambda served: setattr(served, "delay", 0.05)
    nested = "with stream('q') as response:\n    ask('r')\n    response.read()"
    two(lab, nested, task="timeout=20").run("--ablate-budget=0.1").green()
    mixed = "await ask_async('q')\nwith ablate.role('judge'): ask('r')"
    two(lab, mixed, task="concurrency=8", is_async=True).run("--ablate-budget=0.1").green()


def test_a_trial_that_ran_out_of_time_waiting_for_the_budget_is_not_scored_zero(lab, provider):
    provider.script = lambda served: setattr(served, "delay", 2)
    two(lab, "ask(strategy)", task="concurrency=8, timeout=3.8, on_error='zero'")
    lab.run("--ablate-budget=0.09").red("waited for room in the budget")
    assert "zeroed" not in {trial["status"] for trial in lab.trials()}


def test_an_ordinary_test_is_counted_and_never_refused(lab, provider):
    lab.write("test_plain.py", "from app import *\ndef test_plain(): assert ask('q')")
    two(lab, "pass").run("--ablate-budget=0").green("1 call that no trial owns")
