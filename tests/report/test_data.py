import json

from pytest_ablate.report import data

FIELDS = """study baseline candidate metric cases groups baseline_value candidate_value delta low high p
p_adjusted wins losses trials errors metrics capabilities verdict reasons"""


def test_comparisons_have_the_promised_fields_and_candidates_come_first(router):
    document = router.outcome.report
    assert (document["format"], document["verdict"]) == (1, "fail")
    assert [c["candidate"] for c in document["comparisons"]] == ["tfidf", "coin", "leaky"]
    for comparison in document["comparisons"]:
        assert comparison.keys() >= set(FIELDS.split())
    capabilities = document["comparisons"][0]["capabilities"]
    assert [c["name"] for c in capabilities if c["breach"]] == ["refunds"]
    assert capabilities[0].keys() >= {"baseline_value", "candidate_value", "delta"}


def test_the_confusion_matrix_counts_the_stored_trials(router):
    confusion = router.outcome.comparisons[0]["confusion"]
    gold, pred = map(confusion["labels"].index, ["refunds", "other"])
    trials = [(t["strategy"], t["gold"], t["pred"]) for t in router.lab.trials()]
    assert confusion["candidate"][gold][pred] == trials.count(("tfidf", "refunds", "other")) > 0


def test_an_unbounded_end_is_null_and_text_is_kept_as_it_is(markup):
    comparison = markup.outcome.comparisons[0]
    assert {(part["low"], part["high"]) for part in comparison["slices"]} == {(None, None)}
    assert comparison["candidate"] == "*new* \x1b[31m"
    text = data.render(markup.report())
    assert text.isascii() and "\x1b" not in text
    json.loads(text, parse_constant=lambda name: 1 / 0)
