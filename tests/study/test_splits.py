import json
import random
import re
from collections import Counter, defaultdict
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pytest_ablate as ablate
from tests.ledger.damage import damaged

PAIRS = ablate.connected("query", "code")


def pairs(count, start=0):
    """Each two share their code."""
    return [
        {"id": f"c{i}", "query": f"ask {i}", "code": f"code {i // 2}", "label": i % 2}
        for i in range(start, start + count)
    ]


def places(splits):
    return {case["id"]: name for name, split in splits.items() for case in split}


def partition(groups):
    members = defaultdict(set)
    for row, group in enumerate(groups):
        members[group].add(row)
    return sorted(map(sorted, members.values()))


@given(st.lists(st.tuples(st.sampled_from("abcdefgh"), st.sampled_from("stuvwxyz")), min_size=1, max_size=12))
def test_groups_are_the_transitive_closure_of_shared_keys(keys):
    expected = list(range(len(keys)))
    for _ in keys:
        for i, one in enumerate(keys):
            expected[i] = min(expected[j] for j, other in enumerate(keys) if set(one) & set(other))
    cases = [{"query": query, "code": code} for query, code in keys]
    groups = PAIRS.groups(cases)
    assert partition(groups) == partition(expected)
    assert PAIRS.groups(cases[::-1]) == groups[::-1]


@pytest.mark.parametrize(
    ("one", "other", "joined"),
    [
        ("Sort a  List\r\n", " sort a\tlist", True),
        ("café", "CAFE\u0301", True),
        ("ﬁle\u00a0name", "file name", True),
        (7, "7", True),
        (7.0, 7, True),
        (["a", "b"], ["B", "c"], True),
        ("\ud800", "\ud800", True),
        ("sort a list", "sort alist", False),
        ("", " ", False),
        (None, None, False),
        (float("nan"), float("nan"), False),
        ([], [], False),
    ],
)
def test_keys_are_normalised_and_empty_ones_join_nothing(one, other, joined):
    groups = PAIRS.groups([{"query": one, "code": "x"}, {"query": other, "code": "y"}])
    assert (groups[0] == groups[1]) is joined


def test_text_joins_across_fields_and_numbers_only_within_a_key():
    texts = [{"a": "why", "b": "how"}, {"a": "how", "b": "when"}]
    numbers = [{"a": 1, "b": 2}, {"a": 2, "b": 3}]
    assert len(set(ablate.connected("a", "b").groups(texts))) == 1
    assert len(set(ablate.connected("a", "b").groups(numbers))) == 2
    assert len(set(ablate.connected(lambda case: [case["a"], case["b"]]).groups(numbers))) == 1


def test_cases_may_be_objects_or_lack_a_field():
    cases = [SimpleNamespace(query="a", code="x"), SimpleNamespace(code="x"), SimpleNamespace(other=1)]
    first, second, third = PAIRS.groups(cases)
    assert first == second is not None
    assert third is None


def test_a_wrong_key_is_named():
    with pytest.raises(ablate.InputError, match=r"'cod', which no case has\. The fields are: id, query"):
        ablate.connected("query", "cod").groups(pairs(4))
    with pytest.raises(ablate.InputError, match=r"Case 2: a key of connected\(\) raised ZeroDivisionError"):
        ablate.connected(lambda case: 1 / (1 - case["label"])).groups(pairs(4))
    with pytest.raises(ablate.InputError, match="takes field names"):
        ablate.connected()


def test_sizes_are_met_with_whole_groups():
    found = places(ablate.split(pairs(200), group=PAIRS, final=31, calibration=0.1, train=None))
    assert Counter(found.values()) == {"final": 32, "calibration": 20, "train": 148}
    assert all(found[f"c{i}"] == found[f"c{i + 1}"] for i in range(0, 200, 2))


def test_only_the_seed_and_the_keys_decide():
    def assign(cases, seed=0):
        return places(ablate.split(cases, {"a": 0.3, "b": 0.7}, group=PAIRS, seed=seed))

    changed = [{**case, "label": 1 - case["label"]} for case in pairs(200)]
    random.Random(0).shuffle(changed)
    assert assign(changed) == assign(pairs(200)) != assign(pairs(200), seed=1)


def test_a_split_has_one_order_whatever_its_source():
    forward, backward = (ablate.split(cases, a=0.5, b=0.5) for cases in (pairs(40), pairs(40)[::-1]))
    assert list(forward["a"]) == list(backward["a"])


def test_the_assignment_is_the_same_in_every_release():
    final = ablate.split(pairs(20), group=PAIRS, final=4, train=None)["final"]
    assert [case["id"] for case in final] == ["c10", "c11", "c2", "c3"]


