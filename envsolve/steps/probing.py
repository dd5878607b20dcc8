"""Starting a step that runs the repo's code: always confined. Written by envsolve."""

import os
import subprocess
import sys
import tempfile
from typing import IO, Any, Dict, Iterable, Optional, Sequence

from . import bytecode, caching
from .confinement import confined
from .context import OUT, REPO, STATE

# The steps go by a name, and from a place, that can hide no module of the repo.
_LAUNCH = (
    "import sys; del sys.path[:sys.path[0] == '']; import importlib, types; "
    "steps = sys.modules['_envsolve_steps'] = types.ModuleType('_envsolve_steps'); "
    "steps.__path__ = [sys.argv[1]]; "
    "importlib.import_module('_envsolve_steps.bytecode').collect(sys.argv[2]); "
    "importlib.import_module('_envsolve_steps.' + sys.argv[3]).main(*sys.argv[4:])"
)
# So that libraries neither try the network again and again, nor wait at a window.
_OFFLINE = {
    "MPLBACKEND": "Agg",
    "HF_HUB_OFFLINE": "1",
    "WANDB_MODE": "disabled",
    "NO_ALBUMENTATIONS_UPDATE": "1",
}


def probe(
    step: str,
    words: Sequence[object],
    output: Optional[IO[Any]],
    writable: Iterable[object] = (),
    env: Optional[Dict[str, str]] = None,
) -> int:
    """Call a step's `main` with `words` in a new Python, and give its exit code.

    It can change `writable`, the JIT folder and the compiler's cache, and nothing else.
    """
    env = {**os.environ, **_OFFLINE, **(env or {})}
    caches = filter(None, (env.get("TORCH_EXTENSIONS_DIR"), "CXX" in env and caching.folder()))
    notes = filter(None, map(env.get, ("ENVSOLVE_PROGRESS", "ENVSOLVE_NOTES")))  # the compiler's
    writable = [*writable, *caches, *map(os.path.dirname, notes)]
    with tempfile.TemporaryDirectory() as compiled:
        command = [sys.executable, "-c", _LAUNCH, OUT / "steps", compiled, step, *words]
        code = subprocess.call(
            confined(command, [compiled, *writable], [REPO, sys.prefix]),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output and subprocess.STDOUT,
            cwd=str(STATE),
            env=env,
        )
        bytecode.keep(compiled)
    return code
