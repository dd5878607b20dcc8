"""`python step.py FOLDER PREFIX STEP [WORDS...]` runs one step of setup, with these variables."""

import json
import os
import sys
from pathlib import Path

import msgspec

from envsolve.model import events, programs, stored
from envsolve.model.errors import EnvsolveError
from envsolve.setup import (
    bare_python,
    built,
    clones,
    compilers,
    compiling,
    jit,
    links,
    patches,
    probing,
    report,
    runner,
    verify,
)
from envsolve.setup.companions import Companions
from envsolve.setup.context import Setup
from envsolve.setup.packages import Packages


def command(folder, prefix, *words):
    return [sys.executable, "-E", __file__, folder, prefix, *words]


def conclude(verdict):
    print(json.dumps(msgspec.to_builtins(verdict)))
    if not verdict.ok:
        raise EnvsolveError(verdict.summary)
    if not verdict.ready:
        events.note(verdict.summary)


def run(setup, name, *words):
    match name:
        case "packages":
            Packages(setup).install_torch()
            Packages(setup).install_requirements()
        case "sources":
            Companions(setup).fetch()
        case "missing":
            print([one.name for one in Companions(setup).all if not one.is_done()])
        case "build":
            if setup.plan.compiler and not setup.windows:
                compilers.wrap(setup)
            compiling.StaleBuilds(setup, words, adding="ADDING" in os.environ).run()
        case "libraries":
            found = [built.libraries(setup, i, setup.repo) for i in setup.recipe.installs]
            print(json.dumps(found, default=str))
        case "jit-libraries":
            print(*(file for call in jit.calls(setup) for file in call.libraries()))
        case "verify":
            verdict = verify.everything(setup, *words)
            report.show([*verdict.checks, *verdict.starts])
            conclude(verdict)
        case "fill":
            conclude(runner.fill(setup, b"[]", runner.Options(active=True)))
        case "submodules":
            clones.fetch_submodules(setup.plan)
        case "patch":
            patches.apply_all(setup.repo, setup.folder / "patches")
        case _:
            steps = {"link": links.link, "compilers": compilers.wrap, "take-over": runner.take_over}
            {**steps, "bare-python": bare_python.install}[name](setup)


if __name__ == "__main__":
    folder, prefix = (Path(word).resolve() for word in sys.argv[1:3])
    with events.heard_by(lambda event: print(event, file=sys.stderr, flush=True)):
        try:
            with programs.stopped_by_signals():
                setup = Setup(stored.read(folder), folder, prefix, dict(os.environ))
                probing.install(setup)
                run(setup, *sys.argv[3:])
        except (EnvsolveError, OSError) as error:
            sys.exit(f"error: {error}")
        except KeyboardInterrupt:
            sys.exit(130)
