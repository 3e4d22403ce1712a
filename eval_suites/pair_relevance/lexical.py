"""Scores and features from the words that a query and a piece of code share."""

import math
from collections import Counter

from eval_suites.stdlib_pairs import split_words


class BM25:
    """Search libraries score only the documents that they indexed. This scores unseen code as well, so
    the statistics can come from the development split alone."""

    def __init__(self, corpus, k1=1.2, b=0.75):
        documents = [split_words(code) for code in set(corpus)]
        self._holding = Counter(word for document in documents for word in set(document))
        self._count, self._k1, self._b = len(documents), k1, b
        self._length = sum(map(len, documents)) / len(documents)

    def idf(self, word):
        return math.log(1 + (self._count - self._holding[word] + 0.5) / (self._holding[word] + 0.5))

    def __call__(self, case):
        counts = Counter(split_words(case["code"]))
        damping = self._k1 * (1 - self._b + self._b * counts.total() / self._length)
        return math.fsum(
            self.idf(word) * counts[word] * (self._k1 + 1) / (counts[word] + damping)
            for word in set(split_words(case["query"]))
        )


def overlap(case):
    """The share of the query's words that the code has."""
    return _share(set(split_words(case["query"])), set(split_words(case["code"])))


def features(case, bm25):
    name = case["code"].partition("(")[0].rpartition(" ")[2]
    query, code, name = (set(split_words(text)) for text in (case["query"], case["code"], name))
    query_stems, code_stems, name_stems = ({word[:4] for word in words} for words in (query, code, name))
    rarities = sorted(map(bm25.idf, query & code))
    return [
        bm25(case),
        _share(query, code),
        _share(query_stems, code_stems),
        _share(name, query),
        _share(name_stems, query_stems),
        max(rarities, default=0),
        math.fsum(rarities) / (1 + math.fsum(map(bm25.idf, query))),
        math.log1p(len(query)),
        math.log1p(len(code)),
    ]


def _share(words, among):
    return len(words & among) / max(1, len(words))
