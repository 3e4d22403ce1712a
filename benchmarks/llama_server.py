"""Time `kit.LlamaCpp` beside `llama-server` with parallel slots, on the same file, threads and prompts.

    python -m benchmarks.llama_server PATH/TO/llama-server [GGUF ...]

Build the server from `vendor/llama.cpp` in llama-cpp-python's source archive, with the same flags, or the two
sides differ in their kernels too. It is asked for K samples in one request, so it also reads each prompt
once. Each side draws its own samples, so they are compared by generated tokens a second. They take turns,
and the best of four rounds counts. Loading is left out of both.
"""

import contextlib
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import requests

from benchmarks.llama import PROMPTS, THREADS, chosen_models, our_run
from pytest_ablate import kit

SLOTS = 32
ROUNDS = 4
SAMPLING = {"max_tokens": 16, "temperature": 0.8, "top_p": 1.0}
"""With no stop text, both sides write samples of one length. Otherwise luck in their lengths decides."""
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


def their_rate(address, k, concurrency):
    """With the server's default top-k and min-p, which spare it sorting the whole vocabulary."""

    def tokens_of(prompt):
        body = {**SAMPLING, "prompt": prompt, "n_cmpl": k, "seed": 1, "cache_prompt": False}
        answer = requests.post(address, json=body).json()
        return sum(sample["tokens_predicted"] for sample in (answer if k > 1 else [answer]))

    started = time.perf_counter()
    with ThreadPoolExecutor(concurrency) as threads:
        return sum(threads.map(tokens_of, PROMPTS)) / (time.perf_counter() - started)


def print_rows(name, path, program):
    model = kit.LlamaCpp(path, threads=THREADS, cache=False)
    model.complete("Warm up", max_tokens=2)
    with serving(program, path) as address:
        for k, concurrency in WORK:
            theirs = ours = 0.0
            for _ in range(ROUNDS):
                theirs = max(theirs, their_rate(address, k, concurrency))
                model.close()  # or it would remember the prompts
                model.complete("Warm up", max_tokens=2)
                tokens, seconds, _ = our_run(model, k, False, concurrency, SAMPLING)
                ours = max(ours, tokens / seconds)
            work = f"K = {k}, {'a suite' if concurrency > 1 else 'one call'} at a time"
            print(f"| {name} | {work} | {theirs:.0f} | {ours:.0f} | {ours / theirs:.2f}× |")


def main(program, *files):
    with tempfile.TemporaryDirectory() as folder:
        models = chosen_models(files, folder)
        print(f"{len(PROMPTS)} prompts, {THREADS} threads, {SLOTS} slots\n")
        print("| weights | work | `llama-server` tokens/s | `LlamaCpp` tokens/s | ratio |")
        print("| --- | --- | ---: | ---: | ---: |")
        for name, path in models.items():
            print_rows(name, path, program)


if __name__ == "__main__":
    main(*sys.argv[1:])
