"""The system under test: an assistant whose lessons graduate into the rules of its prompt."""

import csv
import os
import random
from dataclasses import dataclass
from pathlib import Path

from pytest_ablate.kit import Model, beta_lower_bound

FIXTURES = Path(__file__).parents[2] / "fixtures" / "lesson_gate"
FLAG = "LESSON_BETA_GATE"
THRESHOLD = 0.70
MIN_FIRINGS = 5


@dataclass(frozen=True)
class Lesson:
    id: str
    topic: str
    text: str
    accepted: int
    """Firings that the customer let stand."""
    corrected: int


@dataclass(frozen=True)
class Decision:
    graduates: bool
    why: str


def seeded_lessons(seed: int = 0) -> list[Lesson]:
    """A simulated record for each lesson. A sound one stands 90% of the time, and an unsound one 60%."""
    rng = random.Random(seed)
    lessons = []
    with (FIXTURES / "lessons.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            firings = round(2 ** (1 + 5 * rng.random()))
            accepted = sum(rng.random() < (0.9 if row["sound"] == "yes" else 0.6) for _ in range(firings))
            lessons.append(Lesson(row["id"], row["topic"], row["text"], accepted, firings - accepted))
    return lessons


def decide(lesson: Lesson) -> Decision:
    """Without the flag, a good average is enough. With it, a short lucky streak is not."""
    firings = lesson.accepted + lesson.corrected
    mean = (lesson.accepted + 1) / (firings + 2)
    record = f"{lesson.accepted} of {firings} firings accepted, mean {mean:.3f}"
    if mean < THRESHOLD:
        return Decision(False, f"{record}: the mean is under {THRESHOLD}")
    if os.environ.get(FLAG) != "1":
        return Decision(True, record)
    if firings < MIN_FIRINGS:
        return Decision(False, f"{record}: fewer than {MIN_FIRINGS} firings")
    bound = beta_lower_bound(lesson.accepted, lesson.corrected, quantile=0.05)
    side = "at least" if bound >= THRESHOLD else "under"
    return Decision(bound >= THRESHOLD, f"{record}: the 5th percentile, {bound:.3f}, is {side} {THRESHOLD}")


@dataclass(frozen=True)
class Assistant:
    model: Model
    lessons: list[Lesson]

    def __call__(self, topic: str, question: str, seed: int) -> str:
        rules = [lesson.text for lesson in self.lessons if lesson.topic == topic and decide(lesson).graduates]
        system = " ".join(["You answer a shop's customers in one sentence.", *rules])
        return self.model.chat(question, system=system, max_tokens=32, seed=seed).text
