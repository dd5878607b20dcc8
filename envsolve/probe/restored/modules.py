"""Stand-ins for modules that are gone."""

from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, List, Optional

from .names import PACKAGE, resolve
from .probes import has_another_way, is_probe


def stand_in(name: str, rows: List[Any]) -> Optional[ModuleSpec]:
    if rows[0][1] == "absent":  # under another name, so that no library finds it in sys.modules
        return None if has_another_way(name) else ModuleSpec(f"{PACKAGE}_{name}", _StandIn(rows))
    if is_probe(name.rpartition(".")[2]):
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
