"""Top-ups and a promotion's fresh seeds run on the workers, and give what a serial run gives."""

import xml.etree.ElementTree as ET
from collections import Counter

import pytest

from pytest_ablate.store.runs import open_run

NOISY = """
study = ablate.Study("s", seeds=1, max_seeds=6, gate=ablate.no_regression())
CASES = [{"id": i, "kind": "xyz"[i % 3]} for i in range(90)]

@study.strategy
def old():
    tell("built", os.getpid(), name="factory")
    yield 0.6
    tell("closed", os.getpid(), name="factory")

@study.strategy
def new():
    return 0.5

@pytest.fixture(scope="session")
def server(worker_id):
    tell(worker_id, name="fixture")
    return worker_id

@study.task(CASES, capability="kind")
def test_rows(strategy, rng, trial, server):
    tell(server, trial.seed)
    if outside("die") and trial.seed == 2 and not os.path.exists(dead := os.environ["SCRATCH"] + "/dead"):
        open(dead, "w").close()
        os._exit(1)
    if outside("raise") and trial.seed == 1:
        raise KeyError("the server is down")
    return (rng.random() + strategy * 7.3) % 1 < strategy
"""
COUNTS_VERDICTS = """
from pytest_ablate.verdict import judging

def counted(judge):
    def wrapper(*arguments, **options):
        tell("judged", name="verdicts")
        return judge(*arguments, **options)
    return wrapper

original = judging.judge
import pytest_ablate.ledger.promotion, pytest_ablate.session.session
for module in [m for name, m in sys.modules.items() if name.startswith("pytest_ablate.")]:
    if vars(module).get("judge") is original:
        module.judge = counted(original)
"""


def places(lab, seeds):
    """Which processes ran trials of these seeds."""
    return {line.split()[0] for line in lab.told() if int(line.split()[1]) in seeds}


def forget(lab):
    for name in ("told", "factory", "fixture"):
        (lab.scratch / name).unlink()


@pytest.fixture
def serial(lab):
    lab.study(NOISY)
    outcome = lab.run()
    assert max(seed for _, _, _, seed, *_ in lab.scores()) >= 5, "the study must need two rounds of top-ups"
    found = (outcome.status, outcome.comparisons, lab.scores())
    forget(lab)
    return found


@pytest.mark.parametrize("options", [[], ["--dist=worksteal"], ["--ablate-pack=off"]])
def test_top_ups_run_on_every_worker_with_what_the_planned_trials_built(lab, serial, options):
    shared = lab.run("-n", "2", "--junitxml=../junit.xml", *options)
    assert (shared.status, shared.comparisons, lab.scores()) == serial
    assert places(lab, range(1, 6)) == {"gw0", "gw1"}
    assert sorted(lab.told("fixture")) == ["gw0", "gw1"]
    assert Counter(line.split()[0] for line in lab.told("factory")) == {"built": 2, "closed": 2}
    names = [case.get("name") for case in ET.parse(lab.scratch / "junit.xml").iter("testcase")]
    assert len(names) == len(set(names)) and any("top-up" in name or "seed1" in name for name in names)


def test_top_ups_of_one_file_stay_on_one_worker_under_loadfile(lab, serial):
    shared = lab.run("-n", "2", "--dist=loadfile")
    assert (shared.status, shared.comparisons, lab.scores()) == serial
    assert places(lab, range(1, 6)) in ({"gw0"}, {"gw1"})


def test_top_ups_run_on_remote_workers(lab, serial):
    with lab.socket_workers(2) as options:
        remote = lab.run(*options)
    assert (remote.status, remote.comparisons, lab.scores()) == serial
    assert places(lab, range(1, 6)) == {"gw0", "gw1"}


def test_a_worker_that_dies_in_a_top_up_leaves_the_run_red_and_resumable(lab, serial):
    lab.outside(die=1).run("-n", "2").red("a worker died while it ran extra seeds")
    resumed = lab.run("-n", "2", "--ablate-resume")
    assert (resumed.status, resumed.comparisons, lab.scores()) == serial


@pytest.mark.parametrize("options", [[], ["-x"]])
def test_errors_in_a_top_up_are_reported_from_the_worker(lab, options):
    lab.study(NOISY)
    lab.outside(**{"raise": 1}).run("-n", "2", *options).red("the server is down")


def test_a_promotions_fresh_seeds_run_on_the_workers(lab):
    lab.study(NOISY.replace("return 0.5", "return 0.95"))
    lab.run("-n", "2", "--ablate-promote").green("promoted")
    fresh = {seed for _, _, _, seed, *_ in lab.scores()} - {0}
    assert fresh and places(lab, fresh) == {"gw0", "gw1"}
    lab.ablate("ledger", "verify").green()


def test_a_verdict_is_computed_once_for_each_round(lab):
    lab.study(NOISY.replace("return 0.5", "return 0.95"))
    lab.write("conftest.py", COUNTS_VERDICTS)
    lab.run("--ablate-promote").green("promoted")
    batches = open_run(lab.runs()[-1]).manifest.state("s").rounds
    top_ups = [batch for batch in batches if batch.purpose == "top-up"]
    # The ledger's two are of the scores as it stores them: the verdict to replay, and the new baseline.
    assert len(lab.told("verdicts")) == 1 + len(top_ups) + 2
