"""The commit that a ref stands for, what differs from it, and its files in a folder of their own."""

from __future__ import annotations

import functools
import os
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from pytest_ablate.errors import InputError
from pytest_ablate.project import Project, run_git

_SUBMODULE, _LINK = "160000", "120000"
_PLAIN = ("core.splitIndex", "core.fsmonitor", "core.sparseCheckout", "index.sparse", "submodule.recurse")
"""Settings under which git would write beside the user's index, or leave files out."""
_DEEPEN = "Fetch more with `git fetch --unshallow origin`, or give actions/checkout `fetch-depth: 0`."


@functools.cache
def merge_base(root: Path, ref: str) -> str:
    """The commit at which HEAD and the ref last agreed. A branch that only `origin` has counts too."""
    if not Project(root).in_git:
        raise InputError(f"{root} is not in a git repository, so it cannot be compared with {ref!r}.")
    is_shallow = _ask(root, "rev-parse", "--is-shallow-repository") == "true"
    # A local branch is often behind the one on origin, from which this branch may have been cut.
    is_branch = _commit(root, f"refs/heads/{ref}") or not _commit(root, ref)
    names = (ref, f"origin/{ref}", f"{ref}@{{upstream}}") if is_branch else (ref,)
    if not (tips := [tip for name in names if (tip := _commit(root, name))]):
        fetch = f"Check the name, or fetch it: `git fetch origin {ref}:refs/remotes/origin/{ref}`."
        raise InputError(f"git has no commit {ref!r}. {fetch}{f' {_DEEPEN}' if is_shallow else ''}")
    if base := _ask(root, "merge-base", "HEAD", *tips):
        return base
    if is_shallow:
        raise InputError(
            f"this clone is too shallow to hold the commit at which HEAD left {ref!r}. {_DEEPEN}"
        )
    raise InputError(f"HEAD and {ref!r} have no commit in common. Name a ref that this branch came from.")


