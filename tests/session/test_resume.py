"""Paid work is never lost."""

import contextlib
import os
import random
import signal

import pytest

from tests.lab import Lab

STUDY = """
import pathlib
study = ablate.Study("s", {"old": 0.4, "new": 0.8}, seeds=2, max_seeds=6)
FAIL_AT, WAIT_AT, FILL_DISK_AT, PAUSE = map(outside, ["FAIL_AT", "WAIT_AT", "FILL_DISK_AT", "PAUSE"])

@study.task("cases.csv", capability="kind", concurrency=int(outside("WIDTH", 0)) or None)
def test_it(case, strategy, rng, trial):
    key = f"{trial.case_id}-{trial.strategy}-{trial.seed}"
    if key == FAIL_AT:
        raise OSError("rate limit")
    if key == WAIT_AT:
        tell("here", name="waiting")
        time.sleep(1000)
    if key == FILL_DISK_AT:
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))
    tell(key)
    if PAUSE:
        time.sleep(float(PAUSE))
    draw = rng.random() if strategy < 0.5 else 1 - rng.random()
    return ablate.Result(draw < strategy, output=pathlib.Path("prompt.txt").read_text())
"""


@pytest.fixture(autouse=True)
def _study(lab):
    write_project(lab)


def write_project(lab, cases=130):
    lab.study(STUDY)
    rows = (f"c{i},{'rare' if i < 4 else 'common'}\n" for i in range(cases))
    lab.write("cases.csv", "id,kind\n" + "".join(rows))
    lab.write("prompt.txt", "Be brief.")
    lab.write("helper.py", "LIMIT = 1\n")


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """The comparisons and the scores of a run that nothing stopped."""
    lab = Lab(tmp_path_factory.mktemp("unbroken"))
    write_project(lab)
    outcome = lab.run()
    assert outcome.verdicts[0] != "incomplete"
    return outcome.comparisons, lab.scores()


def interrupted(lab, *arguments, **env):
    """A run in which one trial ends in an error."""
    outcome = lab.outside(FAIL_AT="c7-new-1").run(*arguments, **env).red()
    lab.outside()
    return outcome


def resumed(lab, *arguments):
    lab.outside()
    return lab.run("--ablate-resume", *arguments).comparisons, lab.scores()


@pytest.mark.parametrize("how", [(), ("-n2",)], ids=["serial", "xdist"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda n: n.name)
def test_a_signal_loses_only_the_trials_in_flight(lab, unbroken, number, how):
    running = lab.outside(WAIT_AT="c70-new-0").start(*how)
    lab.wait_until(lambda: lab.told("waiting"))
    os.killpg(running.process.pid, number)
    outcome = running.wait().red()
    if number != signal.SIGKILL:
        assert outcome.says("the session was interrupted").verdicts == ["incomplete"]
    assert resumed(lab, *how) == unbroken
    assert len(lab.told()) - len(set(lab.told())) <= (10 if how else 0)  # on their way from a worker


KILLS = int(os.environ.get("ABLATE_KILLS", 3))


@pytest.mark.parametrize("how", [(), ("-n2",)], ids=["serial", "xdist"])
def test_kills_at_random_moments(lab, unbroken, how):
    """Each run is killed at a seeded trial, or just after the last, while it is judged or sealed."""
    total = len(unbroken[1])
    for seed in range(KILLS):
        draw = random.Random(seed)
        moment, delay = min(draw.randrange(total * 5 // 4), total), draw.random() * 0.05
        (lab.scratch / "told").unlink(missing_ok=True)
        directory = f"../killed{seed}"
        running = lab.outside(PAUSE=0.0003, WIDTH=seed % 2 * 4).start(*how, f"--ablate-dir={directory}")
        lab.wait_until(lambda moment=moment: len(lab.told()) >= moment)
        running.process.join(delay)
        with contextlib.suppress(ProcessLookupError):  # it has ended by itself
            os.killpg(running.process.pid, signal.SIGKILL)
        running.wait()
        again = lab.outside().run("--ablate-resume", f"--ablate-dir={directory}")
        assert (again.comparisons, lab.scores(directory)) == unbroken, seed


def test_errors_are_run_again_and_nothing_else(lab, unbroken):
    interrupted(lab).says("--ablate-resume")
    assert resumed(lab) == unbroken
    assert len(lab.told()) == len(unbroken[1])


def test_a_full_disk_stops_the_run_and_loses_nothing_stored(lab, unbroken):
    outcome = lab.outside(FILL_DISK_AT="c2-old-0").run().red("could not be written")
    assert "Traceback" not in outcome.text and len(lab.told()) < 200
    assert resumed(lab) == unbroken
    assert len(lab.told()) <= len(unbroken[1]) + 1


def test_without_the_flag_no_trial_is_reused(lab, unbroken):
    interrupted(lab)
    before = len(lab.told())
    lab.run()
    assert len(lab.told()) - before == len(unbroken[1])


def test_a_narrowed_run_in_between_does_not_displace_it(lab):
    interrupted(lab)
    lab.run("--ablate-case=c7").green()
    lab.run("-k", "c8", "--ablate-resume").red("only a whole run can be resumed")
    lab.run("--ablate-resume").says("519 trials kept")


def test_two_sessions_in_one_folder(lab, unbroken):
    running = lab.outside(WAIT_AT="c70-new-0").start()
    lab.wait_until(lambda: lab.told("waiting"))
    assert lab.outside().run("--ablate-resume").says("still being written").comparisons == unbroken[0]
    lab.ablate("runs", "prune", "--keep=0", "--unfinished").green("Removed 1 run", "Kept 1")
    os.killpg(running.process.pid, signal.SIGKILL)
    running.wait()
    assert resumed(lab) == unbroken


def test_listing_and_pruning_spare_unfinished_runs(lab):
    interrupted(lab)
    for _ in range(2):
        lab.run("--ablate-case=c7").green()
    unfinished, _, newest = lab.runs()
    lines = lab.ablate("runs").green().text.splitlines()
    assert newest.name in lines[0] and "narrowed" in lines[0] and "unfinished" in lines[2]
    lab.ablate("runs", "prune", "--keep=1").green("Removed 1 run")
    assert lab.runs() == [unfinished, newest]
