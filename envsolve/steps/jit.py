"""Compiling JIT extensions ahead of their first import. Written by envsolve."""

import json
import os
import subprocess
from pathlib import Path
from typing import IO, Any, Dict, List, Optional

from . import leftovers
from .building import GUARD
from .context import ISOLATED_PYTHON, RECIPE, REPO, STATE
from .tools import fingerprint, write_atomic

_LOAD = (
    "import json, sys, torch.utils.cpp_extension as e; "
    "getattr(e, sys.argv[1])(**json.load(open(sys.argv[2])))"
)


def jit_calls() -> List[Dict[str, Any]]:
    """The arguments of each JIT build, with the name of torch's function under `function`."""
    repo = json.dumps(REPO.as_posix())[1:-1]
    calls = []
    for call in RECIPE["jit"]:
        text = (os.name == "nt" and call["windows_arguments"]) or call["arguments"]
        calls.append(dict(json.loads(text.replace("{repo}", repo)), function=call["function"]))
    return calls


def jit_folder(call: Dict[str, Any]) -> Path:
    default = Path(os.environ["TORCH_EXTENSIONS_DIR"], call["name"])
    return Path(REPO, call.get("build_directory") or default)


def compile_one(
    call: Dict[str, Any], output: Optional[IO[bytes]] = None, env: Optional[Dict[str, str]] = None
) -> bool:
    """Threads may call it at once."""
    folder = jit_folder(call)
    folder.mkdir(parents=True, exist_ok=True)
    if (folder / "lock").exists():  # left by an interrupted build; torch would wait for ever
        (folder / "lock").unlink()
    keywords = {name: value for name, value in call.items() if name != "function"}
    arguments = STATE / "jit-calls" / fingerprint(call)
    write_atomic(arguments, json.dumps(dict(keywords, verbose=True)).encode())
    others = set(folder.iterdir()).difference(leftovers.removable(STATE))
    command = [*ISOLATED_PYTHON, "-c", _LOAD, call["function"], str(arguments)]
    errors, env = output and subprocess.STDOUT, dict(os.environ, **env or {})
    failed = subprocess.call(command, cwd=str(REPO), env=env, stdout=output, stderr=errors)
    if call.get("build_directory"):
        GUARD.note(file for file in set(folder.iterdir()) - others if file.is_file())
    return not failed
