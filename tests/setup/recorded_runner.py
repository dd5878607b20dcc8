"""Plays the Python of runner.pyz, for the setup scripts.

The environment is made and entered for real. In place of the later steps, the patches are applied
and the environment's Python, a stand-in that records its calls, is given `steps setup`.
"""

import os
import sys
from pathlib import Path

from envsolve.model.report import Report
from envsolve.setup import command, entering, environment, patches, runner


def fill(setup, restored, options):
    patches.apply_all(setup.repo, setup.folder / "patches")
    flags = [f"--only={part}" for part in options.only] + (["--active"] if options.active else [])
    worked = setup.run(setup.python, "steps", "setup", *flags)
    return Report(ok=worked, ready=worked, summary="as it was told")


def check(plan, folder, place):
    setup = entering.enter(plan, folder, place, {})
    return Report(ok=setup.run(setup.python, "steps", "verify"))


def main():
    words = sys.argv[1:]
    while not words[0].endswith(".pyz"):
        del words[0]
    runner.fill, runner.check = fill, check
    if os.environ.get("OS") == "Windows_NT":  # whose variables have no letter case
        environment.WINDOWS = True
        os.environ.update({name.upper(): value for name, value in os.environ.items()})
        os.environ["XDG_CACHE_HOME"] = os.environ["LOCALAPPDATA"]
    command.main(Path(words[0]).resolve().parent, words[1:])


def put_at(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    start = f'exec {sys.executable} -E {__file__} "$@"'
    path.write_text(f'#!/bin/bash\n[ "$3" = check ] || {start}\n')
    path.chmod(0o755)
    return str(path)


if __name__ == "__main__":
    main()
