"""Machines that are described, not read."""

from envsolve.model.plan import Gpu
from envsolve.model.target import (
    InstalledCompiler,
    InstalledPython,
    InstalledToolkit,
    InstalledTorch,
    Target,
)
from envsolve.repair.doctor.machine import ActiveMachine


def compiler(version):
    if version.startswith("19."):
        return InstalledCompiler(name="msvc", version=version)
    cc, cxx = (f"/usr/bin/{name}-{version.split('.')[0]}" for name in ("gcc", "g++"))
    return InstalledCompiler(name="gcc", version=version, cc=cc, cxx=cxx)


def toolkit(version):
    return InstalledToolkit(version=version, home=f"/opt/cuda-{version}")


def machine(
    python="3.10",
    torch="2.1.2+12.1",
    nvcc="12.1",
    cxx="11.4.0",
    sm=86,
    driver="580.88",
    others=(),
    **fields,
):
    """A sound machine, but for the arguments. `others` are tools that are installed but unused."""
    version, _, cuda = torch.partition("+")
    used = compiler(cxx) if cxx else None
    target = Target(
        platform="win-64" if cxx.startswith("19.") else "linux-64",
        gpus=(Gpu(f"sm_{sm}", sm),) if sm else (),
        gpu_visible=bool(sm),
        driver=driver if sm else "",
        toolkits=tuple(tool for tool in others if isinstance(tool, InstalledToolkit)),
        compilers=tuple(tool for tool in others if isinstance(tool, InstalledCompiler)),
    )
    installed = InstalledTorch(version=version, cuda=cuda) if torch else None
    return ActiveMachine(
        target=target,
        python=InstalledPython(version=python, executable="/env/bin/python", torch=installed),
        toolkit=toolkit(nvcc) if nvcc else None,
        compiler=used,
        **{"conda": True, "compiler_on_path": bool(cxx), **fields},
    )


def commands(finding):
    return [line for line in finding.fix.splitlines() if not line.startswith("#")]
