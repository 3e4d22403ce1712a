"""Which calls are sent once for several strategies, and which never are."""

import socketserver
import threading
import time
from collections import defaultdict

import pytest

THREE_CALLS = """
from app import *

policies = {"main": "Refund within 30 days, by post", "current": "Refund within 3 days, by post"}
study = ablate.Study("s", policies, gate=None, seeds=2)

@study.task(cases(40), concurrency=64)
def test_it(case, strategy):
    first = ask(case["id"])
    second = ask(f"{strategy if case['id'] < 'c11' else 'Other policy'}\\n{first}")
    return ablate.Result(1, output=[first, second, ask(second)])
"""


def two(lab, body, *, study="", task="", strategies='{"a": 0, "b": 1}', count=4, is_async=False):
    lab.study(
        f"from app import *\nstudy = ablate.Study('s', {strategies}, gate=None, {study})\n"
        f"@study.task(cases({count}), {task})\n{'async ' * is_async}def test_it(case, strategy, trial):\n"
        + "".join(f"    {line}\n" for line in [*body.split("\n"), "return 1"])
    )
    return lab


def outputs(lab):
    found = defaultdict(list)
    for trial in lab.trials():
        found[trial["case"], trial["seed"]].append(trial["output"])
    return found


@pytest.mark.parametrize("workers", ["none", "local", "remote"])
def test_only_what_changed_is_sent_twice(lab, provider, workers):
    provider.script = lambda served: setattr(served, "delay", 0.02)
    lab.study(THREE_CALLS)
    with lab.socket_workers(2 * (workers == "remote")) as remote:
        outcome = lab.run(*{"none": [], "local": ["-n2"], "remote": remote}[workers])
    assert len(provider.served) == 40 * 2 * 3 + 3 * 2 * 2
    outcome.green(
        '3 of 40 cases made other calls than main, all from call 2 on: "Refund within 30 days, by" became '
        '"Refund within 3 days, by"',
        "252 of 480 calls were sent, for $2.52; sharing saved $2.28",
    )
    assert outcome.comparisons[0]["diverged"] == 3
    assert sum(old != new for old, new in outputs(lab).values()) == 6
    assert len({old for old, _ in outputs(lab).values()}) == 80  # no case or seed has another's reply
    assert all(trial["metric_cost"] == pytest.approx(0.03) for trial in lab.trials())


def test_repeats_within_a_trial_get_their_own_replies(lab, provider):
    two(lab, "return ablate.Result(1, output=[ask('vote') for _ in range(3)])").run().green()
    assert len(provider.served) == 12
    assert all(a == b and len(set(eval(a))) == 3 for a, b in outputs(lab).values())


def test_a_retry_is_not_given_the_reply_that_broke_the_first_attempt(lab, provider):
    body = (
        "said = ask('q')\nif trial.attempt == 1: raise ValueError(said)\nreturn ablate.Result(1, output=said)"
    )
    two(lab, body, task="retries=1, concurrency=8").run().green("8 of 16 calls were sent")
    assert [trial["metric_calls"] for trial in lab.trials()] == [2] * 8


@pytest.mark.parametrize(
    ("call", "said"),
    [
        ("ask('q', headers={'x-route': str(strategy)})", "a header or a key differs"),
        ("ask('q', headers={'authorization': f'Bearer key-{strategy}'})", "a header or a key differs"),
        ("ask('q', headers={'host': f'model-{strategy}'})", "a header or a key differs"),
        ("ask('q', temperature=strategy)", "temperature 0 became 1"),
        ("ask('q', timeout=20 + strategy)", "every case made the same calls"),
        ("ask(f'It is {time.time_ns()} now')", "That looks like a time or a random id"),
        ("ask('q', tools=[{'type': 'web_search'}])", "their `web_search` depends on what the provider keeps"),
        ("ask('q', conversation='conv_1')", "their `conversation` depends on"),
    ],
)
def test_requests_that_could_get_different_replies_are_all_sent(lab, provider, call, said):
    two(lab, f"return bool({call})").run().green("8 of 8 calls were sent", said)
    assert len(provider.served) == 8


def test_what_only_labels_a_request_does_not_keep_it_apart(lab, provider):
    labels = "headers={'traceparent': os.urandom(8).hex(), 'x-request-id': str(strategy)}, user=str(strategy)"
    two(lab, f"return bool(ask('q', {labels}))").run().green("4 of 8 calls were sent")


@pytest.mark.parametrize(
    ("option", "why"),
    [
        ("share=False", "has share=False"),
        ("exclusive=True", "has exclusive=True"),
        ("metric='latency'", "is judged on time"),
    ],
)
def test_some_studies_share_nothing(lab, provider, option, why):
    two(lab, "return bool(ask('q'))", study=option).run().green(f"the study {why}")
    assert len(provider.served) == 8


def test_a_host_that_the_project_has_changed_is_not_shared(lab, provider, how):
    body = "client.post(URL.replace('127.0.0.1', 'localhost') + '/v1/load_lora_adapter', json={})\nask('q')"
    two(lab, body).run(*how).green("8 of 8 calls were sent", "may have changed what it answers")


