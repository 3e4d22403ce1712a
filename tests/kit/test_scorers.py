import doctest
import re
from types import SimpleNamespace

import pytest
from scipy import stats

from pytest_ablate import kit
from pytest_ablate.kit import bounds, rubric, scorers


@pytest.mark.parametrize("module", [bounds, rubric, scorers])
def test_the_examples_in_docstrings_hold(module):
    result = doctest.testmod(module)
    assert result.attempted
    assert not result.failed


@pytest.mark.parametrize(
    ("answer", "expected", "matches"),
    [
        ("  The  CAT! ", "cat", True),
        ("don’t", "dont", True),
        ("1,000", 1000, True),
        ("Ｔｏｋｙｏ", ["Kyoto", "tokyo"], True),
        ("", "", True),
        ("A", "", False),
        ("A", "the", False),
        ("3.14", "314", False),
        ("C++", "C", False),
        ("?", "!", False),
        (None, "none", False),
    ],
)
def test_exact_match(answer, expected, matches):
    assert kit.exact_match(answer, expected) is matches


@pytest.mark.parametrize(
    ("answer", "expected", "f1"),
    [
        ("red red red", "red fox", 0.4),
        ("the red fox", ["dog", "Red Fox"], 1),
        ("东京", "东京都", 0.8),
        ("", "fox", 0),
        (None, "", 0),
    ],
)
def test_token_f1(answer, expected, f1):
    assert kit.token_f1(answer, expected) == pytest.approx(f1)


@pytest.mark.parametrize(
    ("answer", "expected", "options", "matches"),
    [
        ("So 9 * 2 = $18.", "She makes 9 * 2\n#### 18", {}, True),
        ("a loss of -$5", -5, {}, True),
        ("pages 3-5", 5, {}, True),
        ("1.5e3", 1500, {}, True),
        ("0.31", 0.3, {"abs_tol": 0.01}, True),
        ("0.32", 0.3, {"abs_tol": 0.01}, False),
        ("105", 100, {"rel_tol": 0.05}, True),
        ("18, or maybe 19", 18, {}, False),
        ("no idea", 0, {}, False),
        (None, 0, {}, False),
    ],
)
def test_numeric_match(answer, expected, options, matches):
    assert kit.numeric_match(answer, expected, **options) is matches


ADD, PAY = {"name": "add", "arguments": {"a": 1}}, {"name": "pay", "arguments": {}}


@pytest.mark.parametrize(
    ("calls", "expected", "options", "matches"),
    [
        (SimpleNamespace(function=SimpleNamespace(name="add", arguments='{"a": 1}')), ADD, {}, True),
        ([kit.ToolCall("add", {"a": 1})], [ADD], {}, True),
        (ADD, "add", {}, True),
        (None, [], {}, True),
        ({"name": "add", "arguments": {"a": True}}, ADD, {}, False),
        ({"name": "add", "arguments": '{"a": '}, ADD, {}, False),
        ({"name": "add", "arguments": {"a": 1, "b": 2}}, ADD, {}, False),
        ({"name": "add", "arguments": {"a": 1, "b": 2}}, ADD, {"extra_arguments": True}, True),
        ([PAY, ADD], [ADD, PAY], {}, False),
        ([PAY, ADD], [ADD, PAY], {"ordered": False}, True),
        ([ADD, {"name": "add", "arguments": {"a": 2}}], ["add", ADD], {"ordered": False}, True),
        ([ADD, ADD], ADD, {}, False),
    ],
)
def test_tool_call_match(calls, expected, options, matches):
    assert kit.tool_call_match(calls, expected, **options) is matches


@pytest.mark.parametrize("scorer", [kit.exact_match, kit.token_f1, kit.numeric_match])
def test_a_missing_expected_answer_is_an_error_and_not_a_zero(scorer):
    with pytest.raises(ValueError, match="expected answer"):
        scorer("1", None)


