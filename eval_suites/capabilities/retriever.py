"""Answers a prompt with the response of the most similar exemplar."""

import csv
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

EXEMPLARS = Path(__file__).parents[2] / "fixtures" / "capabilities" / "exemplars.csv"
COMPONENTS = ("idf", "capability-first", "generic-penalty")
GENERIC_PENALTY = 0.8


class Retriever:
    def __init__(self, enabled):
        self.enabled = enabled
        with EXEMPLARS.open(encoding="utf-8", newline="") as file:
            self.exemplars = list(csv.DictReader(file))
        self.capabilities = np.array([exemplar["capability"] for exemplar in self.exemplars])
        self.vectoriser = TfidfVectorizer(use_idf="idf" in enabled)
        self.vectors = self.vectoriser.fit_transform(f"{e['prompt']} {e['response']}" for e in self.exemplars)

    def __call__(self, prompt, capability):
        exemplar = self.retrieve(prompt, capability)
        return f"[{exemplar['capability']}] {exemplar['response']}"

    def retrieve(self, prompt, capability):
        similarity = self.vectors @ self.vectoriser.transform([prompt]).toarray()[0]
        is_generic = self.capabilities == "generic"
        if "generic-penalty" in self.enabled:
            similarity[is_generic] *= GENERIC_PENALTY
        if "capability-first" in self.enabled:
            similarity[(self.capabilities != capability) & ~is_generic] = -1
        return self.exemplars[similarity.argmax()]