OWN_SERVER = """
import subprocess
from tests.calls.provider import Provider

if os.environ["WHERE"] == "thread":
    url = Provider().url
else:
    code = "from tests.calls.provider import *; print(Provider().url, flush=True); input()"
    server = subprocess.Popen([sys.executable, "-c", code], stdin=-1, stdout=-1, text=True)
    url = server.stdout.readline().strip()
os.environ["PROVIDER"] = url
"""


@pytest.mark.parametrize("where", ["thread", "process"])
def test_a_server_that_the_tests_start_is_the_application(lab, provider, where, pytestconfig):
    lab.write("conftest.py", OWN_SERVER)
    outcome = two(lab, "return bool(ask('q'))").run(WHERE=where, PYTHONPATH=pytestconfig.rootpath)
    outcome.green("8 of 8 calls were sent", "the tests started that server")


def test_a_server_on_a_unix_socket_may_be_the_application(lab, provider, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("s") / "api")
    handler = type("Handler", (provider.RequestHandlerClass,), {"disable_nagle_algorithm": False})
    with socketserver.ThreadingUnixStreamServer(path, handler) as server:
        vars(server).update(
            lock=provider.lock, count=0, served=[], script=provider.script, daemon_threads=True
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        own = f"httpx2.Client(transport=httpx2.HTTPTransport(uds={path!r}))"
        outcome = two(lab, f"{own}.post('http://app/v1/chat/completions', json=body('q'))").run()
        server.shutdown()
    outcome.green("8 of 8 calls were sent", "Unix socket")


def test_a_transport_in_the_process_is_left_alone(lab, provider):
    body = (
        "own = httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, json=strategy)))\n"
        "return own.post('http://app/v1/chat/completions', json=body('q')).json()"
    )
    outcome = two(lab, body).run().green()
    assert (outcome.comparisons[0]["delta"], outcome.report["calls"]["made"]) == (1, 0)


def test_a_shared_reply_takes_as_long_as_it_first_did(lab, provider):
    provider.script = lambda served: vars(served).update(delay=0.2, pause=0.05)
    body = (
        "start = time.perf_counter()\n"
        "with stream('q') as response:\n"
        "    times = [time.perf_counter() - start for _ in response.iter_bytes()]\n"
        "trial.log(first=times[0], spread=times[-1] - times[0])"
    )
    two(lab, body, count=2).run().green("2 of 4 calls were sent")
    for trial in lab.trials():
        assert trial["metric_first"] >= 0.2 and trial["metric_spread"] > 0.1 and trial["seconds"] > 0.4


def test_an_applications_own_time_limit_still_runs_out_on_a_shared_reply(lab, provider):
    provider.script = lambda served: setattr(served, "delay", 0.6)
    body = (
        "try: return bool(await asyncio.wait_for(ask_async('q'), [30, 0.2][strategy]))\n"
        "except TimeoutError: return False"
    )
    outcome = two(lab, body, task="fallbacks=True", count=2, is_async=True).run().green()
    assert outcome.comparisons[0]["delta"] == -1


def test_a_failure_is_not_shared(lab, provider):
    provider.script = lambda served: vars(served).update(
        delay=0.2, status=500 if provider.count == 1 else 200
    )
    two(lab, "return bool(ask('q'))", task="concurrency=2", count=1).run().red()
    assert sorted(trial["status"] for trial in lab.trials()) == ["error", "ok"]


def test_followers_go_on_when_the_leaders_worker_dies(lab, provider):
    provider.script = lambda served: setattr(served, "delay", 30 * (provider.count == 1))
    body = (
        "import threading\n"
        "if strategy: \n"
        "    while not outside('sent'): time.sleep(0.01)\n"
        "def die():\n"
        "    while not outside('kill'): time.sleep(0.01)\n"
        "    os._exit(1)\n"
        "if not strategy: threading.Thread(target=die).start()\n"
        "tell('asking', strategy)\n"
        "return bool(ask('q'))"
    )
    running = two(lab, body, count=1).start("-n2", "--dist=load")
    lab.wait_until(lambda: provider.served)
    lab.outside(sent=1).wait_until(lambda: "asking 1" in lab.told())
    time.sleep(0.5)
    lab.outside(sent=1, kill=1)
    running.wait().red("a worker died")
    assert [(trial["strategy"], trial["status"]) for trial in lab.trials()] == [("b", "ok")]


@pytest.mark.parametrize(
    ("body", "is_async"),
    [
        (
            "await asyncio.sleep(0.1 * strategy)\n"
            "return bool(ask('q') if strategy else await ask_async('q'))",
            True,
        ),
        (
            "with stream('xy'[strategy]) as one, stream('yx'[strategy]) as other:\n"
            "    return bool(one.read() and other.read())",
            False,
        ),
    ],
    ids=["a sync call on the leader's loop", "two streams in opposite order"],
)
def test_no_trial_waits_for_a_call_that_waits_for_it(lab, provider, body, is_async):
    provider.script = lambda served: setattr(served, "delay", 0.4)
    two(lab, body, task="concurrency=2, timeout=4.5", count=1, is_async=is_async).run().green()
