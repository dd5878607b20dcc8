"""Compiling JIT extensions ahead of their first import. Written by envsolve."""

import json
import os
from pathlib import Path
from typing import Any, Dict, List

from .context import ISOLATED_PYTHON, RECIPE, REPO, STATE, succeeds
from .tools import Failure, say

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


def compile_ahead() -> None:
    for call in jit_calls():
        say(f"compiling {call['name']}")
        folder = jit_folder(call)
        folder.mkdir(parents=True, exist_ok=True)
        if (folder / "lock").exists():  # left by an interrupted build; torch would wait for ever
            (folder / "lock").unlink()
        function = call.pop("function")
        arguments = STATE / "jit.json"
        arguments.write_text(json.dumps(dict(call, verbose=True)))
        if not succeeds([*ISOLATED_PYTHON, "-c", _LOAD, function, str(arguments)], cwd=REPO):
            raise Failure(f"the JIT extension {call['name']} did not build; see above.")
