import csv
import json
import random
import subprocess

import pytest

from pytest_ablate.cli import main

DISTINCT = [
    "How do I reset a forgotten password?",
    "Summarise the causes of the French Revolution.",
    "My parcel arrived soaked and the box was torn.",
    "Write a haiku about the first frost of autumn.",
    "Which planet has the longest day?",
    "Explain recursion to a child who likes nesting dolls.",
    "Convert this recipe so that it needs no eggs.",
    "Is it safe to run a generator inside a garage?",
]
ESSAY = (
    "A courier leaves the depot at dawn with a full van and drives north along the coast road, stopping at "
    "every village to hand over parcels before she turns inland at noon and climbs towards the last farm"
)


@pytest.fixture
def audit(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder of its own, and gives the cases of each finding, by kind."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main(["audit", *map(str, arguments), "--json", "-"])
        run.report = json.loads(capsys.readouterr().out)
        assert status == bool(run.report["findings"])
        found = {}
        for finding in run.report["findings"]:
            assert finding["advice"]
            found.setdefault(finding["kind"], []).append(finding["cases"] or finding["message"])
        return found

    return run


def save(rows, name="cases.jsonl"):
    """A text stands for a row, and rows are numbered from 0."""
    with open(name, "w") as file:  # noqa: PTH123
        for number, row in enumerate(rows):
            print(
                json.dumps({"id": str(number), **({"text": row} if isinstance(row, str) else row)}), file=file
            )
    return name


@pytest.mark.parametrize(
    ("kind", "texts"),
    [
        ("duplicate", ["Where is my card?", " where  is my\nCARD?"]),
        ("clone", ["What is 2 + 3?", "What is 41 + 1,000.5?"]),
        (
            "clone",
            [f"Name the largest river that flows through the {x} and its source." for x in ESSAY.split()[:4]],
        ),
        (
            "clone",
            [
                f"{who} buys {count} {fruit} and gives half of them to {other} on the way home."
                for who, count, fruit, other in [
                    ("Ann", 4, "pears", "Bo"),
                    ("Cy", 8, "figs", "Di"),
                    ("Ed", 6, "limes", "Flo"),
                ]
            ],
        ),
        ("near-duplicate", ["Where is my top-up?", "Where is my top up"]),
        ("near-duplicate", [ESSAY, ESSAY.replace("at dawn", "very early").replace("parcels", "the post")]),
        (
            "near-duplicate",
            [
                "请把下面这段关于天气变化的长句子翻译成英文并且解释其中的语法",
                "请把下面这段关于天气变化的长句子翻译成英文并解释其中的语法",
            ],
        ),
    ],
)
def test_finds_cases_that_are_alike_unless_they_share_a_group(audit, kind, texts):
    assert audit(save(texts + DISTINCT), "--text", "text") == {kind: [[str(n) for n in range(len(texts))]]}
    rows = [{"text": text, "family": "one" if text in texts else text} for text in texts + DISTINCT]
    assert audit(save(rows), "--text", "text", "--group", "family") == {}


@pytest.mark.parametrize(
    "texts",
    [
        DISTINCT,
        [f"{ESSAY}. {ESSAY[::-1]}. Now answer: {text}" for text in DISTINCT],
        [f"When will my card {verb}?" for verb in ("arrive", "expire", "work")],
        ["What is 2 + 3?", "What is 2 ^ 3?"],
        ["Hello"],
        ["1 2", "3 4", "5 6"],
        ["?", "\ud83d", "\x1b[2J"],
    ],
)
def test_distinct_cases_pass_whatever_instruction_they_share(audit, texts):
    assert audit(save(texts), "--text", "text") == {}


def test_finds_edited_copies_among_thousands_that_share_every_word_pair(audit):
    rng = random.Random(0)
    vocabulary = [a + b for a in "bcdfghjklm" for b in ("a", "e", "i", "o", "u")]
    texts = [rng.choices(vocabulary, k=50) for _ in range(3000)]
    texts += [[*text[:10], "new", *text[11:30], *text[31:]] for text in texts[:100]]
    found = audit(save(map(" ".join, texts)), "--text", "text")
    assert found.keys() == {"near-duplicate"}
    assert all(int(two) - int(one) == 3000 for one, two in found["near-duplicate"])
    assert len(found["near-duplicate"]) >= 95


def test_finds_cases_in_training_data_under_any_field(audit):
    rows = [
        {"q": DISTINCT[1].upper(), "a": "Bread."},
        {"q": f"Here is a worked example for you to learn from. {ESSAY}. The answer is four.", "a": "Four."},
        {"q": "Something else entirely.", "a": "Yes."},
    ]
    found = audit(save([*DISTINCT, " ".join(ESSAY.split()[:16])]), "--train", save(rows, "train.jsonl"))
    assert found == {"overlap": [["1"]], "near-overlap": [["8"]]}
    assert "train.jsonl, line 1" in audit.report["findings"][0]["details"][0]


def test_finds_prompts_that_give_away_their_answer_or_terms(audit):
    rows = [
        {"text": "Paris is lovely. What is the capital of France?", "answer": "paris"},
        {"text": "What is six times seven? (The answer is 42.)", "answer": 42},
        {"text": "Which part of a comparison is hardest?", "answer": "Paris"},
        {"text": "Take 2 away from 4.", "answer": "2"},
        {"text": "Is ice cold? Say yes or no.", "answer": "yes"},
        {"text": "Pick the metal. A) wood B) iron", "answer": "iron"},
        {"text": "Describe the risks, and how rolling back works.", "terms": ["risk", "owner"]},
        {"text": "Describe a brisk walk.", "terms": "risk; owner"},
    ]
    found = audit(save({"answer": None, "terms": None} | row for row in rows), "--text", "text")
    assert found == {"answer-in-prompt": [["0", "1"]], "terms-in-prompt": [["6"]]}


def test_a_prompt_that_lists_every_label_gives_none_away(audit):
    rows = [
        {"text": f"Happy or sad? {text}", "answer": ["happy", "sad"][n % 2]}
        for n, text in enumerate(DISTINCT)
    ]
    assert audit(save(rows)) == {}


def test_finds_small_capabilities_and_retrieval_across_them(audit):
    rows = [{"text": text, "kind": "big", "got": ["big", "generic"]} for text in DISTINCT]
    rows[7] |= {"kind": "small"}
    found = audit(save(rows), "--capability", "kind", "--retrieved", "got")
    assert found == {"retrieval": [["7"]], "too-small": [["7"]]}
    assert audit("cases.jsonl", "--capability", "kind", "--retrieved", "got", "--allow", "7") == {}
    assert audit("cases.jsonl", "--capability", "kind", "--allow", "small") == {}
    assert audit("cases.jsonl", "--capability", "kind", "--skip", "size") == {}


def test_finds_capabilities_at_either_end_of_the_scale(audit, tmp_path):
    (tmp_path / "r.csv").write_text("case,capability,old,new\na,easy,1,1\nb,hard,0,0\nc,fair,0,1\n")
    assert audit(save(DISTINCT), "--results", "r.csv") == {"floor": [["b"]], "saturated": [["a"]]}


@pytest.mark.parametrize("in_git", [False, True])
def test_finds_malformed_files_across_a_repository(audit, tmp_path, in_git):
    files = {
        "a/cut.jsonl": '{"id": 1, "text": "a"}\n{"id": 2, "te',
        "a/b/ids.csv": "id,text\nx,one\nx,two\n",
        "gap.json": json.dumps([{"text": "a", "label": 1}] * 10 + [{"text": "b"}]),
        "fine.csv": "id,text\nx,one\n",
        "tsconfig.json": "{ // not a case file\n}",
        "node_modules/theirs.csv": "",
        "ignored/scratch.csv": "",
        ".gitignore": "ignored\n",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_text(content)
    if in_git:
        subprocess.run(["git", "init", "-q"], check=True)
    ids, cut, gap = audit(".", *["--allow", "ignored/*"] * (not in_git))["malformed"]
    assert ids == "a/b/ids.csv, line 3: the id is that of an earlier row ('x')."
    assert cut.startswith("a/cut.jsonl, line 2: not valid JSON")
    assert gap.startswith("gap.json, record 11: the field 'label' is missing")


def test_compares_the_files_of_a_folder_with_each_other(audit):
    save(DISTINCT[:4], "a.jsonl")
    save([*DISTINCT[4:], DISTINCT[0], ""], "b.jsonl")
    found = audit(".", "--text", "text")
    assert found == {"malformed": [["b.jsonl: 5"]], "duplicate": [["a.jsonl: 0", "b.jsonl: 4"]]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("cases.jsonl --text txet", "No case has the field 'txet'"),
        ("cases.jsonl --answer gold", "No case has the field 'gold'"),
        ("cases.jsonl --group family", "no field 'family'"),
        ("cases.jsonl --id key", "no field 'key'"),
        ("cases.jsonl --skip dups", "no check 'dups'"),
        ("cases.jsonl --train absent.csv", "absent.csv does not exist"),
        ("cases.jsonl --train absent.doc", "absent.doc does not exist"),
        ("absent.csv", "absent.csv does not exist"),
        (". --text txet", "no case file with the field 'txet'"),
    ],
)
def test_bad_input_exits_with_2(audit, capsys, arguments, message):
    save(DISTINCT)
    assert main(["audit", *arguments.split()]) == 2
    assert message in capsys.readouterr().err


def test_the_terminal_shows_cases_and_advice_and_no_escapes(audit, capsys):
    assert main(["audit", save([{"id": f"\x1b[2J{n}", "text": "\x1b[31mSame"} for n in range(2)])]) == 1
    out = capsys.readouterr().out
    assert "\x1b" not in out
    assert r"\x1b[2J1: \x1b[31mSame" in out
    assert "What to do: Keep one" in out


def test_arc_has_two_sets_of_ten_clones_and_nothing_else(audit, data):
    clones = [[f"{name}_{number:03}" for number in range(1, 11)] for name in ("quant", "reason")]
    assert audit(data / "arc_items" / "tasks.jsonl", "--text", "prompt") == {"clone": clones}


def test_seven_banking77_test_rows_occur_in_train(audit, data):
    test, train = (data / "banking77" / f"{name}.csv" for name in ("test", "train"))
    texts = {
        path: [
            " ".join(row["text"].lower().split()) for row in csv.DictReader(path.read_text().splitlines(True))
        ]
        for path in (test, train)
    }
    seen = set(texts[train])
    expected = [f"row {number}" for number, text in enumerate(texts[test], 1) if text in seen]
    assert len(expected) == 7
    assert audit(test, "--text", "text", "--train", train)["overlap"] == [expected]


@pytest.mark.parametrize(
    ("name", "options", "pair"),
    [
        # The same three lockers, with one size given and another asked for.
        ("gsm8k", "--text question", ["test-0418", "test-0558"]),
        # One docstring, for triples that sum to zero and for pairs that do.
        ("humaneval", "--text prompt --answer canonical_solution", ["HumanEval/40", "HumanEval/43"]),
    ],
)
def test_clean_benchmarks_have_one_true_finding(audit, data, name, options, pair):
    assert audit(data / name / "tasks.jsonl", *options.split()) == {"near-duplicate": [pair]}
