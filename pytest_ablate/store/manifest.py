"""manifest.json: what a run planned, with checksums of itself and of the run's other files."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import orjson

from pytest_ablate.errors import InputError
from pytest_ablate.files import checksum, sha256, write_whole
from pytest_ablate.store.run import FORMAT, Manifest
from pytest_ablate.study.plan import migrate_plan

# A run's manifest as format 1 stored it, brought up to date. The file itself is never rewritten.


def migrate_manifest(manifest: dict[str, Any], folder: Path) -> dict[str, Any]:
    plans = [migrate_plan(plan) for plan in manifest["studies"]]
    states = dict(manifest["states"])
    for plan in plans:
        state = states.get(plan["name"], {})
        stale = state.get("stale", [])
        states[plan["name"]] = {
            **state,
            "gate_results": _gate_results(plan, manifest["id"], folder) if plan["custom_gates"] else [],
            # A session with --ablate-reason did not advise a re-baseline, because it made one.
            "promoted": bool(stale) and not any("--ablate-reason" in line for line in stale),
        }
    return {**manifest, "studies": plans, "states": states}


def _gate_results(plan: dict[str, Any], run: str, folder: Path) -> list[dict[str, Any]]:
    """Format 1 kept them only as sentences in report.json. Without that file, the gates count as not run."""
    try:
        report = orjson.loads((folder / "report.json").read_bytes())
        comparisons = report["comparisons"] if report["run"]["id"] == run else []
        judged = [c for c in comparisons if c["study"] == plan["name"] and c["verdict"] != "incomplete"]
    except (OSError, ValueError, KeyError, TypeError):
        return []
    results = []
    for comparison in judged:
        for gate in plan["custom_gates"]:
            prefix = f"the gate {gate} failed: "
            failures = [
                line.removeprefix(prefix) for line in comparison["reasons"] if line.startswith(prefix)
            ]
            pair = {side: comparison[side] for side in ("baseline", "candidate")}
            results.append({"gate": gate, **pair, "failure": failures[0] if failures else None})
    return results


# manifest.json: what a run planned, with checksums of itself and of the files beside it.

MANIFEST = "manifest.json"


def write_manifest(folder: Path, manifest: Manifest, files: Mapping[str, str]) -> None:
    content = {"format": FORMAT, **vars(manifest), "files": files}
    content["checksum"] = checksum(orjson.loads(orjson.dumps(content)))
    write_whole(
        folder / MANIFEST, orjson.dumps(content, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
    )


def read_manifest(folder: Path) -> tuple[Manifest, dict[str, str]]:
    """The manifest, and the SHA-256 of each data file by name."""
    path = folder / MANIFEST
    try:
        content = orjson.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as a run's manifest: {error}") from None
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise InputError(f"{path} is not a run's manifest: it has no format version")
    if content["format"] > FORMAT:
        raise InputError(
            f"{path} is in format {content['format']}, and this version reads up to {FORMAT}. "
            "Upgrade pytest-ablate."
        )
    if content.pop("checksum", None) != checksum(content):
        raise InputError(f"{path} fails its checksum: it was edited or damaged. Run the study again.")
    if content["format"] == 1:
        content = migrate_manifest(content, folder)
    return _adapter().validate_python(content), content["files"]


@functools.cache
def _adapter() -> Any:
    """Building it takes far longer than reading a manifest, and a folder may hold hundreds of runs."""
    from pydantic import TypeAdapter

    return TypeAdapter(Manifest)


def verified(folder: Path, name: str, files: Mapping[str, str]) -> Path:
    """The path of one of the run's files, if it is still what the run wrote."""
    path = folder / name
    if not path.is_file():
        raise InputError(f"{path} is missing. Copy a run's whole folder, not some of its files.")
    if sha256(path) != files.get(name):
        raise InputError(f"{path} is not the file that its run wrote: it was edited, cut short or damaged.")
    return path
