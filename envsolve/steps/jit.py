"""Compiling JIT extensions ahead of their first import. Written by envsolve."""

import json
import os
import subprocess
import time
from pathlib import Path
from typing import IO, Any, Dict, Iterable, List, Optional

from . import built, traced
from .context import ISOLATED_PYTHON, RECIPE, REPO, STATE
from .probing import probe
from .tools import fingerprint, write_atomic

_BEGAN = time.time()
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
    call: Dict[str, Any], notes: Path, output: Optional[IO[bytes]], env: Dict[str, str]
) -> bool:
    """Threads may call it at once."""
    folder = jit_folder(call)
    folder.mkdir(parents=True, exist_ok=True)
    if (folder / "lock").exists():  # left by an interrupted build; torch would wait for ever
        (folder / "lock").unlink()
    keywords = {name: value for name, value in call.items() if name != "function"}
    arguments = STATE / "jit-calls" / fingerprint(call)
    write_atomic(arguments, json.dumps(dict(keywords, verbose=True)).encode())
    if os.name != "nt" and not call.get("build_directory"):
        for old in folder.glob("*.o"):  # ninja goes by dates. The cache has the objects
            old.unlink()
    command = [*ISOLATED_PYTHON, "-c", _LOAD, call["function"], str(arguments)]
    command = traced.command(command, REPO, call["name"], notes)
    errors, env = (
        output and subprocess.STDOUT,
        {**os.environ, **env, **traced.variables(REPO, notes)},
    )
    return not subprocess.call(command, cwd=str(REPO), env=env, stdout=output, stderr=errors)


def libraries(call: Dict[str, Any]) -> List[Path]:
    return _as_built(file for file in jit_folder(call).glob("*") if file.suffix in (".so", ".pyd"))


def _as_built(files: Iterable[Path]) -> List[Path]:
    """A build folder in the repo may hold the authors' library, which was put back."""
    rebuilt = built.rebuilt()
    return [Path(rebuilt.get(str(file), (0, file))[1]) for file in files]


def jit_files() -> List[Dict[str, Any]]:
    """The files that setup runs for their JIT calls, each with an entry that imports it."""
    starts = RECIPE.get("starts") or [
        {"entry": "_", "folder": ".", "module": "", "python_path": []}
    ]
    return [
        dict(one, start=next((s for s in starts if one["file"] in s.get("later", ())), starts[0]))
        for one in RECIPE.get("jit_files", ())
    ]


def _record(job: Dict[str, Any]) -> Path:
    return STATE / "jit-calls" / fingerprint(job["file"])


def run_file(
    job: Dict[str, Any], notes: Path, output: Optional[IO[bytes]], env: Dict[str, str]
) -> bool:
    write_atomic(_record(job), b"[]")
    for lock in Path(os.environ["TORCH_EXTENSIONS_DIR"]).glob("*/lock"):
        if lock.stat().st_mtime < _BEGAN:  # left by an interrupted build
            lock.unlink()
    calls = _record(job).with_suffix(".calls")
    write_atomic(calls, b"[]")
    words, noting = [REPO, json.dumps(job), _record(job), calls], {"ENVSOLVE_NOTES": str(notes)}
    if probe("jit_file", words, output, [calls.parent], {**env, **noting}):
        return False
    # The file ran confined. A build in a folder of its own choice is made there from the cache.
    files = json.loads(_record(job).read_text())
    for number, call, variables in json.loads(calls.read_text()):
        if compile_one(call, notes, output, {**env, **variables}):
            files[number] = str(jit_folder(call) / Path(files[number]).name)
    write_atomic(_record(job), json.dumps(files).encode())
    return True


def libraries_of_file(job: Dict[str, Any]) -> List[Path]:
    names = json.loads(_record(job).read_text()) if _record(job).exists() else []
    return _as_built(file for file in map(Path, names) if file.exists())


def is_put_off(job: Dict[str, Any]) -> bool:
    return not libraries_of_file(job)
