"""The knowledge base: compatibility facts, each with its source."""

from collections.abc import Set
from pathlib import Path

from envsolve.errors import InputError
from envsolve.kb.schema import (
    Architecture,
    Break,
    CompilerRelease,
    CudaRelease,
    GpuModel,
    Pin,
    Probe,
    PythonRelease,
    ToolkitRoute,
    TorchBuild,
    TorchRelease,
    Variable,
)
from envsolve.kb.tables import table


class Knowledge:
    """The toolchain tables, checked against each other. `where` replaces the usual folders."""

    def __init__(self, where: tuple[Path, ...] | None = None) -> None:
        self.pythons = {e.version: e for e in table("python", PythonRelease, where)}
        self.cudas = {e.version: e for e in table("cuda", CudaRelease, where)}
        self.toolkits = table("toolkits", ToolkitRoute, where)
        self.torches = {e.version: e for e in table("torch", TorchRelease, where)}
        self.torch_builds = table("torch_builds", TorchBuild, where)
        self.architectures = {e.sm: e for e in table("architectures", Architecture, where)}
        self.gpus = table("gpus", GpuModel, where)
        self.compilers = table("compilers", CompilerRelease, where)
        self.breaks = table("breaks", Break, where)
        self.pins = table("pins", Pin, where)
        self.variables = table("variables", Variable, where)
        self.probes = {e.key: e for e in table("probes", Probe, where)}
        self._check_references()

    def _check_references(self) -> None:
        builds = self.torch_builds
        missing: dict[str, Set[object]] = {
            "torch": {b.version for b in builds} - self.torches.keys(),
            "cuda": ({b.cuda for b in builds} | {t.cuda for t in self.toolkits})
            - self.cudas.keys(),
            "python": {p for b in builds for p in b.pythons} - self.pythons.keys(),
            "architectures": {g.sm for g in self.gpus} - self.architectures.keys(),
        }
        for name, keys in missing.items():
            if keys:
                raise InputError(
                    f"the knowledge base refers to {', '.join(sorted(map(str, keys)))}, "
                    f"which its `{name}` table lacks",
                    "Add that entry to your overlay; docs/knowledge.md describes the format.",
                )
