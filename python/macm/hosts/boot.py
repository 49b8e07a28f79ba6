"""The start of a host process. macm passes this text to `python -c`, and sends the other modules.

Standard input is a socket for requests and replies. Standard output is the lifeline: a guardian
process watches it, and ends the host and all that it started once macm has gone, however that was.
"""

import faulthandler
import json
import os
import select
import signal
import sys
import time
import types

POLL_SECONDS = 0.05
# The time that a host has to close its environments, or to write its traceback.
GRACE_SECONDS = 0.5


def guard(host: int, lifeline: int) -> None:
    """A process of its own, since a thread cannot run while compiled code holds the interpreter."""
    deadline = None
    try:
        while os.getppid() == host and (deadline is None or time.monotonic() < deadline):
            if deadline is not None:
                time.sleep(POLL_SECONDS / 5)
            elif select.select([lifeline], [], [], POLL_SECONDS)[0]:
                deadline = time.monotonic() + GRACE_SECONDS
                if os.read(lifeline, 1):
                    os.kill(host, signal.SIGUSR1)
    finally:
        os.killpg(0, signal.SIGKILL)


def refuse(lifeline: int, cause: str) -> None:
    os.write(lifeline, f"{cause}, or name another Python in env.python".encode())
    os._exit(1)


def main() -> None:
    stream, lifeline, host = os.dup(0), os.dup(1), os.getpid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if sys.hexversion < 0x030A0000:
        refuse(lifeline, f"{sys.executable} is older than 3.10: install a newer one")
    faulthandler.enable(lifeline)
    faulthandler.register(signal.SIGUSR1, lifeline, all_threads=False)
    if os.fork() == 0:
        os.close(stream)
        guard(host, lifeline)

    sys.dont_write_bytecode = True
    # The user's folder joins the path only after the host's own imports.
    sys.path[:] = [entry for entry in sys.path if entry]
    requests = os.fdopen(stream, "rb")
    for name, source in json.loads(requests.readline()):
        module = sys.modules[name] = types.ModuleType(name)
        module.__package__ = name.rpartition(".")[0]
        if not source:
            module.__path__ = []
        try:
            exec(compile(source, f"<{name}>", "exec"), vars(module))  # noqa: S102
        except ModuleNotFoundError as error:
            refuse(lifeline, f"{sys.executable} lacks {error.name}: `pip install {error.name}`")
    module.serve(requests, os.fdopen(stream, "wb", closefd=False))


if __name__ == "__main__":
    main()