def test_declaring_reads_nothing():
    splits = ablate.split("absent.csv", a=0.5, b=0.5)
    with pytest.raises(ablate.InputError, match=r"absent\.csv"):
        len(splits["a"])


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"a": 0.7, "b": 0.7}, "at most 1"),
        ({"a": 0.2, "b": 0.2}, "add up to 0.4"),
        ({"a": None, "b": None}, "one rest at most"),
        ({"a": -1, "b": None}, "The size of the split 'a' is -1"),
        ({"../a": None}, "A split's name"),
        ({"a": 15, "b": 15}, "needs at least 15 cases and gets 4"),
        ({"a": 20, "b": None}, "'b' needs at least 1 cases and gets 0"),
    ],
)
def test_impossible_sizes_are_refused(sizes, message):
    with pytest.raises(ablate.InputError, match=message):
        places(ablate.split(pairs(20), sizes, group=PAIRS))


def test_a_held_out_split_must_exist():
    with pytest.raises(ablate.InputError, match="no split 'finl'"):
        ablate.split(pairs(20), final=5, train=None, held_out=["finl"])


@pytest.fixture
def manifest(tmp_path):
    return tmp_path / "splits.json"


@pytest.fixture
def kept(manifest):
    def assign(cases, **options):
        sizes = options.pop("sizes", {"final": 0.25, "train": None})
        return places(ablate.split(cases, sizes, group=PAIRS, manifest=manifest, **options))

    return assign


def test_the_manifest_keeps_old_cases_in_place(kept):
    before, after = kept(pairs(80)), kept(pairs(400))
    assert before.items() <= after.items()
    assert Counter(after.values())["final"] == 100
    assert not before.items() <= places(ablate.split(pairs(400), group=PAIRS, final=0.1, train=None)).items()


def test_a_case_that_returns_or_is_renamed_keeps_its_side(kept):
    before = kept(pairs(80))
    kept(pairs(40) + pairs(200, start=100))
    renamed = [{**case, "id": f"new-{case['id']}"} for case in pairs(80)]
    assert kept(renamed) == {f"new-{case}": name for case, name in before.items()}
    edited = [{**case, "query": f"{case['query']}?", "code": f"{case['code']};"} for case in pairs(80)]
    assert kept(edited) == before


def test_a_new_case_that_joins_two_splits_is_reported(kept, manifest):
    before = kept(pairs(80))
    saved = manifest.read_bytes()
    final, train = (next(c for c in pairs(80) if before[c["id"]] == name) for name in ("final", "train"))
    bridge = {"id": "bridge", "query": final["query"].upper(), "code": train["code"]}
    with pytest.raises(ablate.InputError, match="new case bridge joins the splits final and train"):
        kept([*pairs(80), bridge])
    assert manifest.read_bytes() == saved


def test_the_manifest_refuses_another_seed_or_a_dropped_split(kept):
    kept(pairs(80))
    with pytest.raises(ablate.InputError, match="it has seed 0"):
        kept(pairs(80), seed=1)
    with pytest.raises(ablate.InputError, match="'final', which is no longer declared"):
        kept(pairs(80), sizes={"test": 0.25, "train": None})


def test_a_damaged_manifest_is_an_error_and_never_another_split(kept, manifest):
    cases = pairs(40)
    kept(pairs(20))
    before, sound, errors = kept(cases), manifest.read_bytes(), 0
    for data in damaged(sound, count=200):
        manifest.write_bytes(data)
        try:
            assert kept(cases) == before
        except ablate.InputError as error:
            assert manifest.name in str(error)
            errors += 1
    assert errors > 150


def test_cosqa_has_552_groups_and_none_in_two_splits(data):
    sizes = {"development": None, "validation": 60, "calibration": 60, "final": 0.25, "reserve": 0.25}
    splits = ablate.split(data / "cosqa" / "tasks_dev.jsonl", sizes, group=PAIRS)
    expected = json.loads((data / "cosqa" / "expected.json").read_text())["recomputed"]
    sizes = Counter(splits.assigned.groups)
    assert (len(sizes), max(sizes.values())) == (expected["connected_groups"], expected["largest_group"])
    assert len(sizes) == 552
    homes = defaultdict(set)
    for name, split in splits.items():
        for case in split:
            for key in (case["query"].lower(), case["code"]):
                homes[re.sub(r"\s+", " ", key).strip()].add(name)
    assert sum(map(len, splits.values())) == 604
    assert max(map(len, homes.values())) == 1