def _commit(root: Path, name: str) -> str | None:
    return _ask(root, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")


def files_with(root: Path, commit: str, text: str) -> list[str]:
    """The commit's Python files that hold this text."""
    found = _ask(root, "grep", "-lzF", "-e", text, commit, "--", "*.py") or ""
    return [name.removeprefix(f"{commit}:") for name in found.split("\0") if name]


def ignored_files(root: Path, names: Iterable[str]) -> list[str]:
    """The files that git ignores, and that have one of these names."""
    patterns = [f":(glob)**/{name}" for name in names]
    return (
        _must(root, "ls-files", "-zoi", "--exclude-standard", "--", *patterns).split("\0")[:-1]
        if patterns
        else []
    )


def text_at(root: Path, commit: str, name: str) -> str | None:
    """None if the commit has no such file."""
    done = run_git(root, "cat-file", "blob", f"{commit}:{name}")
    return None if done.returncode else done.stdout.decode("utf-8-sig", errors="replace")


def differing_files(root: Path, commit: str) -> set[str]:
    """The files that were edited, added or removed since the commit, whether or not that is committed."""
    listed = _entries(_must(root, "ls-tree", "-rz", "--full-tree", commit))
    before = {name: details[2][:16] for name, details in listed.items()}
    now = Project(root).tracked()
    now |= dict.fromkeys(_must(root, "ls-files", "-zo", "--exclude-standard").split("\0")[:-1], "untracked")
    names = {
        name for name in before.keys() | now.keys() if before.get(name, "missing") != now.get(name, "missing")
    }
    for name, details in listed.items():
        if details[0] == _SUBMODULE and name in names and (root / name / ".git").exists():
            _require_commit(root / name, name, details[2])
            names.remove(name)
            names |= {f"{name}/{inner}" for inner in differing_files(root / name, details[2])}
    return names


def write_tree(root: Path, commit: str, tree: Path, environment: Mapping[str, str]) -> None:
    """Write the commit's files, and a small repository from which a build can read its version.

    A temporary index does this. `git worktree` would run the user's hooks and leave an entry behind, `git
    archive` drops and rewrites files, and `read-tree -u` repoints the user's submodules.
    """
    for link in _write(
        root, _must(root, "rev-parse", "--absolute-git-dir").strip(), commit, tree, environment
    ):
        if (target := link.resolve()).is_relative_to(root):
            raise InputError(
                f"at that ref, {link.relative_to(tree)} is a link to {target}, which is the branch's own "
                "file. Make it a relative link on that ref."
            )


def _write(root: Path, git_dir: str, commit: str, tree: Path, environment: Mapping[str, str]) -> list[Path]:
    """Return the symbolic links that it wrote."""
    env = {name: value for name, value in environment.items() if not is_git_setting(name)}
    tree.mkdir(parents=True, exist_ok=True)
    source = [f"--git-dir={git_dir}", f"--work-tree={tree}"]
    hashes = _must(tree, *source, "rev-parse", "--show-object-format", env=env).strip()
    _must(tree, "init", "-q", "--template=", f"--object-format={hashes}", env=env)
    own = tree / ".git"
    common = tree / _must(tree, *source, "rev-parse", "--git-common-dir", env=env).strip()
    (own / "objects/info/alternates").write_text(f"{common / 'objects'}\n", encoding="utf-8")
    (own / "HEAD").write_text(f"{commit}\n", encoding="utf-8")
    tags = _must(tree, *source, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags", env=env)
    (own / "packed-refs").write_bytes(os.fsencode(tags))
    if (common / "shallow").is_file():
        shutil.copyfile(common / "shallow", own / "shallow")
    plain = [word for name in _PLAIN for word in ("-c", f"{name}=false")]
    git = functools.partial(
        _must,
        tree,
        *plain,
        "-c",
        f"core.hooksPath={os.devnull}",
        *source,
        env=env | {"GIT_INDEX_FILE": str(own / "index")},
    )
    git("read-tree", commit)
    git("checkout-index", "--all", "--index")
    links = []
    for name, (mode, inner, _) in _entries(git("ls-files", "-z", "--stage")).items():
        if mode == _LINK:
            links.append(tree / name)
        elif mode == _SUBMODULE and (found := _submodule(root / name, common / "modules" / name)):
            _require_commit(root / name, name, inner, found)
            links += _write(root / name, found, inner, tree / name, environment)
    return links


def is_git_setting(variable: str) -> bool:
    """Whether it points git at the user's repository, as in a hook, or makes it leave large files out."""
    pointers = (
        "DIR",
        "WORK_TREE",
        "INDEX_FILE",
        "COMMON_DIR",
        "OBJECT_DIRECTORY",
        "PREFIX",
        "LFS_SKIP_SMUDGE",
    )
    return variable.startswith("GIT_") and variable.removeprefix("GIT_") in pointers


def _submodule(folder: Path, kept: Path) -> str | None:
    """Its repository, which git keeps even if the branch has removed it. None if it was never fetched."""
    if (folder / ".git").exists():
        return _ask(folder, "rev-parse", "--absolute-git-dir")
    return str(kept) if kept.is_dir() else None


def _require_commit(folder: Path, name: str, commit: str, git_dir: str | None = None) -> None:
    where = (Path(git_dir), f"--git-dir={git_dir}", "--work-tree=.") if git_dir else (folder,)
    if _ask(*where, "cat-file", "-t", commit) != "commit":
        raise InputError(
            f"the submodule {name} lacks the commit {commit[:10]}, which it has at that ref. "
            f"Fetch it: `git -C {name} fetch origin {commit}`."
        )


def _entries(listed: str) -> dict[str, list[str]]:
    pairs = (entry.split("\t", 1) for entry in listed.split("\0")[:-1])
    return {name: details.split() for details, name in pairs}


def _ask(folder: Path, *arguments: str) -> str | None:
    done = run_git(folder, *arguments)
    return None if done.returncode else os.fsdecode(done.stdout).strip()


def _must(folder: Path, *arguments: str, env: Mapping[str, str] | None = None) -> str:
    done = subprocess.run(
        ["git", "--no-optional-locks", *arguments], cwd=folder, env=env, capture_output=True
    )
    if done.returncode:
        raise InputError(f"git could not give the files of that ref: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout)
