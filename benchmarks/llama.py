"""Time `kit.LlamaCpp` beside llama-cpp-python's own calls: the same file, threads, prompts and sampling.

    python benchmarks/llama.py [GGUF ...]

The default is SmolLM2-135M-Instruct as it is converted (F16), and the same at Q8_0. Each side draws its own
samples, so they are compared by generated tokens a second. Loading is left out of both.
"""

import ctypes
import json
import string
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import llama_cpp

from pytest_ablate import kit
from pytest_ablate.kit.llama.model import share_of_cores
from pytest_ablate.study.trial import RUNNING, Trial

TASKS = Path(__file__).parents[1] / "fixtures" / "best_of_k" / "tasks.jsonl"
PROMPTS = [json.loads(line)["prompt"].rstrip() for line in TASKS.read_text().splitlines()[5::13]]
SAMPLING = {
    "max_tokens": 48,
    "temperature": 0.8,
    "top_p": 1.0,
    "stop": [f"\n{c}" for c in string.ascii_letters + "#`"],
}
THREADS = share_of_cores()


class Timed:
    """A function that adds up the seconds spent in it."""

    def __init__(self, function):
        self.function, self.seconds = function, 0.0

    def __call__(self, *arguments, **keywords):
        started = time.perf_counter()
        result = self.function(*arguments, **keywords)
        self.seconds += time.perf_counter() - started
        return result


def their_rates(path):
    """Tokens a second by K, and for K = 8 with embeddings. `Llama` reads a repeated prompt only once."""
    options = {"n_ctx": 512, "n_threads": THREADS, "n_threads_batch": THREADS, "verbose": False}
    complete = Timed(llama_cpp.Llama(str(path), **options).create_completion)
    embed = Timed(llama_cpp.Llama(str(path), embedding=True, **options).embed)
    complete.function("Warm up", max_tokens=2), embed.function("Warm up")
    seconds, tokens = [0.0] * 8, [0] * 8
    for number, prompt in enumerate(PROMPTS):
        for i in range(8):
            before = complete.seconds
            answer = complete(prompt, seed=8 * number + i, top_k=0, min_p=0, **SAMPLING)
            seconds[i] += complete.seconds - before
            tokens[i] += answer["usage"]["completion_tokens"]
            embed(prompt + answer["choices"][0]["text"])
    rates = {(k, False): sum(tokens[:k]) / sum(seconds[:k]) for k in (1, 3, 8)}
    return rates | {(8, True): sum(tokens) / (complete.seconds + embed.seconds)}


def our_run(model, k, embed, concurrency):
    """The tokens generated, the seconds, and the share of them that was spent outside `llama_decode`."""

    def trial(prompt):
        RUNNING.set(running := Trial("benchmark", prompt, "", k))
        model.sample(prompt, k, embed=embed, **SAMPLING)
        return running.metrics["output_tokens"]

    decode = llama_cpp.llama_decode = Timed(llama_cpp.llama_decode)
    with ThreadPoolExecutor(concurrency) as threads:
        suite = Timed(lambda: sum(threads.map(trial, PROMPTS)))
        tokens = suite()
    llama_cpp.llama_decode = decode.function
    return tokens, suite.seconds, 1 - decode.seconds / suite.seconds


def print_rows(name, path, folder):
    theirs = their_rates(path)
    for k, embed, concurrency, target in [
        (1, False, 1, ""),
        (8, False, 1, ""),
        (3, False, 16, "2×"),
        (8, False, 16, "3×"),
        (8, True, 16, "4×"),
    ]:
        cache = kit.CallCache(tempfile.mkdtemp(dir=folder))
        model = kit.LlamaCpp(path, threads=THREADS, cache=cache)
        model.complete("Warm up", max_tokens=2)
        tokens, seconds, python = our_run(model, k, embed, concurrency)
        work = (
            f"K = {k}{' with embeddings' * embed}, {'a suite' if concurrency > 1 else 'one call'} at a time"
        )
        ours, base = tokens / seconds, theirs[k, embed]
        print(f"| {name} | {work} | {base:.0f} | {ours:.0f} | {ours / base:.1f}× | {target} | {python:.0%} |")
    _, again, _ = our_run(kit.LlamaCpp(path, threads=THREADS, cache=cache), k, embed, concurrency)
    print(f"| {name} | cached rerun of that, against its first run | | | {seconds / again:.0f}× | 50× | |")


def as_q8(path, folder):
    params, target = llama_cpp.llama_model_quantize_default_params(), Path(folder) / "q8_0.gguf"
    params.ftype = llama_cpp.LLAMA_FTYPE_MOSTLY_Q8_0
    llama_cpp.set_verbose(False)
    if llama_cpp.llama_model_quantize(bytes(path), bytes(target), ctypes.byref(params)):
        sys.exit(f"{path} could not be quantised")
    return target


def chosen_models(files, folder):
    """These files by name, or else the default model as it is converted and at Q8_0."""
    if files:
        return {Path(name).name: Path(name) for name in files}
    default = kit.LlamaCpp().path
    return {"F16": default, "Q8_0": as_q8(default, folder)}


def main():
    with tempfile.TemporaryDirectory() as folder:
        models = chosen_models(sys.argv[1:], folder)
        print(f"{len(PROMPTS)} prompts, {THREADS} threads, llama-cpp-python {llama_cpp.__version__}\n")
        print("| weights | work | `Llama` tokens/s | `LlamaCpp` tokens/s | ratio | target | in Python |")
        print("| --- | --- | ---: | ---: | ---: | ---: | ---: |")
        for name, path in models.items():
            print_rows(name, path, folder)


if __name__ == "__main__":
    main()
