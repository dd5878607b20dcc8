"""Looking up the names that the repo's functions would use."""

import contextlib
import importlib
import sys
import types
from typing import Iterable, Iterator, Optional

from .faults import Problem
from .own_code import OwnCode
from .uses import ALWAYS, GUARDED, ModuleCode, Name, running


def missing_names(own: OwnCode, entry: str, files: Iterable[str]) -> Iterator[Problem]:
    """A problem for each name that another package lacks: fatal where a run surely gets to it."""
    codes = {}
    for file in dict.fromkeys((entry, *files)):
        with contextlib.suppress(RecursionError):
            codes[file] = ModuleCode(own.tree(file), main=file == entry)
    sure = running(codes.values(), codes[entry].mentions if entry in codes else ())
    assigned = {name for code in codes.values() for name in code.assigned}
    uses = []
    for file, code in codes.items():
        late = [i for i in code.imports if i.scope and not i.level]
        names = [Name(f"{i.module}.{n}", *i[3:]) for i in late for n in i.names if n != "*"]
        for use in (*code.uses, *names):
            if use.certainty < GUARDED:
                uses.append((use.certainty == ALWAYS and use.scope in sure, file, use))
    seen = set()
    for fatal, file, use in sorted(uses, key=lambda item: not item[0]):
        found = None if use.name in seen else _look_up(use.name, own)
        seen.add(use.name)
        if found and assigned.isdisjoint(f"{found.module}.{n}" for n in (found.name, "*")):
            yield found._replace(fatal=fatal, file=file, line=use.line)


def _look_up(name: str, own: OwnCode) -> Optional[Problem]:
    """Only modules are looked into: any other object may make its attributes as it goes."""
    module, *parts = name.split(".")
    holder = sys.modules.get(module)
    for part in parts:
        if not isinstance(holder, types.ModuleType) or not _is_foreign(holder, own):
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
                return Problem("missing-name", detail, module=module, name=part)
        except Exception:
            break
        module += "." + part
    return None


def _is_foreign(module: types.ModuleType, own: OwnCode) -> bool:
    names = vars(module)
    if sys.modules.get(names.get("__name__", "")) is not module:
        return False
    file = names.get("__file__")
    if not file:  # built into Python, unless it is a bare folder
        return "__path__" not in names
    return not (file.endswith(".py") and own.holds(file))
