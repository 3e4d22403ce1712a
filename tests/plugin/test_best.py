"""`ablate.best()`: candidates race, through real sessions."""

from collections import Counter

import pytest

RACE = """
SKILL = {{"base": 0.5, "bad": 0.2, "poor": 0.35, "same": 0.5, "fair": 0.58, "good": {good}, "random": 0.1}}
study = ablate.Study("s", {{name: name for name in SKILL}}, controls=["random"], {options})

@study.task([{{"id": n}} for n in range({cases})])
def test_it(case, strategy, rng, trial):
    tell(strategy, case["id"])
    if outside("down") and len(open(os.environ["SCRATCH"] + "/told").readlines()) == int(outside("down")):
        raise KeyError("the server is down")
    trial.log(cost=0.05 if strategy == "good" else 0.01)
    return rng.random(len(SKILL))[list(SKILL).index(strategy)] < SKILL[strategy]
"""


def race(lab, options="gate=ablate.best()", good=0.85, cases=400):
    lab.study(RACE.format(options=options, good=good, cases=cases))


def verdicts(outcome):
    return {c["candidate"]: c["verdict"] for c in outcome.comparisons}


def test_the_winner_is_found_on_a_part_of_the_trials_serially_and_under_xdist(lab):
    race(lab)
    reports = ("--ablate-html", "r.html", "--ablate-md", "r.md")
    serial = lab.run("-v", *reports).green(
        "good won, among 5 candidates", "saved by the race", "luck of being"
    )
    ran = Counter(line.split()[0] for line in lab.told())
    assert serial.report["studies"][0]["winner"] == "good" and serial.text.count("::gate[") == 1
    assert verdicts(serial) == {
        **dict.fromkeys(ran.keys() - {"base"}, "eliminated"),
        "good": "pass",
        "random": None,
    }
    assert ran["bad"] == 40 and ran["base"] == ran["good"] == ran["random"] < 400
    assert len({*lab.told()}) == ran.total() == 2800 - serial.report["studies"][0]["counts"]["saved_trials"]
    assert "good won" in (lab.path / "r.html").read_text() and "Ranking" in (lab.path / "r.md").read_text()
    assert lab.run("-n", "2").green().comparisons == serial.comparisons
    lab.ablate("compare", ".ablate").green("good won")
    lab.ablate("compare", ".ablate", "--gate", "no-regression").red("stopped early")
    lab.ablate("rank", ".ablate").green("good")


def test_with_no_real_gain_there_is_no_winner_and_the_session_is_red(lab):
    race(lab, 'gate=ablate.best(), baseline="good"')
    outcome = lab.run().red("No winner")
    assert outcome.report["studies"][0]["winner"] is None and len(lab.told()) < 1000
    assert sorted(filter(None, verdicts(outcome).values()))[-2:] == ["eliminated", "fail"]


def test_at_the_budget_it_names_the_leader_and_a_resumed_race_repeats_nothing(lab, how):
    race(lab, "gate=ablate.best(), cost=0.01")
    cut = lab.run("--ablate-budget", "5", *how).red(
        "stopped at its budget", "good leads at look 2", "Still in:"
    )
    standings = cut.report["studies"][0]["race"]
    assert "good" in standings["still_in"] and "bad" not in standings["still_in"]
    assert set(cut.verdicts) == {"incomplete"} and cut.report["studies"][0]["winner"] is None
    resumed = lab.run("--ablate-budget", "50", "--ablate-resume", *how).green("good won")
    assert len(lab.told()) == len({*lab.told()})
    assert resumed.comparisons == lab.run("--ablate-budget", "50").comparisons


def test_an_error_stops_the_race_and_eliminates_nobody(lab):
    race(lab)
    assert set(lab.outside(down=300).run().red("the server is down").verdicts) == {"incomplete"}
    lab.ablate("compare", ".ablate").red("INCOMPLETE")
    lab.outside().run("--ablate-resume").green("good won")


def test_a_candidate_that_fails_another_gate_cannot_win(lab):
    race(lab, 'gate=[ablate.best(), ablate.at_most("cost", 0.02)]', cases=1500)
    outcome = lab.run().green("fair won")
    (good,) = (c for c in outcome.comparisons if c["candidate"] == "good")
    assert (good["verdict"], good["reasons"]) == ("eliminated", ["cost is $0.05, and must be at most $0.02"])


def test_a_custom_gate_judges_the_leader_on_every_case(lab):
    lab.study(
        RACE.format(options="gate=ablate.best()", good=0.85, cases=200)
        + "@study.gate\ndef test_cheap(comparison):\n    assert comparison.cases < 200\n"
    )
    assert verdicts(lab.run().red("test_cheap"))["good"] == "fail"


