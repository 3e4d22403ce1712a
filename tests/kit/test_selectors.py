"""Pools, the energy ranker, selectors and the router."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from pytest_ablate import InputError, kit


def pool_of(*texts, id="t"):
    replies = [kit.Reply(text, logprob=-len(text)) for text in texts]
    return kit.Pool.checked(id, replies, lambda text: text.startswith("ok"))


def synthetic(signal):
    """Embeddings that name their group, and show whether they pass as strongly as `signal`.

    Without a signal, a group's candidates all pass or all fail: only a leak could predict that.
    """
    rng, pools = np.random.default_rng(0), []
    for group in range(60):
        name, fate = rng.normal(size=24), rng.random() < 0.5
        for twin in "ab":
            passed = rng.random(4) < 0.5 if signal else [fate] * 4
            replies = [kit.Reply(str(ok), embedding=[signal * ok + rng.normal(), *name]) for ok in passed]
            pools.append(kit.Pool.checked(f"{group}{twin}", replies, "True".__eq__, group=str(group)))
    return pools


def test_each_distinct_text_is_checked_once():
    checked = []
    pool = kit.Pool.checked("t", [kit.Reply(t) for t in "abab"], lambda t: checked.append(t) or t == "b")
    assert (checked, pool.passed, pool.mixed) == (["a", "b"], (False, True, False, True), True)


def test_selectors_order_one_pool():
    pool, ranking = pool_of("wrong", "ok, long", "no"), kit.Ranking({"t": (2.0, 0.1, 3.0)}, 0.9, 1.5)
    picks = [
        (kit.Selector.first(), "wrong", 2, 0.5),
        (kit.Selector.logprob(), "no", 3, 0),
        (kit.Selector.lowest_energy(ranking), "ok, long", 1, 1),
        (kit.Selector.highest_energy(ranking), "no", 3, 0),
        (kit.Selector.oracle(), "ok, long", 1, 1),
    ]
    for selector, text, checks, auc in picks:
        result = selector(pool)
        assert (result.output, result.score) == (text, checks == 1)
        wanted = {
            "sandbox_calls": checks,
            "mixed_auc": auc,
            "mixed_first_pick": checks == 1,
            "pass_at_k": True,
        }
        assert wanted.items() <= result.metrics.items()


def test_an_unsolved_pool_counts_its_distinct_candidates_and_is_not_mixed():
    metrics = kit.Selector.first()(pool_of("a", "a ", "b")).metrics
    assert [metrics[name] for name in ("distinct_failures", "mixed_first_pick", "sandbox_calls")] == [
        2,
        None,
        3,
    ]


def test_the_random_selector_is_uniform_and_seeded(in_trial):
    def pick(case):
        with in_trial(case=case):
            return kit.Selector.random()(pool_of("a", "b", "c")).output

    picks = [pick(str(case)) for case in range(600)]
    assert picks[:20] == [pick(str(case)) for case in range(20)]
    assert all(160 < picks.count(text) < 240 for text in "abc")


@pytest.mark.parametrize("kind", ["mlp", "logistic", "forest"])
def test_rankers_find_a_signal_and_nothing_leaks(kind):
    pools = synthetic(signal=3)
    ranking = kit.rank_held_out(pools, kind, folds=2)
    energies = np.concatenate([ranking.energies[pool.id] for pool in pools])
    assert ranking.auc == roc_auc_score(np.concatenate([pool.passed for pool in pools]), -energies) > 0.85
    assert ranking.separation > 0
    assert kit.rank_held_out(synthetic(signal=0), kind, folds=2).auc < 0.7


def test_a_ranking_does_not_depend_on_the_order_of_pools():
    pools = synthetic(signal=1)
    assert kit.rank_held_out(pools, "forest", folds=2) == kit.rank_held_out(pools[::-1], "forest", folds=2)


def test_a_ranker_refuses_the_groups_that_trained_it():
    first, *rest = synthetic(signal=1)
    with pytest.raises(InputError, match="trained on 0a or its group"):
        kit.EnergyRanker(rest, "logistic").energies([first])


def test_missing_ingredients_are_named():
    with pytest.raises(InputError, match="embed=True"):
        kit.EnergyRanker([pool_of("ok", "no")])
    with pytest.raises(InputError, match="logprobs=True"):
        kit.Selector.logprob()(kit.Pool.checked("t", [kit.Reply("x")], bool))
    with pytest.raises(InputError, match="pass and candidates that fail"):
        kit.EnergyRanker([pool_of("ok")])


def test_the_router_spends_more_on_high_energy_and_sees_no_sample_it_did_not_draw():
    ranking = kit.Ranking({"easy": (0.1, 9.0, 9.0), "hard": (5.0, 1.0, 0.0)}, 0.5, 0)
    router = kit.Router(ranking, samples=[1, 3])
    easy, hard = (router(pool_of("no", "ok", "never", id=id)) for id in ("easy", "hard"))
    assert (easy.score, easy.metrics) == (False, {"samples": 1, "sandbox_calls": 1})
    assert (hard.score, hard.metrics) == (True, {"samples": 3, "sandbox_calls": 2})
