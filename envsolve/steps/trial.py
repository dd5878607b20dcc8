"""The process in which an entry's imports are tried. Written by envsolve.

It is given the repo, a time limit, and for each entry a file, which it answers in.
"""

import ast
import contextlib
import faulthandler
import importlib
import importlib.util
import json
import os
import sys
import threading
import time
import traceback
import types
from pathlib import Path
from typing import Any, Dict, List, Optional, Set

from . import faults
from .prologue import Prologue, attempt
from .uses import ALWAYS, GUARDED, Code, Name, running

_PREFIX = os.path.realpath(sys.prefix) + os.sep
_LONGEST = 3600  # seconds, even for an import that compiles all the while


class Trial:
    def __init__(self, repo: str, start: Dict[str, Any]) -> None:
        self.problems: List[Dict[str, Any]] = []
        self.waits_for: List[str] = []
        self._repo, self._start = repo, start
        self._entry = os.path.join(repo, *start["entry"].split("/"))
        self._codes: Dict[str, Code] = {}
        self._failed: Set[str] = set()  # the files whose import has failed
        self._unloaded: Set[object] = set()  # the JIT modules that wait for a GPU
        self._halted = False  # whether one of the repo's is among them

    def is_own(self, file: str) -> bool:
        path = os.path.realpath(file)
        installed = path.startswith(_PREFIX) or "site-packages" in path
        return path.startswith(self._repo + os.sep) and not installed and os.path.isfile(path)

    def run(self) -> None:
        module, library = self._start["module"], self._entry.endswith("__init__.py")
        folder = os.path.normpath(os.path.join(self._repo, self._start["folder"]))
        os.chdir(folder)
        first = [] if library else [folder if module else os.path.dirname(self._entry)]
        sys.path[:0] = [*first, *(os.path.join(self._repo, p) for p in self._start["python_path"])]
        sys.argv = [self._entry]
        package = module if library or self._entry.endswith("__main__.py") else ""
        package = package or module.rpartition(".")[0]
        try:
            tree = ast.parse(Path(self._entry).read_bytes(), self._entry)
        except (OSError, SyntaxError, ValueError) as unread:
            line = getattr(unread, "lineno", 0) or 0
            self._add(dict(faults.describe(unread), file=self._entry, line=line))
            return
        error = attempt(lambda: importlib.import_module(package)) if package else None
        if error:
            self._report(error)
        if not library:
            names = {"__name__": "__main__", "__file__": self._entry, "__package__": package}
            Prologue(self._entry, names, self._report).run(tree)
        self._check_names([])

    def run_later(self) -> None:
        """The imports of the modules that only some runs load. What they lack is a warning."""
        sure, waits = len(self.problems), len(self.waits_for)
        files = [
            os.path.join(self._repo, *path.split("/")) for path in self._start.get("later", ())
        ]
        for file in files:
            roots = [os.path.realpath(folder) + os.sep for folder in sys.path]
            roots = [root for root in roots if file.startswith(root)]
            if roots and file not in self._loaded():
                package = os.path.dirname(file[len(roots[0]) :]).replace(os.sep, ".")
                names = {"__name__": f"{package}.later", "__file__": file, "__package__": package}
                with contextlib.suppress(OSError, SyntaxError, ValueError):
                    Prologue(file, names, self._report).run(ast.parse(Path(file).read_bytes()))
        self._check_names(files)
        found = (dict(p, fatal=False) for p in self.problems[sure:] if p["module"])
        self.problems[sure:], self.waits_for[waits:] = found, []

    def _report(self, error: BaseException) -> None:
        """Note the error, then try the remaining imports of each module that it halted."""
        found, excuse = faults.describe(error), faults.excuse(error, self.is_own)
        stack = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        if excuse:
            self.waits_for.append(excuse)
            loading = (frame for frame in stack if frame.f_code.co_name == "_jit_compile")
            self._unloaded.update(frame.f_locals.get("name") for frame in loading)
        elif not self._follows_from_earlier(found):
            self._add(found)
        modules = [f.f_globals for f in stack if f.f_code.co_name == "<module>"]
        fresh = [g for g in modules if g.get("__file__") and g["__file__"] not in self._failed]
        self._failed.update(g["__file__"] for g in fresh)
        own = [g for g in fresh if self.is_own(g["__file__"]) and g["__name__"] not in sys.modules]
        for names in own:
            self._halted = True
            sys.modules[names["__name__"]] = types.ModuleType(names["__name__"])
            vars(sys.modules[names["__name__"]]).update(names)
        for names in reversed(own):
            file, namespace = names["__file__"], vars(sys.modules[names["__name__"]])
            Prologue(file, namespace, self._report).run(ast.parse(Path(file).read_bytes()))

    def _follows_from_earlier(self, found: Dict[str, Any]) -> bool:
        """A module that has halted lacks names, and a package may fail anew in another way."""
        if found["kind"] == "missing-module":
            return found["module"] in self._unloaded
        if found["file"] in self._failed and not self.is_own(found["file"]):
            return True
        if found["kind"] == "missing-name":
            holder = getattr(sys.modules.get(found["module"]), "__file__", None)
            own = self.is_own(holder) if holder else found["module"] not in sys.modules
            return self._halted and own
        return self._halted and self.is_own(found["file"])

    def _add(self, found: Dict[str, Any]) -> None:
        def key(item: Dict[str, Any]) -> object:
            return (item["module"], item["name"]) if item["module"] else item["detail"]

        if key(found) not in map(key, self.problems):
            self.problems.append(found)

    def _loaded(self) -> List[str]:
        files = (getattr(m, "__dict__", {}).get("__file__") for m in list(sys.modules.values()))
        return [f for f in files if isinstance(f, str) and not f.startswith(sys.prefix)]

    def _check_names(self, further: List[str]) -> None:
        """Of the names that the imported code uses, those in functions have not been tried yet."""
        codes = self._codes
        for file in (self._entry, *self._loaded(), *further):
            if file not in codes and file.endswith(".py") and self.is_own(file):
                with contextlib.suppress(RecursionError, SyntaxError, ValueError):
                    codes[file] = Code(ast.parse(Path(file).read_bytes()), main=file == self._entry)
        main = codes.get(self._entry)
        sure = running(codes.values(), main.mentions if main else ())
        assigned = {name for code in codes.values() for name in code.assigned}
        uses = []
        for file, code in codes.items():
            late = [i for i in code.imports if i.scope and not i.level]
            names = [Name(f"{i.module}.{n}", *i[3:]) for i in late for n in i.names if n != "*"]
            for use in (*code.uses, *names):
                if use.certainty < GUARDED:
                    uses.append((use.certainty == ALWAYS and use.scope in sure, file, use))
        lacking: Dict[str, Optional[Dict[str, Any]]] = {}
        for fatal, file, use in sorted(uses, key=lambda item: not item[0]):
            if use.name not in lacking:
                found = lacking[use.name] = self._look_up(use.name)
                given = (f"{found['module']}.{n}" for n in (found["name"], "*")) if found else ()
                if found and assigned.isdisjoint(given):
                    self._add(dict(found, fatal=fatal, file=file, line=use.line))

    def _look_up(self, name: str) -> Optional[Dict[str, Any]]:
        """Only modules are looked into: any other object may make its attributes as it goes."""
        module, *parts = name.split(".")
        holder = sys.modules.get(module)
        for part in parts:
            if not isinstance(holder, types.ModuleType) or not self._is_foreign(holder):
                break
            try:
                holder = getattr(holder, part)
            except AttributeError:
                try:
                    holder = importlib.import_module(f"{module}.{part}")
                except Exception as error:
                    if getattr(error, "name", None) not in (module, f"{module}.{part}"):
                        break
                    detail = f"{module} has no {part}"
                    return faults.problem("missing-name", detail, module=module, name=part)
            except Exception:
                break
            module += "." + part
        return None

    def _is_foreign(self, module: types.ModuleType) -> bool:
        names = vars(module)
        if sys.modules.get(names.get("__name__", "")) is not module:
            return False
        file = names.get("__file__")
        if not file:  # built into Python, unless it is a bare folder
            return "__path__" not in names
        return not (file.endswith(".py") and self.is_own(file))


