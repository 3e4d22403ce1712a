"""The programming tasks, and the pool of checked candidates that a model writes for each."""

import os
import random
import string
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pydantic import BaseModel

from pytest_ablate import kit

BUNDLED = Path(__file__).parents[2] / "fixtures" / "best_of_k" / "tasks.jsonl"
TASKS = Path(os.environ.get("BEST_OF_K_TASKS", BUNDLED)).absolute()
K = 8
# A function's body ends where a line starts in the first column.
END_OF_BODY = [f"\n{first}" for first in string.ascii_letters + "_#@`>\"'"]

sandbox = kit.Sandbox(timeout=1)


class Program(BaseModel):
    """A line of HumanEval. `family` joins tasks that are near copies, such as is_even and is_odd."""

    task_id: str
    prompt: str
    entry_point: str
    test: str
    family: str = ""

    @property
    def group(self):
        return self.family or self.task_id

    @property
    def opening(self):
        """Without its last line break, which the tokenizer would join to the indent that follows."""
        return self.prompt.rstrip()

    def passes(self, body):
        return sandbox.run(self.opening + body, f"{self.test}\ncheck({self.entry_point})").passed


def read_programs():
    lines = TASKS.read_text(encoding="utf-8-sig").split("\n")
    return [Program.model_validate_json(line) for line in lines if line.strip()]


def draw_pools(model, seed):
    def draw(program):
        candidates = model.sample(
            program.opening,
            K,
            seed=zlib.crc32(f"{program.task_id} {seed}".encode()),
            temperature=0.8,
            max_tokens=192,
            stop=END_OF_BODY,
            logprobs=True,
            embed=isinstance(model, kit.LlamaCpp),  # A server keeps its hidden states to itself.
        )
        return kit.Pool.checked(program.task_id, candidates, program.passes, group=program.group)

    # Every xdist worker needs every pool. In orders of their own, they share the work through the call cache.
    programs = read_programs()
    random.SystemRandom().shuffle(programs)
    with ThreadPoolExecutor(6) as threads:
        return {pool.id: pool for pool in threads.map(draw, programs)}
