"""The process in which a file of the repo makes its own JIT calls.

The file runs as an entry would import it, and no further than its last such call.
"""

import ast
import inspect
import json
import os
import sys
from pathlib import Path
from typing import Any, Callable, Dict, List

from .resuming import attempt

_VARIABLE = "TORCH_EXTENSIONS_DIR"
_CACHE = os.path.abspath(os.environ[_VARIABLE])  # before the repo changes it


def main(repo: str, job: str, record: str, repeats: str) -> None:
    """Fails if a compiler does. A file that stops before its call only leaves the record empty.

    `repeats` gets the calls that build in the repo, where nothing that is written here lasts.
    """
    from torch.utils import cpp_extension

    libraries: List[str] = []
    failures: List[BaseException] = []
    calls: List[object] = []
    before = dict(os.environ)

    def noting(load: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            named = dict(zip(inspect.signature(load).parameters, args), **kwargs)
            folder = os.path.abspath(named.get("build_directory") or os.environ[_VARIABLE])
            moved = {}
            if not folder.startswith(_CACHE):
                moved["build_directory"] = os.path.join(_CACHE, named["name"])
                os.makedirs(moved["build_directory"], exist_ok=True)
            try:
                result = load(**dict(named, **moved))
            except Exception as error:
                failures.append(error)
                raise
            if moved and named.get("build_directory") and folder.startswith(repo):
                changed = dict(os.environ.items() - before.items())
                calls.append([len(libraries), _with_full_paths(load.__name__, named), changed])
            libraries.append(os.path.abspath(getattr(result, "__file__", None) or str(result)))
            return result

        return call

    for name in ("load", "load_inline"):
        setattr(cpp_extension, name, noting(getattr(cpp_extension, name)))
    wanted = json.loads(job)
    error = attempt(lambda: _run(Path(repo), wanted))
    Path(record).write_text(json.dumps(libraries))
    Path(repeats).write_text(json.dumps(calls, default=str))
    if failures and (error or not libraries):
        sys.exit(str(failures[-1]))
    if not libraries:
        why = f"stopped at {error!r}" if error else "did not compile anything"
        print(f"warning: {wanted['file']} {why}, so its extension is built when it is first used")


def _with_full_paths(function: str, named: Dict[str, Any]) -> Dict[str, Any]:
    call = dict(named, function=function, build_directory=os.path.abspath(named["build_directory"]))
    for key in filter(named.get, ("sources", "extra_include_paths")):
        paths = [named[key]] if isinstance(named[key], str) else named[key]
        call[key] = list(map(os.path.abspath, paths))
    return call


def _run(repo: Path, wanted: Dict[str, Any]) -> None:
    file, start = repo / wanted["file"], wanted["start"]
    top = file.parent
    while top != repo and (top / "__init__.py").exists():
        top = top.parent
    os.chdir(repo / start["folder"])
    os.environ.update(start["env"])
    first = repo / start["folder"] if start["module"] else (repo / start["entry"]).parent
    sys.path[:0] = map(str, (first, *(repo / folder for folder in start["python_path"])))
    sys.path.append(str(top))
    sys.argv = [str(file)]
    package = ".".join(file.parent.relative_to(top).parts)
    tree = ast.parse(file.read_bytes(), str(file))
    if not wanted["functions"]:
        tree.body = [node for node in tree.body if node.lineno <= wanted["line"]]
    names: Dict[str, Any] = {"__name__": file.stem, "__file__": str(file), "__package__": package}
    exec(compile(tree, str(file), "exec"), names)
    for function in wanted["functions"]:
        names[function]()
