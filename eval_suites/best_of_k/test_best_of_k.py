"""Of K programs that a model writes, can a ranker on its hidden states pick one that passes?"""

import functools

import pytest_ablate as ablate
from eval_suites.best_of_k.programs import TASKS, Program, draw_pools, read_programs
from pytest_ablate import kit

model, embedder = kit.configured_model(), kit.Embedder()
# A served model shows no hidden states, so there the rankers read the embedder's vectors alone.
SOURCES = ["self", "external"] if isinstance(model, kit.LlamaCpp) else ["external"]
RANKED = {f"{source}-{kind}": (source, kind) for source in SOURCES for kind in ("mlp", "logistic", "forest")}
MLP, HIGHEST = f"{SOURCES[0]}-mlp", f"{SOURCES[0]}-mlp-highest"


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
def ranking(seed, name):
    source, kind = RANKED[name]
    embedded = pools(seed).values() if source == "self" else external_pools(seed)
    return kit.rank_held_out(embedded, kind, seed=seed)


def lowest_energy(name):
    return lambda seed: kit.Selector.lowest_energy(ranking(seed, name))


selection = ablate.Study(
    "best-of-k",
    {
        "random": kit.Selector.random(),
        "first": kit.Selector.first(),
        "logprob": kit.Selector.logprob(),
        "oracle": kit.Selector.oracle(),
    },
    controls=["first", "oracle", HIGHEST],
    pairs=[("random", name) for name in ["first", "logprob", *RANKED, HIGHEST, "oracle"]]
    + [(rival, MLP) for rival in ("external-mlp", "logprob") if rival != MLP],
    seeds=3,
    gate=None,
)
for name in RANKED:
    selection.strategy(lowest_energy(name), name=name)
selection.strategy(lambda seed: kit.Selector.highest_energy(ranking(seed, MLP)), name=HIGHEST)

routing = ablate.Study("best-of-k-router", seeds=3, gate=None)
# Each draws four samples a task on average.
routing.strategy(lambda seed: kit.Router(ranking(seed, MLP), samples=[4]), name="even")
routing.strategy(lambda seed: kit.Router(ranking(seed, MLP), samples=[1, 4, 7]), name="by-energy")


@selection.task(TASKS, id="task_id", group=lambda case: case.group)
def test_first_pick_passes(case: Program, strategy, seed):
    return strategy(pools(seed)[case.task_id])


@routing.task(TASKS, id="task_id", group=lambda case: case.group)
def test_any_sample_passes(case: Program, strategy, seed):
    return strategy(pools(seed)[case.task_id])
