"""Replies and transcripts that outlive their session: reuse, replay, resuming, and what is never kept."""

import contextlib
import shutil
import sqlite3
import zlib

import pytest

from pytest_ablate.store.transcript import read_transcript
from tests.calls.test_sharing import outputs, two

ANSWER = "return ablate.Result(1, output=ask('q'))"
CONVERSATION = """turns = [{"role": "system", "content": "Be kind. " * 500}]
for number in range(30):
    turns.append({"role": "user", "content": f"turn {number}" + " again" * (strategy and number == 28)})
    turns.append({"role": "assistant", "content": ask("", messages=turns)})"""


def stored(lab):
    """All that the project's own folder holds, expanded."""
    found = [path.read_bytes() for path in (lab.path / ".ablate").rglob("*") if path.is_file()]
    for path in (lab.path / ".ablate").rglob("*.sqlite"):
        with contextlib.closing(sqlite3.connect(path)) as file:
            found += [zlib.decompress(value) for (value,) in file.execute("SELECT value FROM entries")]
    return b"".join(found).decode(errors="replace") + str(lab.trials())


def age(lab, seconds):
    with contextlib.closing(sqlite3.connect(lab.path / ".ablate/cache/calls.sqlite")) as file, file:
        file.execute("UPDATE entries SET created = created - ?", [seconds])


def test_reuse_takes_replies_of_that_age_and_only_on_request(lab, provider, how):
    two(lab, ANSWER).run(*how).green()
    first = outputs(lab)
    age(lab, 5 * 3600)
    shutil.rmtree(lab.path / ".ablate/runs")  # CI keeps the cache alone
    said = ("0 of 8 calls were sent", "8 replies were reused from an earlier session, up to 5 hours old")
    lab.run("--ablate-reuse=24h", "--ablate-md=report.md", "--ablate-html=report.html", *how).green(*said)
    assert outputs(lab) == first and len(provider.served) == 4
    assert all(said[1] in (lab.path / f"report.{view}").read_text() for view in ("md", "html"))
    lab.run("--ablate-reuse=4h").green("4 of 8 calls were sent")
    lab.run().green("4 of 8 calls were sent")


def test_a_study_against_the_incumbent_reuses_nothing(lab, provider):
    two(lab, "return bool(ask('q'))", study="baseline=ablate.INCUMBENT", strategies="{'a': 0}")
    for _ in range(2):
        lab.run("--ablate-reuse=1d").says("4 of 4 calls were sent")


def test_another_version_of_the_model_voids_the_stored_replies(lab, provider):
    two(lab, ANSWER).run().green()
    provider.script = lambda served: setattr(served, "version", "m-2")
    two(lab, "ask('q')\nreturn bool(ask(('new', strategy)))")
    lab.run("--ablate-reuse=1d").red("stored replies of m-1, and the model now answers as m-2")
    lab.run("--ablate-reuse=1d", "--ablate-resume").green("ran afresh", "0 of 16 calls were sent")


def test_a_response_that_others_are_chained_from_is_not_kept_for_reuse(lab, provider):
    body = (
        "first = client.post('/v1/responses', json={'model': 'm', 'input': 'q'}).json()\n"
        "client.post('/v1/responses', json={'model': 'm', 'input': 'r', 'previous_response_id': first['id']})"
    )
    for _ in range(2):
        two(lab, body).run("--ablate-reuse=1d").green("12 of 16 calls were sent")


def test_replay_tries_a_new_scorer_at_once_with_the_recorded_latency(lab, provider):
    provider.script = lambda served: setattr(served, "delay", 1.0 * served.says('"q"'))
    call = "said = ask('q', headers={'authorization': os.environ['TOKEN']})\n"
    two(lab, call + "return 1 / 0", task="concurrency=8").run(TOKEN="one").red("ZeroDivisionError")
    run = shutil.move(lab.runs()[0], lab.scratch / "artefact")
    shutil.rmtree(lab.path / ".ablate")
    provider.take()
    judged = (
        "start = time.time()\n" + call + "tell(time.time() - start)\nwith ablate.role('judge'): ask(said)"
    )
    two(lab, judged).run(f"--ablate-replay={run}", TOKEN="other").green("8 replies were reused")
    assert all(served.says("answer number") for served in provider.served) and len(provider.served) == 4
    assert (
        sorted(map(float, lab.told()))[-2] < 0.5 < 1 <= min(trial["seconds"] for trial in lab.trials()) + 0.05
    )
    lab.run(f"--ablate-replay={lab.runs()[0].name}", TOKEN="other").green("0 of 16 calls were sent")
    lab.run("--ablate-replay=nowhere").red("holds no stored run")


