"""The process in which a file of the repo makes its own JIT calls. Written by envsolve.

The file runs as an entry would import it, and no further than its last such call.
"""

import ast
import json
import os
import sys
from pathlib import Path
from typing import Any, Callable, Dict, List

from .prologue import attempt


def main(repo: str, job: str, record: str) -> None:
    """Fails if a compiler does. A file that stops before its call only leaves the record empty."""
    from torch.utils import cpp_extension

    libraries: List[str] = []
    failures: List[BaseException] = []

    def noting(load: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                result = load(*args, **kwargs)
            except Exception as error:
                failures.append(error)
                raise
            libraries.append(os.path.abspath(getattr(result, "__file__", None) or str(result)))
            return result

        return call

    for name in ("load", "load_inline"):
        setattr(cpp_extension, name, noting(getattr(cpp_extension, name)))
    wanted = json.loads(job)
    error = attempt(lambda: _run(Path(repo), wanted))
    Path(record).write_text(json.dumps(libraries))
    if failures and (error or not libraries):
        sys.exit(str(failures[-1]))
    if not libraries:
        why = f"stopped at {error!r}" if error else "did not compile anything"
        print(f"warning: {wanted['file']} {why}, so its extension is built when it is first used")


def _run(repo: Path, wanted: Dict[str, Any]) -> None:
    file, start = repo / wanted["file"], wanted["start"]
    top = file.parent
    while top != repo and (top / "__init__.py").exists():
        top = top.parent
    os.chdir(repo / start["folder"])
    first = repo / start["folder"] if start["module"] else (repo / start["entry"]).parent
    sys.path[:0] = map(str, (first, *(repo / folder for folder in start["python_path"])))
    sys.path.append(str(top))
    sys.argv, sys.dont_write_bytecode = [str(file)], True
    package = ".".join(file.parent.relative_to(top).parts)
    tree = ast.parse(file.read_bytes(), str(file))
    if not wanted["functions"]:
        tree.body = [node for node in tree.body if node.lineno <= wanted["line"]]
    names: Dict[str, Any] = {"__name__": file.stem, "__file__": str(file), "__package__": package}
    exec(compile(tree, str(file), "exec"), names)
    for function in wanted["functions"]:
        names[function]()
