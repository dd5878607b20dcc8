"""Putting one module's names back."""

import sys

TYPE_CHECKING = False  # the standard library's modules come through here as Python starts
if TYPE_CHECKING:
    from typing import Any, Dict, List

PACKAGE = __name__.rpartition(".")[0]


def resolve(target: str) -> "Any":
    """The object with that dotted name. A leading dot stands for this package."""
    parts = (PACKAGE + target if target.startswith(".") else target).split(".")
    found = __import__(parts[0])
    for number, part in enumerate(parts[1:], 2):
        if not hasattr(found, part):
            __import__(".".join(parts[:number]))
        found = getattr(found, part)
    return found


def restore(module: "Any", rows: "List[Any]", gone: "List[str]") -> None:
    """`gone` names its removed submodules, which old code reaches without importing them."""
    missing = {name: _Missing(name, f"{module.__name__}.{name}", module=True) for name in gone}
    for row in rows:
        kind, (of_python, since), names, keywords, shown = row[1:6]
        installed = list(sys.version_info[:2]) if of_python else _version(module.__name__)
        is_due = installed >= since or module.__name__ == "builtins"  # for those, setup checked
        for path, target in names.items() if is_due and kind != "before" else ():
            owner, _, name = path.rpartition(".")
            try:
                holder = module
                for part in owner.split(".") if owner else ():
                    holder = getattr(holder, part)
                if kind == "call":
                    _wrap(holder, name, target, keywords)
                elif kind == "after":
                    resolve(target)(module)
                elif len(row) > 6:  # of behaviours.toml
                    from .authors.eras import restore as for_the_authors

                    for_the_authors(row, holder, name, resolve(target))
                elif kind == "stub" and name in vars(holder):
                    setattr(holder, name, resolve(target))
                elif not owner:
                    missing[name] = _Missing(name, target, shown=shown)
                elif not hasattr(holder, name):
                    setattr(holder, name, _Missing(name, target, shown=shown))
            except (AttributeError, ImportError, TypeError):
                continue  # a release that the table does not foresee must still import
    if missing:
        _fall_back(module, missing)


def _version(module: str) -> "List[int]":
    package = sys.modules[module.partition(".")[0]]
    parts = str(getattr(package, "__version__", "0")).split("+")[0].split(".")[:3]
    return [int(part[: len(part) - len(part.lstrip("0123456789"))] or 0) for part in parts]


def _wrap(holder: "Any", name: str, target: str, keywords: "Dict[str, str]") -> None:
    new = getattr(holder, name)
    wrapped = resolve(target)(new, **keywords)
    setattr(holder, name, wrapped)
    home = sys.modules.get(getattr(wrapped, "__module__", ""))
    if home and vars(home).get(name) is new:  # where pickle looks for it
        setattr(home, name, wrapped)


class _Missing:
    """A name that is found on first use. As a member of a class, it binds as its target does."""

    def __init__(self, name: str, target: str, module: bool = False, shown: bool = False) -> None:
        self.name, self.target, self.module, self.shown = name, target, module, shown

    def value(self) -> "Any":
        from .probes import is_probe

        if not self.shown and is_probe(self.name):
            raise AttributeError(self.name)
        if self.module:
            __import__(self.target)
            return sys.modules[self.target]
        return resolve(self.target)

    def __get__(self, instance: "Any", owner: "Any" = None) -> "Any":
        value = self.value()
        return value.__get__(instance, owner) if hasattr(value, "__get__") else value


def _fall_back(module: "Any", missing: "Dict[str, _Missing]") -> None:
    """Through the module's __getattr__, so that `dir` and `import *` see nothing new."""
    own = vars(module).get("__getattr__")

    def lookup(name: str) -> "Any":
        if name in missing:
            try:
                return missing[name].value()
            except AttributeError:
                pass  # a probe, which gets the module's own answer
        if own:
            return own(name)
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    module.__getattr__ = lookup
    if sys.version_info < (3, 7):  # modules had no __getattr__ of their own
        members = {"__getattr__": staticmethod(lookup)}
        module.__class__ = type("module", (type(module),), members)
