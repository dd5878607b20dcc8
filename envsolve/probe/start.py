"""The confined process in which an entry is started.

It is given the repo, a time limit, and for each entry a file, which it answers in.
"""

import ast
import builtins
import contextlib
import faulthandler
import functools
import importlib
import json
import os
import signal
import sys
import threading
import traceback
import types
from pathlib import Path
from typing import Any, Callable, List, Set

from . import faults, lacking, lookups, notebook
from .arguments import Arguments
from .blame import Blame
from .confinement.patching import AfterImport, replace
from .faults import Problem
from .files import write_atomic
from .own_code import OwnCode, source
from .resuming import Position, Resumer, attempt, positions_of
from .watch import Watch

_EXIT = os._exit


class StartCheck:
    def __init__(self, repo: str, file: Path) -> None:
        self._start, self._answer = json.loads(file.read_text()), file.with_suffix(".answer")
        self.own = OwnCode(repo)
        self._entry = self._full(self._start["entry"])
        self._arguments = Arguments(self._start.get("arguments", ()))
        self._blame = Blame(self.own, self._entry, self._arguments)
        self._resumer = Resumer(self.own, self._report)
        self._problems: List[Problem] = []
        self._reached = ""  # how far the script got; empty while it runs
        self._optional = False  # whether what is tried now is what only some runs load
        self._failed: Set[str] = set()  # the installed files whose import has failed
        self._unloaded: Set[object] = set()  # the JIT modules that wait for a GPU
        self._modules = 0  # how many were imported for want of a script
        self._saving = threading.Lock()
        self._process = os.getpid()

    def run(self) -> None:
        start = self._start
        os.chdir(self._full(start["folder"]))
        os.environ.update(start.get("env", ()))
        library = self._entry.endswith("__init__.py")
        sys.path[:0] = map(self._full, start["python_path"])
        if not library:
            by_path = start["entry"] and not start["module"]
            sys.path.insert(0, os.path.dirname(self._entry) if by_path else os.getcwd())
        self._arguments.give(self._entry)
        for name in ("_exit", "execv", "execve"):
            replace(os, name, self._leave)
        AfterImport({"torch.utils.file_baton": self._hold_late_builds})
        if library:
            self._try(lambda: importlib.import_module(start["module"]))
            self._reached = self._reached or "it imports"
        elif start["entry"]:
            self._try(self._run_script)
            self._reached = self._reached or "it runs to its end"
            self._read_last_words()
        self._conclude()

    def take_over(self, positions: List[Position]) -> None:
        """The script is at work. What it would import later is tried without it."""
        self._reached = self._reached or "it starts, and was stopped at work"
        self._resumer.take_over(positions)
        self.save()
        self._resumer.run()
        self._conclude()

    def save(self) -> None:
        problems = [found._asdict() for found in self._problems]
        answer = {"problems": problems, "reached": self._reached, "modules": self._modules}
        with self._saving:
            write_atomic(self._answer, json.dumps(answer).encode())

    def _full(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.own.repo, path))

    def _leave(self, call: Callable[..., Any], *args: Any) -> None:
        """A script that replaces or ends its process has ended."""
        if os.getpid() != self._process:
            call(*args)
        raise SystemExit(args[0] if call is _EXIT else 0)

    def _read_last_words(self) -> None:
        log = self._answer.with_suffix(".log").read_bytes()[-8000:].decode(errors="replace")
        found = faults.last_words(log.replace("\r", ""))
        if found and not any(word in found.module for word in self._arguments.made_up):
            self._add(found)

    def _hold_late_builds(self, module: types.ModuleType) -> None:
        """A script that has been overtaken may be ended at any moment, so it takes no lock."""

        def acquire(call: Callable[..., Any], baton: object) -> Any:
            if threading.current_thread() is threading.main_thread():
                self._resumer.hold_if_overtaken()
            return call(baton)

        replace(module.FileBaton, "try_acquire", acquire)

    def _run_script(self) -> None:
        module, flags = self._start["module"], 0
        package = module if self._entry.endswith("__main__.py") else module.rpartition(".")[0]
        if package:
            self._try(lambda: importlib.import_module(package))
        main = types.ModuleType("__main__")
        vars(main).update(__file__=self._entry, __package__=package, __builtins__=builtins)
        if self._entry.endswith(notebook.SUFFIX):
            vars(builtins).update(display=print, get_ipython=lambda: None)
            flags = getattr(ast, "PyCF_ALLOW_TOP_LEVEL_AWAIT", 0)
        code = compile(source(self._entry), self._entry, "exec", flags)
        sys.modules["__main__"] = main
        waiting = eval(code, vars(main))
        if waiting:
            importlib.import_module("asyncio").run(waiting)

    def _try(self, action: Callable[[], object]) -> None:
        error = attempt(action)
        if os.getpid() != self._process:  # a fork of the script's
            _EXIT(0)
        self._resumer.hold_if_overtaken()
        if isinstance(error, SystemExit) and not (error.code or error.__context__):
            self._reached = self._reached or "it starts, and exits by itself"
        elif error:
            self._report(error, False)
        if error:
            self._resumer.after(positions_of(error))
            self._resumer.run()

    def _conclude(self) -> None:
        if not self._optional:
            ended = self._reached == "it runs to its end"
            for found in lookups.missing_names(self.own, self._entry, self.own.loaded()):
                self._add(found._replace(fatal=found.fatal and not ended))
        self._optional = True
        self.save()
        later = self._start.setdefault("later", [])
        if self._start.get("modules") and len(self.own.loaded()) < 2:
            later += self._start.pop("modules")
            self._modules = len(later)
        files = list(map(self._full, later))
        while later:
            self._try(functools.partial(self._import_file, self._full(later.pop(0))))
        for found in lookups.missing_names(self.own, self._entry, files):
            self._add(found)
        self.save()

    def _import_file(self, file: str) -> None:
        roots = [os.path.join(os.path.realpath(folder), "") for folder in sys.path]
        roots = [root for root in roots if file.startswith(root)]
        if roots and file not in self.own.loaded():
            name = os.path.splitext(file[len(roots[0]) :])[0].replace(os.sep, ".")
            if self._modules:  # no entry says where its neighbours are found
                sys.path.append(os.path.dirname(file))
            importlib.import_module(name.replace(".__init__", ""))

    def _report(self, error: BaseException, passed_over: bool) -> None:
        """`passed_over` says that statements before the one that failed were not run."""
        found, wanted = faults.describe(error), lacking.wanted(error, self.own.holds)
        first, stack = not self._reached, [frame for frame, _ in positions_of(error)]
        fault = not (wanted or self._follows_from_earlier(found, passed_over))
        fault = fault and self._blame.is_fault(error, found, first=first)
        if wanted:
            loading = (frame for frame in stack if frame.f_code.co_name == "_jit_compile")
            self._unloaded.update(frame.f_locals.get("name") for frame in loading)
        if fault:
            found = found._replace(file=found.file or self._entry)
            self._add(found._replace(fatal=not self._blame.depends_on_stand_in(error)))
        if first and wanted:
            self._reached = f"it starts, as far as it goes without {wanted}"
        elif first:
            place = os.path.basename(found.file) + f":{found.line}"
            self._reached = f"it starts, and without its inputs stops at {place}: {found.detail}"
        files = (frame.f_code.co_filename for frame in stack if frame.f_code.co_name == "<module>")
        self._failed.update(file for file in files if not self.own.holds(file))
        self.save()

    def _follows_from_earlier(self, found: Problem, passed_over: bool) -> bool:
        """A module that has halted lacks names, and a package may fail anew in another way."""
        module = found.module
        if found.kind == "missing-module":
            return module in self._unloaded or (passed_over and self.own.has_module(module))
        if found.kind == "missing-name" and self._resumer.halted:
            holder = getattr(sys.modules.get(module), "__file__", None)
            if module in self._resumer.halted or module not in sys.modules:
                return True
            if holder and self.own.holds(holder):  # it may have taken * from one that halted
                return b"import *" in source(holder)
        return found.file in self._failed

    def _add(self, found: Problem) -> None:
        def key(item: Problem) -> object:
            return (item.module, item.name) if item.module else item.detail

        if self._optional:
            if not (found.module or self._modules or "SyntaxError" in found.detail):
                return
            found = found._replace(fatal=False)
        if key(found) not in map(key, self._problems):
            self._problems.append(found)


