import subprocess
from pathlib import Path

import pytest

from pytest_ablate.errors import InputError
from pytest_ablate.study.refs import read_at


def git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


@pytest.fixture
def prompt(tmp_path, monkeypatch):
    """A file that main holds with CRLF endings, and that the working tree has since rewritten."""
    monkeypatch.chdir(tmp_path)
    file = tmp_path / "my prompts" / "système.txt"
    file.parent.mkdir()
    file.write_bytes("Sois brève.\r\n".encode())
    Path("current.txt").symlink_to("my prompts/système.txt")
    Path("latin.txt").write_bytes(b"br\xe8ve")
    git("init", "-b", "main")
    git("add", ".")
    git("commit", "-m", "First")
    file.write_text("Be long.")
    return file


def test_reads_the_committed_text_as_read_text_would(prompt, monkeypatch):
    assert read_at("main", "my prompts/système.txt") == "Sois brève.\n"
    monkeypatch.chdir(prompt.parent)
    assert read_at("main", prompt.name) == "Sois brève.\n"
    monkeypatch.chdir(prompt.anchor)
    assert read_at("HEAD", prompt) == "Sois brève.\n"


def test_follows_a_link_as_it_was_at_the_ref(prompt):
    Path("current.txt").unlink()
    Path("current.txt").symlink_to("latin.txt")
    assert read_at("main", "current.txt") == "Sois brève.\n"


def test_reads_a_file_whose_folder_is_gone(prompt):
    prompt.unlink()
    prompt.parent.rmdir()
    assert read_at("main", prompt) == "Sois brève.\n"


@pytest.mark.parametrize(
    ("ref", "path", "cause"),
    [
        ("origin/main", "current.txt", "fetch-depth: 0"),
        ("", "current.txt", "no file current.txt at ''"),
        ("main", "new.txt", "no file new.txt at 'main'"),
        ("main", "my prompts", "no file my prompts"),
        ("main", "latin.txt", "not UTF-8"),
    ],
)
def test_names_the_cause(prompt, ref, path, cause):
    with pytest.raises(InputError, match=cause):
        read_at(ref, path)


def test_says_when_there_is_no_repository_or_no_git(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    monkeypatch.setenv("LC_ALL", "C")
    with pytest.raises(InputError, match="not a git repository"):
        read_at("main", tmp_path / "prompt.txt")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="git is not on PATH"):
        read_at("main", tmp_path / "prompt.txt")
