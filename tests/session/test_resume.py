"""Paid work is never lost, and never reused where it no longer applies."""

import os
import random
import signal

import pytest

STUDY = """
import pathlib
study = ablate.Study("s", {"old": 0.4, "new": 0.8}, seeds=2, max_seeds=6)

@study.task("cases.csv", capability="kind", concurrency=int(os.environ.get("WIDTH", 0)) or None)
def test_it(case, strategy, rng, trial):
    key = f"{trial.case_id}-{trial.strategy}-{trial.seed}"
    if key == os.environ.get("FAIL_AT"):
        raise OSError("rate limit")
    if key == os.environ.get("WAIT_AT"):
        tell("here", name="waiting")
        time.sleep(1000)
    if key == os.environ.get("FILL_DISK_AT"):
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))
    tell(key)
    time.sleep(float(os.environ.get("PAUSE", 0)))
    draw = rng.random() if strategy < 0.5 else 1 - rng.random()
    return ablate.Result(draw < strategy, output=pathlib.Path("prompt.txt").read_text())
"""
CASES = "id,kind\n" + "".join(f"c{i},{'rare' if i < 4 else 'common'}\n" for i in range(130))


@pytest.fixture(autouse=True)
def _study(lab):
    lab.study(STUDY)
    lab.write("cases.csv", CASES)
    lab.write("prompt.txt", "Be brief.")
    lab.write("helper.py", "LIMIT = 1\n")


@pytest.fixture
def unbroken(lab):
    outcome = lab.run("--ablate-dir=../unbroken")
    assert outcome.verdicts[0] != "incomplete"
    (lab.scratch / "told").unlink()
    return outcome.comparisons, lab.scores("../unbroken")


def resumed(lab, *arguments):
    return lab.run("--ablate-resume", *arguments).comparisons, lab.scores()


