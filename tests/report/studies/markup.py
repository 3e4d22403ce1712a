"""Names, ids and outputs that would act in a page, a comment, a terminal or a spreadsheet."""

import pytest_ablate as ablate

MARKUP = [
    "<script>document.title='ran'</script>",
    "<img src=x onerror=\"document.title='ran'\">",
    "</script></details></table><!--",
    "\x1b[2J\x1b]0;title\x07\x9b31m\r\u202e",
    "[link](https://example.invalid) ![a](b) www.example.invalid",
    "@someone #1 :tada: $x^2$ **bold** _it_ `code` | cell",
    "=1+1",
    "::error::made up",
    "[bold red]rich[/] {{ 7 * 7 }}",
]
CASES = [
    {"id": text, "kind": text, "text": text, "lost": True}
    if copy == 0
    else {"id": f"{i}-{copy}", "kind": text}
    for i, text in enumerate(MARKUP)
    for copy in range(2)
]

study = ablate.Study(
    "<b>study</b> | @team",
    strategies={"<i>old</i>": "old", "*new* \x1b[31m": "new", "# gone": "gone"},
    exclude={"# gone": MARKUP[1]},
    slices=["kind"],
    max_seeds=1,
)


@study.task(CASES, capability="kind")
def test_text(case, strategy):
    return ablate.Result(
        strategy == "old" or "lost" not in case,
        output=f"{strategy}\n{case['kind']}\n\ud800",
        metrics={"<u>metric</u>": 1},
    )
