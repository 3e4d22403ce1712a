"""Of K programs that a model writes, can a ranker on its hidden states pick one that passes?"""

import functools

import pytest

import pytest_ablate as ablate
from eval_suites.best_of_k.programs import TASKS, Program, draw_pools, read_programs
from pytest_ablate import kit

if advice := kit.missing_llama():
    pytest.skip(advice, allow_module_level=True)

RANKED = {
    f"{source}-{kind}": (kind, source == "external")
    for source in ("self", "external")
    for kind in ("mlp", "logistic", "forest")
}
model, embedder = kit.LlamaCpp(), kit.Embedder()


@functools.cache
def pools(seed):
    return draw_pools(model, seed)


@functools.cache
def external_pools(seed):
    """The embedder reads the whole function, or the end of a long one: 500 characters always fit it."""

    def embedded(program):
        return pools(seed)[program.task_id].embedded(
            lambda body: embedder.embed((program.opening + body)[-500:])
        )

    return [embedded(program) for program in read_programs()]


@functools.cache
def ranking(seed, kind="mlp", external=False):
    return kit.rank_held_out(external_pools(seed) if external else pools(seed).values(), kind, seed=seed)


def lowest_energy(kind, external):
    return lambda seed: kit.Selector.lowest_energy(ranking(seed, kind, external))


selection = ablate.Study(
    "best-of-k",
    {
        "random": kit.Selector.random(),
        "first": kit.Selector.first(),
        "logprob": kit.Selector.logprob(),
        "oracle": kit.Selector.oracle(),
    },
    controls=["first", "oracle", "self-mlp-highest"],
    pairs=[("random", name) for name in ["first", "logprob", *RANKED, "self-mlp-highest", "oracle"]]
    + [("external-mlp", "self-mlp"), ("logprob", "self-mlp")],
    seeds=3,
    gate=None,
)
for name, (kind, external) in RANKED.items():
    selection.strategy(lowest_energy(kind, external), name=name)
selection.strategy(lambda seed: kit.Selector.highest_energy(ranking(seed)), name="self-mlp-highest")

routing = ablate.Study("best-of-k-router", seeds=3, gate=None)
# Each draws four samples a task on average.
routing.strategy(lambda seed: kit.Router(ranking(seed), samples=[4]), name="even")
routing.strategy(lambda seed: kit.Router(ranking(seed), samples=[1, 4, 7]), name="by-energy")


@selection.task(TASKS, id="task_id", group=lambda case: case.group)
def test_first_pick_passes(case: Program, strategy, seed):
    return strategy(pools(seed)[case.task_id])


@routing.task(TASKS, id="task_id", group=lambda case: case.group)
def test_any_sample_passes(case: Program, strategy, seed):
    return strategy(pools(seed)[case.task_id])
