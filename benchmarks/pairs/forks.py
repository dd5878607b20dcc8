"""Runs in the environment: imports torch once, then each script in a fork and a fresh folder."""

import os
import runpy
import signal
import socket
import sys
import tempfile
import traceback
from typing import NoReturn

SECONDS = 300


def no_host(*args: object, **kwargs: object) -> NoReturn:
    """Old releases report their use, and look for updates, with no switch to stop them."""
    raise socket.gaierror("the sweep looks up no host")


def run(script: str) -> None:
    """Leave what it prints, and its traceback, in a file beside it."""
    with open(f"{script}.log", "w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    signal.alarm(SECONDS)
    sys.argv = [script]
    try:
        runpy.run_path(script, run_name="__main__")
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


if __name__ == "__main__":
    socket.getaddrinfo = no_host
    import torch

    torch.optim.SGD([torch.zeros(1)], lr=1)  # the first optimizer imports much more
    for path in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            if not os.fork():
                os.chdir(folder)
                run(path)
            print(os.wait()[1], flush=True)