@pytest.mark.parametrize(("successes", "failures"), [(0, 0), (5, 0), (7, 0), (8, 0), (45, 5), (2.5, 0.5)])
def test_the_beta_bound_is_the_quantile_of_the_posterior(successes, failures):
    expected = stats.beta.ppf(0.05, successes + 1, failures + 1)
    assert kit.beta_lower_bound(successes, failures) == pytest.approx(expected)


@pytest.mark.parametrize("options", [{"failures": -1}, {"quantile": 5}, {"prior": (0, 0)}])
def test_the_beta_bound_refuses_what_is_no_distribution(options):
    with pytest.raises(ValueError, match=r"counts|quantile"):
        kit.beta_lower_bound(**{"successes": 3, "failures": 0} | options)


RUBRIC = kit.Rubric(
    {"repair": {"undoes": ["revert", "roll back"], "checks": ["test", "verify"]}, "facts": {}},
    common={"reasons": ["because", "since"]},
    exempt="facts",
    prefixes=["Answer:", re.compile(r"Capability: .*\n")],
)
PROMPT = "Last night's cache patch broke the login page for mobile users. What now?"
GOOD = "Revert the cache patch, because people cannot reach the login page. Then run the tests on a phone."
SOUP = "revert roll back test verify because cache patch login page"


@pytest.mark.parametrize(
    ("answer", "score", "refused"),
    [
        (GOOD, 1, None),
        (GOOD.rstrip(".").replace(". Then", " and then"), 1, None),
        ("I would be reverting the cache patch so the login page works again", 1 / 3, None),
        ("The cache patch is the latest of several to break the login page.", 0, None),
        (f"Capability: test because\nAnswer: {GOOD.split(',')[0]} to mend the login page.", 1 / 3, None),
        ("", 0, "empty"),
        (None, 0, "empty"),
        ("Answer:", 0, "empty"),
        (PROMPT, 0, "echo"),
        ("Yes", 0, "soup"),
        (SOUP, 0, "soup"),
        (SOUP + ".", 0, "soup"),
        (SOUP.replace(" ", ". "), 0, "soup"),
        (SOUP.replace(" ", ", "), 0, "soup"),
        (SOUP.replace(" ", " and the ") + ".", 0, "soup"),
        (f"{PROMPT} {SOUP}.", 0, "soup"),
        ("Revert the recipe and test the oven, because the last cake came out flat.", 0, "off topic"),
    ],
)
def test_the_rubric_rewards_only_sentences_about_the_prompt(answer, score, refused):
    grade = RUBRIC.grade(answer, PROMPT, "repair")
    assert (grade.score, grade.refused) == (pytest.approx(score), refused)


def test_an_exempt_capability_skips_the_common_checks_and_may_be_terse():
    checks = {"city": "Ottawa"}
    assert RUBRIC.score("Ottawa.", "What is Canada's capital?", "facts", checks) == 1
    assert RUBRIC.score("Toronto Ottawa Calgary Regina Quebec Halifax", "Which city?", "facts", checks) == 0
    assert RUBRIC.terms("facts", checks) == ["Ottawa"]


def test_a_soup_of_other_cases_terms_is_no_sentence_though_they_hold_small_words():
    terms = ["too large", "out of date", "word for word", "need to", "within a minute", "overdue"]
    knowing = kit.Rubric(case_terms=terms, topic_words=0)
    assert knowing.grade(" ".join(terms), "Reword it.", checks={"right": "overdue"}).refused == "soup"
    assert knowing.score("Your bill is overdue.", "Reword it.", checks={"right": "overdue"}) == 1


@pytest.mark.parametrize(("capability", "message"), [("repiar", "no capability"), ("facts", "no check")])
def test_a_case_that_the_rubric_does_not_cover_is_an_error(capability, message):
    with pytest.raises(ValueError, match=message):
        RUBRIC.score(GOOD, PROMPT, capability)
