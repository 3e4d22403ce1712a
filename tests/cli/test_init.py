def test_the_starter_study_runs_to_a_verdict(lab):
    lab.ablate("init").green("pytest --ablate evals")
    outcome = lab.run()
    assert outcome.verdicts[0] in ("pass", "fail", "inconclusive") and outcome.comparisons[0]["cases"] == 36


def test_nothing_is_overwritten(lab):
    mine = lab.write("evals/tickets.csv", "mine")
    assert lab.ablate("init").red("tickets.csv exists").status == 2
    assert [path.read_text() for path in mine.parent.iterdir()] == ["mine"]
