"""Finds the GGUF file that a path or a hub name stands for."""

from __future__ import annotations

import importlib.util
import re
from functools import partialmethod
from pathlib import Path

from pytest_ablate.errors import InputError
from pytest_ablate.files import replacing
from pytest_ablate.kit.cache import CallCache
from pytest_ablate.settings import served_model

CONVERSION = "f16"
"""Names the folder of converted models. Change it when `convert` comes to write other bytes."""


def missing_llama() -> str | None:
    """The line that says how to get the `llama` extra, or None where it is installed."""
    if all(importlib.util.find_spec(name) for name in ("llama_cpp", "gguf", "huggingface_hub", "joblib")):
        return None
    return "local models need pytest-ablate's llama extra: in its checkout, run pip install '.[llama]'"


def find_weights(source: str) -> Path:
    """`source` is a GGUF file, `org/repo/file.gguf`, or `org/repo` with safetensors to convert."""
    if served_model(source):
        raise InputError(
            "kit.LlamaCpp runs local models, and was given a served one. "
            "Use kit.configured_model(), which takes either kind from the model setting."
        )
    if advice := missing_llama():
        raise InputError(f"Cannot load {source}: {advice}")
    if (path := Path(source).expanduser()).is_file():
        return path.absolute()
    name = re.fullmatch(r"(\w[\w.-]*/[\w.-]+(?<!\.gguf))(?:/(.+\.gguf))?", source)
    if name is None or Path(path.parts[0]).is_dir():
        raise InputError(
            f"There is no model file {path.absolute()}. Name a GGUF file, or a model on the Hugging Face hub "
            "as org/repo or org/repo/file.gguf."
        )
    repo, file = name.groups()
    if file:
        return _parts(_download(repo, [re.sub(r"-\d{5}-of-", "-*-of-", file)]) / file, source)[0]
    return _converted(repo, _download(repo, ["*.json", "model*.safetensors"]))


def weights_hash(path: Path, cache: CallCache) -> str:
    return "+".join(cache.file_hash(part) for part in _parts(path, str(path)))


def build_hash(cache: CallCache) -> str:
    """The compiled libraries themselves: two builds of one version write different text."""
    spec = importlib.util.find_spec("llama_cpp")
    assert spec and spec.origin
    package = Path(spec.origin).parent
    files = [package / "__init__.py", *sorted(package.glob("lib/*"))]
    return "+".join(cache.file_hash(file) for file in files if file.is_file())


def _parts(first: Path, source: str) -> list[Path]:
    """A large model comes as `name-00001-of-00003.gguf` and its siblings."""
    if not first.is_file():
        raise InputError(f"There is no model file {source}. Check its name.")
    stem, split, count = first.name.partition("-00001-of-")
    return sorted(first.parent.glob(f"{stem}-*-of-{count}")) if split else [first]


def _download(repo: str, patterns: list[str]) -> Path:
    from huggingface_hub import constants, snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    # Mirrors advise a timeout of years, which overflows the timer with which httpx2 connects.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 86_400)
    # With a delay, files that are already here draw no progress bar.
    patient = type("Patient", (tqdm,), {"__init__": partialmethod(tqdm.__init__, delay=2)})
    try:
        return Path(snapshot_download(repo, allow_patterns=patterns, tqdm_class=patient))
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"Cannot get {repo} from the hub: {cause} Check the name, or name a file.") from None


def _converted(repo: str, snapshot: Path) -> Path:
    from filelock import FileLock
    from huggingface_hub import cached_assets_path

    path = cached_assets_path("pytest-ablate", repo, CONVERSION) / f"{snapshot.name}.gguf"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            from pytest_ablate.kit.llama.convert import convert

            with replacing(path) as unfinished:
                convert(repo, snapshot, unfinished)
    return path
