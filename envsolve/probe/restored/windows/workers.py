"""DataLoaders whose workers only a fork could start.

On Windows a worker runs the script again, up to its main guard, and is sent the dataset by pickle.
"""

import ast
import dis
import functools
import linecache
import os
import pickle
import sys
import threading
import types
from typing import Any, Callable, Iterator, List, Optional, Set

from . import tell


def where_possible(new: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(new)
    def __iter__(loader: Any) -> Any:
        if loader.num_workers and "_envsolve_checked" not in vars(loader):
            loader._envsolve_checked = True
            obstacle = _obstacle([loader.dataset, loader.collate_fn, loader.worker_init_fn])
            if obstacle:
                tell(
                    f"a DataLoader runs without workers, as on Windows {obstacle}. "
                    "It is slower, and draws other random numbers."
                )
                vars(loader).update(num_workers=0, persistent_workers=False, timeout=0)
        return new(loader)

    return __iter__


def _obstacle(sent: List[Any]) -> str:
    main = sys.modules["__main__"]
    script = _Script(getattr(main, "__file__", ""))
    if script.would_come_here():
        return 'the script would need an `if __name__ == "__main__":`'
    try:
        with open(os.devnull, "wb") as nowhere:
            _Sender(nowhere, script.names_a_worker_lacks(main)).dump(sent)
    except (pickle.PicklingError, AttributeError, TypeError, ValueError) as error:
        return f"they cannot be sent its data ({error})"
    except RuntimeError:  # a queue or a lock, which can be pickled only as a process starts
        pass
    return ""


class _Script:
    """The main script. A notebook has none, and a worker then gets none of its names."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._body = ast.parse("".join(linecache.getlines(file))).body if file else []

    def would_come_here(self) -> bool:
        frame: Any = sys._current_frames()[threading.main_thread().ident or 0]
        while frame and (frame.f_code.co_filename, frame.f_code.co_name) != (
            self._file,
            "<module>",
        ):
            frame = frame.f_back
        begun = [node for node in self._body if frame and node.lineno <= frame.f_lineno]
        return bool(begun) and not _is_guard(begun[-1])

    def names_a_worker_lacks(self, main: types.ModuleType) -> Set[str]:
        if not self._body:
            return {name for name in vars(main) if not name.startswith("__")}
        late = {name for node in self._body if _is_guard(node) for name in _bound(node)}
        for node in (inner for statement in self._body for inner in ast.walk(statement)):
            late.update(node.names if isinstance(node, ast.Global) else ())
        return late - {name for n in self._body if not _is_guard(n) for name in _bound(n)}


def _is_guard(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and "'__name__'" in ast.dump(node.test)


def _bound(node: ast.AST) -> Iterator[str]:
    if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
        yield node.name
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    else:
        for child in ast.iter_child_nodes(node):
            yield from _bound(child)


class _Sender(pickle.Pickler):
    """Pickles all but the arrays, and refuses the script's code that needs a `lacking` name."""

    def __init__(self, file: Any, lacking: Set[str]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._lacking = lacking

    def persistent_id(self, value: Any) -> Optional[int]:
        if type(value).__name__ in ("Tensor", "ndarray"):
            return 0
        if isinstance(value, (type, types.FunctionType)) and value.__module__ == "__main__":
            for name in self._lacking.intersection([value.__name__, *_globals_of(value)]):
                raise pickle.PicklingError(f"only the main process defines {name}")
        return None


def _globals_of(value: Any) -> Iterator[str]:
    for function in vars(value).values() if isinstance(value, type) else [value]:
        if isinstance(function, types.FunctionType) and function.__name__ != "__init__":
            steps = dis.get_instructions(function)
            yield from (step.argval for step in steps if step.opname == "LOAD_GLOBAL")
