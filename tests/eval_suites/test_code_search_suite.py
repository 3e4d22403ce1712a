from pathlib import Path

from eval_suites.stdlib_pairs import AREAS, split_words, stdlib_pairs


def test_an_answer_does_not_hold_its_query():
    pair = next(pair for pair in stdlib_pairs() if pair.id == "textwrap.dedent")
    assert pair.query.startswith("Remove any common leading whitespace") and pair.query not in pair.code
    assert pair.code.startswith("def dedent(") and "return" in pair.code


def test_identifiers_split():
    assert split_words("parseHTTPHeader(read_line2)") == ["parse", "http", "header", "read", "line", "2"]


def test_the_study_reaches_a_verdict(lab):
    outcome = lab.run(
        Path(__file__).parents[2] / "eval_suites/code_search", f"--ablate-dir={lab.scratch}/runs"
    )
    candidate, control = outcome.comparisons
    assert candidate["verdict"] in ("pass", "fail", "inconclusive") and control["verdict"] is None
    assert candidate["cases"] > 2000 and {each["name"] for each in candidate["capabilities"]} == set(AREAS)
