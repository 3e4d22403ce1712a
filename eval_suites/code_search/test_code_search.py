"""Does splitting identifiers help BM25 find a function from a sentence that describes it?"""

import bm25s
import numpy as np
import pytest

import pytest_ablate as ablate
from eval_suites.stdlib_pairs import split_words, stdlib_pairs, words

study = ablate.Study("code-search", controls=["overlap"])


def bm25_over(tokenise):
    index = bm25s.BM25()
    index.index([tokenise(pair.code) for pair in stdlib_pairs()], show_progress=False)
    return lambda query: index.get_scores(tokenise(query))


@study.strategy
def bm25():
    return bm25_over(words)


@study.strategy(name="bm25-split")
def bm25_split():
    return bm25_over(split_words)


@study.strategy
def overlap():
    vocabularies = [set(words(pair.code)) for pair in stdlib_pairs()]

    def search(query):
        wanted = set(words(query))
        return np.array([len(wanted & vocabulary) for vocabulary in vocabularies])

    return search


@pytest.fixture(scope="session")
def ids():
    return [pair.id for pair in stdlib_pairs()]


@study.task(stdlib_pairs, group="module", capability="area")
def test_finds_function(case, strategy, ids):
    """The reciprocal rank of the right function among all of them. It takes the middle place in a tie."""
    scores = strategy(case.query)
    own = scores[ids.index(case.id)]
    rank = (scores > own).sum() + ((scores == own).sum() + 1) / 2
    return ablate.Result(1 / rank, output=f"rank {rank:g}; first hit: {ids[scores.argmax()]}")
