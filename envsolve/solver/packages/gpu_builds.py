"""Packages whose build for CUDA has a name of its own, as onnxruntime's has."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from envsolve.kb import Knowledge
from envsolve.kb.schema.packages import GpuBuild
from envsolve.model.project import Requirement
from envsolve.solver.packages.setting import Setting


class Builds(NamedTuple):
    required: dict[str, Requirement]
    limits: list[tuple[str, str, str]]  # each package, with a spec and why
    warnings: list[str]


def chosen(required: Mapping[str, Requirement], setting: Setting, kb: Knowledge) -> Builds:
    """Take the build for CUDA where the repo leaves the choice open, and tell of any other."""
    found = Builds(dict(required), [], [])
    for cpu, gpu in dict.fromkeys((row.cpu, row.gpu) for row in kb.gpu_builds):
        rows = (row for row in kb.gpu_builds if row.gpu == gpu and setting.fits(row.when))
        row = next(rows, None) if setting.platform != "linux-aarch64" else None
        need = required.get(gpu) or required.get(cpu)
        if need is None:
            continue
        if row and (need.name == gpu or (row.imported and need.found == "imported")):
            found.required.pop(cpu, None)  # the two write the same files
            found.required[gpu] = replace(need, name=gpu)
            why = f"other releases of {gpu} cannot load the CUDA libraries of torch {setting.torch}"
            found.limits.append((gpu, row.spec, why))
        else:
            found.warnings.append(_warning(need, gpu, row, setting))
    return found


def _warning(need: Requirement, gpu: str, row: GpuBuild | None, setting: Setting) -> str:
    if need.name == gpu and not setting.torch:
        return f"{gpu} will run on the CPU, unless the system has its CUDA and cuDNN"
    if row:
        why = f"that is its CPU build. `--skip {need.name} --with {gpu}` takes the other"
    else:
        why = f"no release of {gpu} on PyPI is known to load this plan's CUDA libraries"
    return f"{need.name} will run on the CPU: {why}"
