import pytest

STUDY = """
study = ablate.Study("s", cost={"old": 0.01, "new": 0.03}, tokens=100, max_seeds=3)

for name, score in (("old", 0.25), ("new", 0.75)):
    @study.strategy(name=name)
    def model(score=score):
        tell("built", name="builds")
        return score

@study.task([{"id": i} for i in range(50)], concurrency=4, retries=1)
async def test_it(strategy, trial):
    await asyncio.sleep(0.001)
    cost = strategy / 25 * float(os.environ.get("MARKUP", 1))
    tell(cost)
    trial.log(cost=cost)
    return strategy
"""


@pytest.fixture(autouse=True)
def _study(lab):
    lab.study(STUDY)


def paid(lab):
    return round(sum(map(float, lab.told())), 6)


@pytest.mark.parametrize("how", [(), ("-n2",)], ids=["serial", "xdist"])
class TestSpending:
    def test_a_dry_run_builds_nothing(self, lab, how):
        outcome = lab.run("--ablate-dry-run", *how)
        outcome.green(
            "planned: 100 trials, 10,000 tokens, $2.00", "at worst: 600 trials, 60,000 tokens, $12.00"
        )
        assert not lab.told("builds") and not lab.runs()

    def test_no_budget_spends_nothing_and_ends_red(self, lab, how):
        lab.run(*how).red("no budget", "$2.00", "--ablate-budget")
        lab.run(*how, "--ablate-gate=none").red("no budget")
        assert not lab.told("builds") and not lab.told()

    def test_a_run_stops_at_its_budget_and_resumes(self, lab, how):
        assert lab.run(*how, "--ablate-budget=0.5").red("budget of $0.50").verdicts == ["incomplete"]
        assert 0.4 < paid(lab) <= 0.5
        assert lab.run(*how, "--ablate-budget=2", "--ablate-resume").green().verdicts == ["pass"]
        assert paid(lab) == 2


def test_one_case_needs_a_budget_too(lab):
    lab.run("--ablate-case=3").red("no budget")


def test_a_budget_of_exactly_the_estimate_is_enough(lab):
    lab.write("pyproject.toml", "[tool.ablate]\nbudget = 2\n")
    lab.run().green("$2.00")


def test_an_estimate_that_is_too_low_is_corrected_by_real_costs(lab):
    lab.run("--ablate-budget=2", MARKUP=10).red("budget of $2.00")
    assert 1.5 < paid(lab) <= 2


def test_a_budget_holds_for_a_study_that_declares_no_cost(lab):
    lab.study(STUDY.replace('cost={"old": 0.01, "new": 0.03}, ', ""))
    lab.run("--ablate-budget=0.5").red("budget of $0.50")
    assert paid(lab) <= 0.5
