import dataclasses
import html
import re

from markdown_it import MarkdownIt

from pytest_ablate.report import markdown
from tests.report.studies.markup import MARKUP

OURS = {"h2", "h3", "p", "ul", "li", "strong", "code", "pre", "details", "summary"}
OURS |= {"table", "thead", "tbody", "tr", "th", "td"}


def rendered(text):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)


def test_the_verdict_comes_first_and_details_are_folded(router):
    assert router.markdown.startswith("### ❌ router: FAIL\n")
    seen, _, folded = router.markdown.partition("<details>")
    assert "**FAIL**" in seen and "refunds fell from" in seen and "--ablate-case" in seen
    assert "| refunds | 60 |" in folded and "breaks rules 2 and 3" in folded
    assert rendered(router.markdown).count("<table>") == 5


def test_users_text_stays_text(markup):
    page = rendered(markup.markdown)
    assert set(re.findall(r"<([\w!]+)", page)) <= OURS
    assert page.count("<details>") == page.count("</details>") == 1
    # GitHub also links and mentions in plain text, but not in code.
    prose = re.sub(r"<(code|pre)>.*?</\1>", "", page, flags=re.S)
    assert not re.search(r"@|#\d|:tada:|www\.|https:|\$x|\x1b", prose)
    words = html.unescape(re.sub(r"<.*?>", "", page))
    assert [text for text in MARKUP if text.isprintable() and text not in words] == []


def test_a_report_too_long_for_a_comment_keeps_its_failures(router, ablations):
    report = router.report()
    many = dataclasses.replace(report, studies=ablations.report().studies * 200 + report.studies)
    text = markdown.render(many)
    assert 50_000 < len(text.encode()) < 65_536
    assert text.startswith("## ❌ 401 studies: FAIL\n\n- FAIL: router\n")
    assert "refunds fell from" in text
    assert "left out to fit a comment" in text


def test_the_job_summary_is_added_to(lab):
    lab.study("""
        study = ablate.Study("tiny", {"a": 0.5, "b": 1}, gate=None)

        @study.task
        def test_it(strategy):
            return strategy
    """)
    (summary := lab.scratch / "summary.md").write_text("An earlier step")
    lab.run("-n2", GITHUB_STEP_SUMMARY=summary).green()
    assert summary.read_text().startswith("An earlier step\n")
    assert summary.read_text().count("tiny") == 1
