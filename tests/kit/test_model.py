"""Seeds, accounts and the call cache, which every back end shares."""

import asyncio
import os
import time
from array import array
from types import SimpleNamespace

import pytest

from pytest_ablate import InputError, kit
from pytest_ablate.calls import clock
from pytest_ablate.kit import model
from pytest_ablate.study.fingerprint import strategy_fingerprint
from tests.kit.scripted import Scripted


@pytest.fixture
def now(monkeypatch):
    """A clock that moves only when the test moves it."""
    now = SimpleNamespace(seconds=0.0)
    for module in (clock, model):
        monkeypatch.setattr(module, "time", SimpleNamespace(perf_counter=lambda: now.seconds))
    return now


def test_seed_follows_the_case_the_seed_and_the_position_but_not_the_strategy(in_trial):
    def two_calls(**where):
        with in_trial(**where):
            return [Scripted().chat("hi").text for _ in range(2)]

    first = two_calls()
    assert first == two_calls(strategy="b")
    assert len({*first, *two_calls(case="c2"), *two_calls(seed=1)}) == 6


def test_async_calls_take_the_same_seeds_in_the_order_they_were_made(in_trial):
    async def three():
        return await asyncio.gather(
            Scripted().achat("a"), Scripted().acomplete("b"), Scripted().asample("c", 2)
        )

    with in_trial():
        expected = [Scripted().chat("a"), Scripted().complete("b"), Scripted().sample("c", 2)]
    with in_trial() as trial:
        assert asyncio.run(three()) == expected
    assert trial.metrics == {"calls": 3, "cut_off_calls": 0, "input_tokens": 300, "output_tokens": 30}


def test_a_hit_counts_for_what_the_call_first_took_and_cost(in_trial, now):
    def slowly(request):
        now.seconds += 7
        return "answer"

    backend = Scripted(slowly, cache=True, price=(2, 10))
    with in_trial() as first:
        backend.chat("hi")
    with in_trial() as again:
        backend.chat("hi")
    assert len(backend.requests) == 1
    assert (
        again.metrics
        == first.metrics
        == {"calls": 1, "cut_off_calls": 0, "input_tokens": 100, "output_tokens": 10, "cost": 0.0003}
    )
    assert (first.extra_seconds, first.unspent) == (0, 0)
    assert (again.extra_seconds, again.unspent) == (7, 0.0003)


def test_hits_that_are_awaited_side_by_side_count_as_the_longest(in_trial, now):
    def slowly(request):
        now.seconds += int(request.prompt)
        return "answer"

    async def two_and_then_one():
        await asyncio.gather(backend.acomplete("7", seed=0), backend.acomplete("3", seed=0))
        await backend.acomplete("3", seed=0)

    backend = Scripted(slowly, cache=True)
    for seconds in "73":
        backend.complete(seconds, seed=0)
    with in_trial() as trial:
        asyncio.run(two_and_then_one())
    assert trial.extra_seconds == 10


@pytest.mark.parametrize(("text", "options"), [("no JSON", {"schema": {}}), ("It is made-up-secret.", {})])
def test_an_unusable_reply_or_a_secret_is_not_cached(monkeypatch, text, options):
    monkeypatch.setenv("SHOP_TOKEN", "made-up-secret")
    backend = Scripted(lambda request: text, cache=True)
    assert [backend.chat("hi", seed=1, **options).text for _ in range(2)] == [text, text]
    assert len(backend.requests) == 2


def test_loading_is_not_charged_and_overlapping_waits_are_taken_off_once(in_trial, now):
    class Slow(Scripted):
        def _load(self):
            now.seconds += 5

    with in_trial() as trial, clock.off_the_clock():
        Slow().chat("hi")
    assert trial.extra_seconds == -5