def _watch(limit: float, dump: Path) -> None:
    """End the process once `limit` seconds pass in which it neither imports nor compiles."""
    main, began, seen = threading.main_thread().ident or 0, time.monotonic(), 0
    with dump.open("w") as file:
        while True:
            stack = traceback.walk_stack(sys._current_frames()[main])
            compiles = any("cpp_extension" in frame.f_code.co_filename for frame, _ in stack)
            if (compiles or len(sys.modules) != seen) and time.monotonic() - began < _LONGEST:
                faulthandler.dump_traceback_later(limit, file=file, exit=True)
            seen = len(sys.modules)
            time.sleep(min(1, limit / 4))


def _answer(repo: str, limit: float, file: Path) -> None:
    with file.with_suffix(".log").open("w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    faulthandler.enable()
    threading.Thread(target=_watch, args=(limit, file.with_suffix(".stuck")), daemon=True).start()
    trial = Trial(repo, json.loads(file.read_text()))
    try:
        for part in (trial.run, trial.run_later):  # a crash in the second leaves the first's answer
            part()
            answer = {"problems": trial.problems, "waits_for": trial.waits_for}
            file.with_suffix(".answer").write_text(json.dumps(answer))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)  # whatever threads and exit handlers the imports left


def main(repo: str, limit: str, *files: str) -> None:
    """Several entries share one import of torch, each in a fork."""
    if len(files) == 1:
        _answer(repo, float(limit), Path(files[0]))
    with contextlib.suppress(Exception):
        importlib.import_module("torch")
    for file in files:
        child = os.fork()
        if not child:
            _answer(repo, float(limit), Path(file))
        os.waitpid(child, 0)
