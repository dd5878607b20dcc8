"""Running other code in place of `python train.py`, which no loader sees."""

import os
import sys
from importlib.machinery import SourceFileLoader

TYPE_CHECKING = False  # this is imported as Python starts
if TYPE_CHECKING:
    from typing import Any, Callable


def run_scripts_from(code_of: "Callable[[str], Any]") -> None:
    """Python first asks the path hooks whether the script is an archive. If one says yes, it calls
    `runpy._run_module_as_main`, in whose place this runs the code, if there is any for that path.
    """

    def hook(path: str) -> "Any":
        code = sys._getframe().f_back is None and code_of(path)
        if not code:
            raise ImportError(path)
        import runpy

        def run(*_: "Any") -> None:
            vars(runpy)["_run_module_as_main"] = own
            del sys.path_importer_cache[path]
            is_safe = sys.flags.isolated or getattr(sys.flags, "safe_path", False)
            sys.path[:1] = [] if is_safe else [os.path.dirname(os.path.realpath(path))]
            main, loader = vars(sys.modules["__main__"]), SourceFileLoader("__main__", path)
            main.update(__file__=path, __cached__=None, __loader__=loader)
            exec(code, main)

        own, vars(runpy)["_run_module_as_main"] = vars(runpy)["_run_module_as_main"], run
        return run

    sys.path_hooks.append(hook)
