"""Top-ups, early stopping, findings and custom gates, through real sessions."""

import pytest

NOISY = """
study = ablate.Study("s", {{"old": 0, "new": 1}}, {options})
CASES = [{{"id": n, "topic": "refunds" if n < 10 else "other"}} for n in range(80)]

@study.task(CASES, capability="topic")
def test_it(case, strategy, rng, trial):
    tell(case["id"], strategy, trial.seed)
    trial.log(cost=0.01)
    chance = (0.9, 0.6)[strategy] if case["topic"] == "refunds" else (0.3, 0.9)[strategy]
    return rng.random(2)[strategy] < chance
"""


def test_top_ups_are_the_same_serially_under_xdist_and_after_a_merge(lab):
    lab.study(NOISY.format(options=""))
    serial = lab.run().red("refunds fell from", "top-ups")
    assert [(c["name"], c["seeds"] > 1) for c in serial.comparisons[0]["capabilities"]] == [
        ("other", False),
        ("refunds", True),
    ]
    assert serial.verdicts == ["fail"]
    assert len(lab.told()) == len({*lab.told()}) == serial.comparisons[0]["trials"]
    assert lab.run("-n", "2").comparisons == serial.comparisons
    for shard in ("1/2", "2/2"):
        lab.run("--ablate-shard", shard, "--ablate-dir", "shards").green()
    assert lab.run("--ablate-merge", "shards").comparisons == serial.comparisons


def test_a_top_up_stops_at_the_budget_and_resumes(lab):
    lab.study(NOISY.format(options="cost=0.01, gate=ablate.no_regression()"))
    assert lab.run("--ablate-budget", "1.85").red("budget").verdicts == ["incomplete"]
    assert 160 < len(lab.told()) <= 185
    lab.ablate("compare", lab.runs()[0]).red("INCOMPLETE")
    resumed = lab.run("--ablate-resume", "--ablate-budget", "100")
    assert len(lab.told()) == len({*lab.told()})
    assert resumed.verdicts == ["fail"]
    assert resumed.comparisons == lab.run("--ablate-budget", "100").comparisons


LARGE = """
study = ablate.Study("s", {"old": 0, "new": 1})
SEEN = []

@study.task([{"id": n} for n in range(2400)])
def test_it(case, strategy, rng):
    tell(case["id"])
    if os.environ.get("DIE") == str(len(SEEN)):
        os._exit(9)
    SEEN.append(case)
    time.sleep(0.0003)
    luck, gain = rng.random(), float(os.environ["GAIN"])
    return luck < 0.3 and (luck < 0.15 + gain / 2) == strategy or luck > 0.5
"""


@pytest.mark.parametrize(("gain", "verdict"), [(0.1, "pass"), (-0.1, "inconclusive")])
def test_early_stopping_is_the_same_serially_and_under_xdist(lab, gain, verdict):
    lab.study(LARGE)
    serial = lab.run("--ablate-early-stop", GAIN=gain).says("saved by stopping early")
    assert (serial.verdicts, serial.status) == ([verdict], int(verdict != "pass"))
    assert len(lab.told()) <= 0.4 * 4800
    assert lab.ablate("compare", lab.runs()[0]).status == serial.status
    lab.ablate("compare", lab.runs()[0], "--gate", "no-regression").red("cannot settle this one")
    spread = lab.run("--ablate-early-stop", "-n", "2", GAIN=gain).says("saved by stopping early")
    assert (spread.comparisons, spread.status) == (serial.comparisons, serial.status)


def test_early_stopping_resumes_to_the_same_look(lab):
    lab.study(LARGE)
    lab.run("--ablate-early-stop", GAIN=0.07, DIE=600).red()
    resumed = lab.run("--ablate-early-stop", "--ablate-resume", GAIN=0.07).green("stopped early")
    assert resumed.comparisons == lab.run("--ablate-early-stop", GAIN=0.07).comparisons


def test_a_helpful_a_dormant_and_a_bypassed_component(lab):
    lab.study("""
        def pipeline(enabled):
            def answer(text, trial):
                if "lowercase" in enabled:
                    trial.touch("lowercase")
                    text = text.lower()
                if "strip" in enabled:
                    trial.touch("strip")
                    text = text.strip()
                if "translate" in enabled and not text.isascii():
                    trial.touch("translate")
                    text = "?"
                return text
            return answer

        study = ablate.Study("s", ablate.leave_one_out(pipeline, ["lowercase", "strip", "translate"]))

        @study.task([{"text": f"Word{n}" if n % 2 else f"word{n}"} for n in range(40)])
        def test_it(case, strategy, trial):
            output = strategy(case["text"], trial)
            return ablate.Result(output == case["text"].lower(), output=output)
    """)
    (study,) = lab.run().green("identical outputs").report["studies"]
    found = {effect["name"]: effect["finding"] for effect in study["effects"]}
    assert found == {"lowercase": "helps", "strip": "dormant", "translate": "bypassed"}


def test_a_two_line_gate_on_a_preference_and_a_count_shows_the_values(lab):
    lab.study("""
        study = ablate.Study("s", {"off": 10, "on": 4}, gate=None)
        CASES = [{"id": n} for n in range(20)]

        @study.task(CASES)
        def test_graduates(case, strategy):
            return ablate.Result(None, metrics={"graduated": case["id"] < strategy})

        @study.pairwise(CASES)
        def test_prefers(case, baseline, candidate):
            return 0.75

        @study.gate
        def test_rule(comparison):
            assert comparison["preference"].delta >= 0.01
            assert comparison["graduated"].ratio >= 0.5
    """)
    assert lab.run().red("0.4 >= 0.5", "graduated: on 0.2 vs off 0.5").verdicts == ["fail"]