def test_a_promotion_runs_the_winner_on_every_case_and_verifies(lab):
    race(lab, "gate=ablate.best(), max_seeds=2", cases=200)
    lab.run("--ablate-promote").green("good won")
    ran = Counter(line.split()[0] for line in {*lab.told()})
    assert (ran["good"], ran["bad"]) == (200, 20)
    lab.ablate("ledger", "verify").green()
    race(lab, "gate=ablate.best(), max_seeds=2, baseline=ablate.INCUMBENT", good=0.7, cases=200)
    lab.run().red("No winner")


def test_a_first_promotion_against_no_incumbent_stores_every_case(lab):
    race(lab, "gate=ablate.best(), max_seeds=1, baseline=ablate.INCUMBENT", cases=100)
    lab.run("--ablate-promote", "--ablate-reason", "first").green("good")
    assert len(lab.told()) == 700
    lab.ablate("ledger", "verify").green()


@pytest.mark.parametrize("sharded", [False, True], ids=["few groups", "shards"])
def test_where_there_can_be_no_race_everything_runs_and_the_leader_is_judged(lab, sharded):
    cases = 120 if sharded else 80
    race(lab, "gate=ablate.best(), max_seeds=1", good=0.95, cases=cases)
    for shard in ("1/2", "2/2") if sharded else ():
        lab.run("--ablate-shard", shard, "--ablate-dir", "shards").green()
    outcome = lab.run(*(["--ablate-merge", "shards"] if sharded else [])).green("good won")
    assert len(lab.told()) == 7 * cases and ("a race needs 100 groups" in outcome.text) is not sharded


def test_a_narrowed_race_is_red_and_one_case_can_be_looked_at(lab):
    race(lab, cases=100)
    lab.run("-k", "not bad").red("narrowed")
    lab.run("--ablate-case", "7").green("case 7")


def test_a_dry_run_counts_the_race_and_a_promotions_fresh_seeds(lab):
    race(lab, "gate=ablate.best(), cost=0.01")
    lab.run("--ablate-dry-run").green("planned: 2,800 trials, $28.00", "likely: 2,011 trials")
    lab.run("--ablate-dry-run", "--ablate-promote").green("likely: 2,811", "fresh seeds: 800 trials, $8.00")


CAPPED = """
    SKILL = {"base": 0.4, "cheap": 0.7, "dear": 0.95, "careless": 0.8, "poor": 0.1}
    gate = [ablate.best(), ablate.at_most("cost", 0.002), ablate.must_pass("golden")]
    study = ablate.Study("s", {name: name for name in SKILL}, gate=gate)

    @study.task([{"id": n, "golden": n % 10 == 0} for n in range(400)])
    def test_it(case, strategy, rng, trial):
        tell(strategy)
        trial.log(cost=0.006 if strategy == "dear" else 0.001)
        return strategy != "careless" if case["golden"] else rng.random() < SKILL[strategy]
"""


def test_a_candidate_that_another_gate_rules_out_is_not_paid_for_again(lab):
    lab.study(CAPPED)
    outcome = lab.run().green("cheap won", "dear could not win: cost is", "careless could not win:")
    ran = Counter(lab.told())
    assert (ran["dear"], ran["careless"], ran["cheap"]) == (40, 40, 400)
    frontier = {each["strategy"]: each["frontier"] for each in outcome.report["studies"][0]["ranking"]}
    assert frontier == {"cheap": True, "base": False, "dear": None, "careless": None, "poor": None}


def test_a_dry_run_takes_its_dollars_from_a_pilot_of_one_case(lab):
    lab.study(CAPPED)
    lab.run("--ablate-dry-run").green("no cost declared", "run one case first")
    lab.run("--ablate-case", "7").green()
    lab.run("--ablate-dry-run").green("planned: 2,000 trials, $4.00", "from the last run")


def test_a_race_that_ran_out_of_money_says_what_is_left_and_what_each_session_spent(lab):
    lab.study(CAPPED)
    lab.run("--ablate-budget", "0.5").red("trials are left: $")
    lab.run("--ablate-budget", "5", "--ablate-resume").green("This session spent $")


def test_a_stored_race_cannot_be_judged_with_other_candidates(lab):
    race(lab)
    lab.run().green()
    for options in (["--candidate", "bad"], ["--control", "good"]):
        assert "Traceback" not in lab.ablate("compare", ".ablate", *options).red("stopped early").text
