"""Stand-ins for modules that are gone."""

from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, List, Optional

from .names import resolve
from .probes import has_another_way, is_probe


def stand_in(name: str, rows: List[Any]) -> Optional[ModuleSpec]:
    is_unwanted = is_probe if rows[0][1] == "module" else has_another_way
    if is_unwanted(name.rpartition(".")[2]):
        return None
    return ModuleSpec(name, _StandIn(rows), is_package=True)


class _StandIn(Loader):
    def __init__(self, rows: List[Any]) -> None:
        self.names = {name: target for row in rows for name, target in row[3].items()}

    def exec_module(self, module: ModuleType) -> None:
        for name, target in self.names.items():
            if name == "*":
                members = vars(resolve(target)).items()
                vars(module).update((k, v) for k, v in members if not k.startswith("__"))
            else:
                setattr(module, name, resolve(target))
