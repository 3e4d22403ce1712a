def test_the_starter_study_runs_to_a_verdict(lab):
    lab.ablate("init").green("pytest --ablate evals")
    outcome = lab.run()
    assert outcome.verdicts[0] in ("pass", "fail", "inconclusive") and outcome.comparisons[0]["cases"] == 36


def test_nothing_is_overwritten(lab):
    mine = lab.write("evals/tickets.csv", "mine")
    assert lab.ablate("init").red("tickets.csv exists").status == 2
    assert [path.read_text() for path in mine.parent.iterdir()] == ["mine"]


def test_in_a_repository_the_starter_gates_against_its_main_branch(lab):
    lab.git("init", "-b", "master")
    lab.git("commit", "--allow-empty", "-m", "Start")
    lab.ablate("init").green("Commit it", "Until that commit is on master")
    lab.git("add", "evals")
    lab.git("commit", "-m", "The router")
    lab.run("evals").green("no file that is known to be the system's has changed since master")
    lab.ablate("init", "--variants", "more").green("pytest --ablate more")
    assert "whole-words" in (lab.path / "more/test_router.py").read_text()
