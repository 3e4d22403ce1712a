"""The script that runs in the sandbox. It reads its job from stdin and reports in a file of its own."""

import marshal
import os
import resource
import signal
import sys
import types


def main() -> None:
    job = marshal.load(sys.stdin.buffer)
    sys.path += job["packages"]
    for name, limit in job["limits"].items():
        resource.setrlimit(getattr(resource, name), (limit, limit))
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # Python ignores it, and would let a flood go on.
    # As a module of another name, so that a demonstration under `if __name__ == "__main__"` does not run.
    module = sys.modules["candidate"] = types.ModuleType("candidate")
    write, leave, process = os.write, os._exit, os.getpid()
    write(job["report"], b"started ")
    signal.setitimer(signal.ITIMER_PROF, job["seconds"])
    try:
        for part in ("code", "tests"):
            exec(compile(job[part], f"<{part}>", "exec"), vars(module))
    except SystemExit as early:
        print(f"It exited ({early.code!r}) before the tests had finished.", file=sys.stderr)
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
    else:
        if os.getpid() == process:
            write(job["report"], job["proof"].encode())
    finally:
        leave(0)  # Without waiting for threads that it left behind.


if __name__ == "__main__":
    main()