def test_every_part_of_the_request_and_the_weights_is_in_the_key():
    backend = Scripted(lambda request: "{}", cache=True)
    changes = [{}, {"seed": 2}, {"max_tokens": 9}, {"temperature": 0}, {"top_p": 0.5}, {"stop": "x"}]
    changes += [
        {"schema": {}},
        {"tools": [{"name": "f"}]},
        {"logprobs": True},
        {"embed": True},
        {"system": "s"},
    ]
    for change in changes * 2:
        backend.chat("hi", **{"seed": 1} | change)
    assert len(backend.requests) == len(changes)
    other = Scripted(name="other weights", cache=True)
    other.chat("hi", seed=1)
    assert other.requests
    assert strategy_fingerprint(other) != strategy_fingerprint(backend) == strategy_fingerprint(Scripted())


def test_a_hit_restores_the_whole_reply():
    reply = kit.Reply("é\ud800", True, (kit.ToolCall("f", {"x": [1]}, "id7"),), -0.25, array("f", [0.1, 2]))
    backend = Scripted(lambda request: reply, cache=True)
    assert [backend.chat("hi", seed=1) for _ in range(2)] == [reply, reply]
    assert len(backend.requests) == 1


def test_a_file_is_hashed_again_though_its_size_and_time_were_put_back(tmp_path):
    path, cache = tmp_path / "weights", kit.CallCache()
    path.write_bytes(b"old")
    before, stat = cache.file_hash(path), path.stat()
    while path.stat().st_ctime_ns == stat.st_ctime_ns:  # The file system's clock is coarse.
        time.sleep(0.002)
        path.write_bytes(b"new")
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert cache.file_hash(path) != before


def test_the_cache_is_bounded_and_keeps_what_is_in_use(tmp_path):
    cache = kit.CallCache(tmp_path / "cache", size_mb=2)
    for number in range(100):
        cache.put(os.urandom(50_000).hex(), number)
        assert cache.get(0)
    assert cache.get(1) is None
    cache._store.close()
    assert sum(file.stat().st_size for file in cache.folder.iterdir()) <= 2.1 * 2**20


def test_a_damaged_cache_is_named(tmp_path):
    (tmp_path / "calls.sqlite").write_text("not a database" * 100)
    with pytest.raises(InputError, match=r"calls.sqlite cannot be used.*Delete it"):
        Scripted(cache=kit.CallCache(tmp_path)).chat("hi")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_tokens": 0}, "max_tokens is 0"),
        ({"temperature": float("nan")}, "temperature is nan"),
        ({"stop": ""}, "stop text is empty"),
        ({"schema": dict}, "model_json_schema"),
        ({"schema": {}, "tools": [{"name": "f"}]}, "not both"),
    ],
)
def test_a_bad_request_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        Scripted().chat("hi", **options)


def test_a_price_has_two_parts():
    with pytest.raises(InputError, match="price is"):
        Scripted(price=0.5)


def test_workers_share_the_cache_so_a_new_scorer_costs_no_model_time(lab):
    source = """
        from pytest_ablate import kit

        class Counting(kit.Model):
            def identity(self):
                return "counting"
            def _generate(self, request):
                tell(request.seed)
                return kit.Answer((kit.Reply(str(request.seed)),), 1000, 0)

        model = Counting(cache=True, price=(1, 1))
        study = ablate.Study("s", {"terse": "Be terse.", "kind": "Be kind."}, seeds=2, gate=None)

        @study.task([{"id": i} for i in range(20)])
        def test_it(case, strategy):
            return int(model.chat("hi", system=strategy).text) %% %d > 0
    """
    lab.study(source % 2)
    lab.run("-n", 2).green()
    first = lab.trials()
    lab.study(source % 13)
    lab.run("-n", 2).green()
    again = lab.trials()
    assert len(lab.told()) == 80 and len(set(lab.told())) == 40
    assert [row["score"] for row in again] != [row["score"] for row in first]
    assert {row["spent"] for row in first} == {0.001} and {row["spent"] for row in again} == {0}
    assert lab.run().comparisons[0]["metrics"]["cost"]["candidate_value"] == pytest.approx(0.001)