@pytest.mark.parametrize("how", [(), ("-n2",)], ids=["serial", "xdist"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda n: n.name)
def test_a_signal_loses_only_the_trials_in_flight(lab, unbroken, number, how):
    running = lab.start(*how, WAIT_AT="c70-new-0")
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
        running = lab.start(*how, f"--ablate-dir={directory}", PAUSE=0.0003, WIDTH=seed % 2 * 4)
        lab.wait_until(lambda moment=moment: len(lab.told()) >= moment)
        running.process.join(delay)
        if running.process.is_alive():
            os.killpg(running.process.pid, signal.SIGKILL)
        running.wait()
        again = lab.run("--ablate-resume", f"--ablate-dir={directory}")
        assert (again.comparisons, lab.scores(directory)) == unbroken, seed


def test_errors_are_run_again_and_nothing_else(lab, unbroken):
    lab.run(FAIL_AT="c7-new-1").red("--ablate-resume")
    assert resumed(lab) == unbroken
    assert len(lab.told()) == len(unbroken[1])


def test_a_full_disk_stops_the_run_and_loses_nothing_stored(lab, unbroken):
    outcome = lab.run(FILL_DISK_AT="c2-old-0", PYTHONDONTWRITEBYTECODE=1).red("could not be written")
    assert "Traceback" not in outcome.text and len(lab.told()) < 200
    assert resumed(lab) == unbroken
    assert len(lab.told()) <= len(unbroken[1]) + 1


def test_without_the_flag_no_trial_is_reused(lab, unbroken):
    lab.run(FAIL_AT="c7-new-1").red()
    before = len(lab.told())
    lab.run()
    assert len(lab.told()) - before == len(unbroken[1])


CHANGES = {
    "case": ("cases.csv", lambda text: text.replace("c9,common", "c9,rare"), "edited c9"),
    "removed-case": ("cases.csv", lambda text: text.replace("c9,common\n", ""), "removed c9"),
    "plan": ("test_study.py", lambda text: text.replace("seeds=2,", "seeds=3,"), "seeds was (0, 1)"),
    "strategy": ("test_study.py", lambda text: text.replace("0.8", "0.9"), "test_study.py"),
    "module": ("helper.py", lambda text: text + "LIMIT = 2\n", "helper.py"),
    "prompt": ("prompt.txt", str.upper, "prompt.txt"),
}


@pytest.mark.parametrize("in_git", [False, True], ids=["plain", "git"])
@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_refused_by_name(lab, name, in_git):
    if in_git:
        lab.git("init")
    lab.run(FAIL_AT="c7-new-1").red()
    file, change, named = CHANGES[name]
    (lab.path / file).write_text(change((lab.path / file).read_text()))
    before = len(lab.told())
    lab.run("--ablate-resume").red("cannot be resumed", named)
    assert len(lab.told()) == before


def test_another_model_is_refused(lab):
    lab.run("--ablate-model=maker/small", FAIL_AT="c7-new-1").red()
    lab.run("--ablate-model=maker/large", "--ablate-resume").red("the model setting")


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_a_file_read_at_a_ref_counts_as_it_stands_there(lab, workers):
    lab.study("""
        study = ablate.Study("refs", {"branch": "b"}, gate=None)

        @study.strategy
        def main():
            return ablate.read_at("main", "prompt.txt")

        @study.task([{"id": "a"}, {"id": "b"}])
        def test_task(case, strategy):
            return 1 / (case["id"] == "a")
    """)
    lab.git("init", "-b", "main")
    lab.git("add", ".")
    lab.git("commit", "-m", "first")
    lab.run(workers).red()
    lab.git("commit", "--allow-empty", "-m", "main moves, and the prompt stays")
    lab.run("--ablate-resume", workers).red("2 trials kept")
    lab.write("prompt.txt", "Be long.")
    lab.git("commit", "-am", "another prompt")
    lab.run("--ablate-resume").red("cannot be resumed", "git:main:prompt.txt")


def test_a_prompt_that_only_a_worker_read_counts_too(lab):
    lab.run("-n2", FAIL_AT="c7-new-1").red()
    lab.write("prompt.txt", "Be long.")
    lab.run("--ablate-resume").red("prompt.txt")


def test_reports_and_a_mended_key_are_no_change(lab):
    lab.run("--junitxml=junit.xml", "--ablate-md=report.md", FAIL_AT="c7-new-1").red()
    lab.write(".env", "KEY=mended")
    lab.run("--ablate-resume").says("519 trials kept")


def test_a_narrowed_run_in_between_does_not_displace_it(lab):
    lab.run(FAIL_AT="c7-new-1").red()
    lab.run("--ablate-case=c7").green()
    lab.run("-k", "c8").green()
    lab.run("--ablate-resume").says("519 trials kept")


def test_two_sessions_in_one_folder(lab, unbroken):
    running = lab.start(WAIT_AT="c70-new-0")
    lab.wait_until(lambda: lab.told("waiting"))
    lab.run("--ablate-resume").red("still being written")
    assert lab.run().comparisons == unbroken[0]
    lab.ablate("runs", "prune", "--keep=0", "--unfinished").green("Removed 1 run", "Kept 1")
    os.killpg(running.process.pid, signal.SIGKILL)
    running.wait()
    assert resumed(lab) == unbroken


def test_listing_and_pruning_spare_unfinished_runs(lab):
    lab.run(FAIL_AT="c7-new-1").red()
    for _ in range(2):
        lab.run("--ablate-case=c7").green()
    unfinished, _, newest = lab.runs()
    lines = lab.ablate("runs").green().text.splitlines()
    assert newest.name in lines[0] and "narrowed" in lines[0] and "unfinished" in lines[2]
    lab.ablate("runs", "prune", "--keep=1").green("Removed 1 run")
    assert lab.runs() == [unfinished, newest]


def test_an_added_module_is_refused(lab):
    lab.run(FAIL_AT="c7-new-1").red()
    lab.write("conftest.py", "")
    lab.run("--ablate-resume").red("were added: conftest.py")