def test_replay_does_not_hide_a_change_of_key(lab, provider):
    two(lab, "ask('q', headers={'authorization': 'one'})").run().green()
    two(lab, "ask('q', headers={'authorization': ['one', 'two'][strategy]})")
    lab.run("--ablate-replay=.ablate").green("4 of 8 calls were sent")


def test_shards_keep_their_replies_and_transcripts_when_merged(lab, provider):
    two(lab, ANSWER, count=12)
    for shard in (1, 2):
        lab.run(f"--ablate-shard={shard}/2", "--ablate-dir=shards").green()
    lab.run("--ablate-merge=shards").green("12 of 24 calls were sent")
    lab.ablate("show", "shards", "c3").green("assistant: answer number")
    for source in (".ablate", "shards"):
        lab.run(f"--ablate-replay={source}").green("0 of 24 calls were sent")


def test_resuming_reuses_sound_replies_and_asks_again_for_one_that_broke_the_trial(lab, provider, how):
    provider.script = lambda served: setattr(served, "status", 500 if served.says("second") else 200)
    body = "said = ask(case['id'])\nif case['id'] == 'c0': ask('second')\n"
    body += "elif outside('bad'): raise ValueError(said)"
    two(lab, body, count=2).outside(bad=1).run(*how).red()
    provider.take()
    provider.script = lambda served: None
    lab.outside().run("--ablate-resume", *how).green()
    assert sorted(served.body["messages"][0]["content"] for served in provider.served) == ["c1", "second"]


def test_a_transcript_holds_each_turn_once_and_show_marks_where_strategies_part(lab, provider):
    two(lab, CONVERSATION, count=1).run().green("from call 29 on")
    transcript = lab.trials()[0]["transcript"]
    assert len(transcript) < 4_500 + 30 * 400 and len(read_transcript(transcript)[-1].request) == 61
    shown = lab.ablate("show", "c0").green("call 28: m, shared, 1,000 + 500 tokens, $0.01", "; as in a")
    shown.says('▶ parts from a here: "turn 28" became "turn 28 again" call 29: m, sent')
    assert shown.text.count("user: turn 3\n") == shown.text.count("system: Be kind") == 1


def test_without_transcripts_calls_are_shared_and_counted_and_no_text_is_kept(lab, provider):
    lab.write("pyproject.toml", "[tool.ablate]\ntranscripts = false\nprices.m = {input = 5, output = 10}")
    outcome = two(lab, "ask('con' + 'fidential')\nask(strategy)").run().green("12 of 16 calls were sent")
    assert outcome.comparisons[0]["diverged"] == 4
    provider.script = lambda served: vars(served).update(status=400, text="No billing for confidential")
    two(lab, "try: ask('q')\nexcept Exception: pass").run().red("status 400")
    assert "confidential" not in stored(lab) and "answer number" not in stored(lab)


@pytest.mark.parametrize("streamed", [False, True])
def test_secrets_are_shared_within_the_session_and_never_stored(lab, provider, streamed):
    known, in_code = "env-secret-4711", "code-secret-0815"

    def script(served):
        served.text = f"{known} {served.text}" if served.says("echo") else served.text
        served.more_headers["set-cookie"] = "session=cookie-secret"

    provider.script = script
    body = (
        "secret = os.environ['SOME_TOKEN']\n"
        f"headers = {{'authorization': 'Bearer {in_code[:4]}' + '{in_code[4:]}'}}\n"
        "headers['x-own'] = 'header' + '-text'\n"
        "headers['my-key'] = 'other-secret-' + '00000'\n"
        "for prompt in ('echo', secret + headers['authorization'][7:] + headers['my-key']):\n"
        f"    client.post('/v1/chat/completions?key=' + secret, json=body(prompt, stream={streamed}), "
        "headers=headers)"
    )
    two(lab, body, count=1).run(SOME_TOKEN=known).green("2 of 4 calls were sent")
    assert not [
        word
        for word in (known[:13], in_code, "cookie-secret", "header-text", "other-secret")
        if word in stored(lab)
    ]
    lab.run("--ablate-reuse=1d", SOME_TOKEN=known).green("1 of 4 calls was sent")


def test_a_damaged_cache_is_named(lab, provider):
    two(lab, ANSWER).run().green()
    (lab.path / ".ablate/cache/calls.sqlite").write_text("damaged" * 999)
    lab.run("--ablate-reuse=1d").red("calls.sqlite cannot be used", "Delete it")
