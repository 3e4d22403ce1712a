"""What bubblewrap lets the code see, and the system calls that it may not make."""

from __future__ import annotations

import errno
import platform
import struct
import sys
from collections.abc import Iterable
from pathlib import Path

PYTHON = str(Path(getattr(sys, "_base_executable", sys.executable)).resolve())

_MACHINES = {
    # The architecture's audit number, clone, and the calls to refuse: fork and vfork, then memfd_create,
    # shmget and msgget, whose memory no limit would count.
    "x86_64": (0xC000003E, 56, (57, 58, 319, 29, 68)),
    "aarch64": (0xC00000B7, 220, (279, 194, 186)),
}
_CLONE3 = 435
_CLONE_THREAD = 0x10000
_X32 = 0x40000000
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_BITS, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x50000


def is_supported() -> bool:
    return sys.platform == "linux" and platform.machine() in _MACHINES


def bubblewrap_options(readable: Iterable[str], folder_bytes: int, filter_fd: int) -> list[str]:
    # Not all of /usr or of Python's prefix: projects live in /usr/src, and a prefix may be a home folder.
    system = ["/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache", PYTHON]
    system += [str(Path(sys.base_prefix).resolve() / name) for name in dict.fromkeys(["lib", sys.platlibdir])]
    return [
        *("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"),
        *("--size", str(folder_bytes), "--tmpfs", "/tmp", "--chdir", "/tmp"),
        *(word for path in [*system, *readable] for word in ("--ro-bind-try", path, path)),
        *("--dev", "/dev", "--remount-ro", "/dev", "--proc", "/proc", "--remount-ro", "/proc"),
        *("--remount-ro", "/", "--seccomp", str(filter_fd)),
    ]


def one_process_filter() -> bytes:
    """A seccomp program that allows threads but no second process.

    RLIMIT_NPROC would not do: it does not bind root, and each process would get the other limits afresh.
    """
    architecture, clone, refused = _MACHINES[platform.machine()]
    refuse = (_RETURN, 0, 0, _FAIL_WITH | errno.EPERM)
    # A test is followed by how many steps to skip if it holds, and how many if not.
    steps = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), refuse]
    steps += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, _X32), refuse]
    # A filter cannot read clone3's flags. Told that there is no such call, libc uses clone.
    steps += [(_IF_EQUAL, 0, 1, _CLONE3), (_RETURN, 0, 0, _FAIL_WITH | errno.ENOSYS)]
    for call in refused:
        steps += [(_IF_EQUAL, 0, 1, call), refuse]
    steps += [(_IF_EQUAL, 0, 3, clone), (_LOAD, 0, 0, 16), (_IF_BITS, 1, 0, _CLONE_THREAD), refuse]
    steps += [(_RETURN, 0, 0, _ALLOW)]
    return b"".join(struct.pack("HBBI", *step) for step in steps)
