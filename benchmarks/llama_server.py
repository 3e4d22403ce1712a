"""Time `kit.LlamaCpp` beside `llama-server` with parallel slots, on the same file, threads and prompts.

    python -m benchmarks.llama_server PATH/TO/llama-server [GGUF ...]

Build the server from `vendor/llama.cpp` in llama-cpp-python's source archive, with the same flags, or the two
sides differ in their kernels too. It is asked for K samples in one request, so it also reads each prompt
once. Each side draws its own samples. The server is told to make its own as long as ours came out on
average, and the two are compared by generated tokens a second.

Both stay loaded, and they take turns call by call, or suite by suite, so that a machine whose speed drifts
slows both alike. Each round has prompts of its own, so that neither side has them in memory.
"""

import contextlib
import json
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import requests

from benchmarks.llama import TASKS, THREADS, chosen_models
from pytest_ablate import kit
from pytest_ablate.study.trial import RUNNING, Trial

SLOTS = 32
REST = 0.03
"""Seconds between turns, for the other side's threads to stop spinning."""
PROMPTS = [json.loads(line)["prompt"].rstrip() for line in TASKS.read_text().splitlines()]
ROUNDS = [PROMPTS[first::13][:12] for first in range(5, 11)]
SAMPLING = {"max_tokens": 16, "temperature": 0.8, "top_p": 1.0}
WORK = [(1, 1), (8, 1), (1, 16), (3, 16), (8, 16)]
"""K, and how many calls are made at once."""


@contextlib.contextmanager
def serving(program, path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = {
        "--port": port,
        "--threads": THREADS,
        "--parallel": SLOTS,
        "--ctx-size": 8192,
        "--cache-ram": 0,
    }
    words = [str(word) for pair in options.items() for word in pair]
    command = [program, "--model", path, "--host", "127.0.0.1", "--kv-unified", *words]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        while not is_ready(port):
            if server.poll() is not None:
                sys.exit(f"{program} did not start")
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/completion"
    finally:
        server.kill()
        server.wait()


def is_ready(port):
    try:
        return requests.get(f"http://127.0.0.1:{port}/health").ok
    except requests.ConnectionError:
        return False


def timed(tokens_of, jobs):
    """The tokens that each job wrote, and the seconds that they took together."""
    time.sleep(REST)
    started = time.perf_counter()
    with ThreadPoolExecutor(len(jobs)) as threads:
        return [*threads.map(tokens_of, jobs)], time.perf_counter() - started


def one_round(address, model, k, concurrency, prompts):
    """The server's tokens and seconds, and then ours."""

    def ours(prompt):
        RUNNING.set(trial := Trial("benchmark", prompt, "", k))
        model.sample(prompt, k, **SAMPLING)
        return trial.metrics["output_tokens"]

    def theirs(job):
        """With the server's default top-k and min-p, which spare it sorting the whole vocabulary."""
        prompt, tokens = job
        length = {"max_tokens": round(tokens / k), "ignore_eos": True}
        body = {**SAMPLING, **length, "prompt": prompt, "n_cmpl": k, "seed": 1, "cache_prompt": False}
        answer = requests.post(address, json=body).json()
        return sum(sample["tokens_predicted"] for sample in (answer if k > 1 else [answer]))

    totals = np.zeros((2, 2))
    for start in range(0, len(prompts), concurrency):
        turn = prompts[start : start + concurrency]
        own, own_seconds = timed(ours, turn)
        other, other_seconds = timed(theirs, [*zip(turn, own, strict=True)])
        totals += [[sum(other), other_seconds], [sum(own), own_seconds]]
    return totals


def print_rows(name, path, program):
    model = kit.LlamaCpp(path, threads=THREADS, cache=False)
    with serving(program, path) as address:
        one_round(address, model, 2, 16, PROMPTS[::13])  # each side touches its memory for the first time
        for k, concurrency in WORK:
            rounds = np.array([one_round(address, model, k, concurrency, prompts) for prompts in ROUNDS])
            theirs, ours = (tokens / seconds for tokens, seconds in rounds.sum(axis=0))
            ratios = [(own[0] / own[1]) / (other[0] / other[1]) for other, own in rounds]
            work = f"K = {k}, {'a suite' if concurrency > 1 else 'one call'} at a time"
            figures = (
                f"{theirs:.0f} | {ours:.0f} | {ours / theirs:.2f}× | {min(ratios):.2f}–{max(ratios):.2f}×"
            )
            print(f"| {name} | {work} | {figures} |", flush=True)


def main(program, *files):
    with tempfile.TemporaryDirectory() as folder:
        models = chosen_models(files, folder)
        print(f"{len(ROUNDS)} rounds of {len(ROUNDS[0])} prompts, {THREADS} threads, {SLOTS} slots\n")
        print("| weights | work | `llama-server` tokens/s | `LlamaCpp` tokens/s | ratio | by round |")
        print("| --- | --- | ---: | ---: | ---: | ---: |")
        for name, path in models.items():
            print_rows(name, path, program)


if __name__ == "__main__":
    main(*sys.argv[1:])