def _finish(action: Callable[[], None]) -> None:
    try:
        action()
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
    finally:
        _EXIT(0)  # whatever threads and exit handlers the script left


def _supervise(check: StartCheck, watch: Watch) -> None:
    """A thread that is at work for too long is overtaken, by a second and then a third."""
    thread = threading.main_thread()
    for _ in range(2):
        action = functools.partial(check.take_over, watch.until_at_work(thread))
        sys.setswitchinterval(1e-5)  # the script goes on, and would starve the imports
        thread = threading.Thread(target=_finish, args=(action,), daemon=True)
        thread.start()
    watch.until_at_work(thread)
    check.save()


def _answer(repo: str, limit: float, file: Path) -> None:
    with file.with_suffix(".log").open("w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    faulthandler.enable()
    check = StartCheck(repo, file)
    watch = Watch(check.own, limit, file.with_suffix(".stuck"))
    supervise = functools.partial(_supervise, check, watch)
    threading.Thread(target=_finish, args=(supervise,), daemon=True).start()
    _finish(check.run)


def main(repo: str, limit: str, *files: str) -> None:
    """Several entries share one import of torch, each in a fork."""
    if len(files) == 1:
        _answer(repo, float(limit), Path(files[0]))
    with contextlib.suppress(Exception):
        importlib.import_module("torch")
    for file in files:
        child = os.fork()
        if not child:
            os.setsid()
            _answer(repo, float(limit), Path(file))
        os.waitpid(child, 0)
        with contextlib.suppress(OSError):
            os.killpg(child, signal.SIGKILL)
