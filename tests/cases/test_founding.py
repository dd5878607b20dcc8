"""The five failures that envsolve was started for, on small repos with the same faults.

Each is met three ways: by its log, by its machine, and by planning for it afresh.
"""

from functools import cache
from pathlib import Path

import pytest

import envsolve
from envsolve import solver
from envsolve.kb import Knowledge
from envsolve.model.plan import Gpu, Patch
from envsolve.model.request import Request
from envsolve.model.target import Target
from envsolve.repair.diagnosis import diagnose
from envsolve.repair.doctor.verdict import judge
from tests.doctor.machines import commands, compiler, machine, toolkit

CASES = Path(__file__).parent / "fixtures"
FACTS = Knowledge().checked()
VS_16_9, VS_2019, VS_2022 = "19.28.29910", "19.29.30133", "19.33.31629"


@cache
def project(case):
    return envsolve.scan(CASES / case / "repo")


def from_log(case, name="build.log"):
    return diagnose(CASES / case / name, project(case)).findings


def from_machine(case, **described):
    return judge(machine(**described), project(case), FACTS).findings


def causes(findings):
    return [finding.cause for finding in findings]


def plan(case, sm, platform="linux-64", toolsets=(), **options):
    target = Target(
        platform=platform, gpus=(Gpu(f"sm_{sm}", sm),), compilers=tuple(map(compiler, toolsets))
    )
    return solver.solve(project(case), target, Request(**options), FACTS)


class TestJoinedFlags:
    """As in feizc/Diffusion-RWKV: a JIT build passes `-Xptxas -O3` as one argument."""

    def test_diagnose(self):
        [found] = from_log("joined-flags")
        assert (found.cause, found.line) == ("joined-flag", 5)
        assert "patches scan.py" in found.fix

    def test_doctor(self):
        described = {"torch": "2.3.1+12.1", "nvcc": "12.5"}
        [found] = from_machine("joined-flags", cxx="19.39.33519", **described)
        assert found.cause == "joined-flag"
        assert commands(found)[0].startswith("envsolve resolve")
        assert from_machine("joined-flags", **described) == ()

    def test_resolve(self):
        assert plan("joined-flags", 86, "win-64").patches == (Patch("joined-flag", "scan.py"),)
        assert plan("joined-flags", 86).patches == ()


class TestHostMaths:
    """As in hanhung/PureCLIPNeRF: Visual Studio 16.9 sends `ceil` to the host."""

    def test_diagnose(self):
        [found] = from_log("host-maths")
        assert (found.cause, found.line) == ("msvc-host-math", 5)
        assert "-vcvars_ver=14.29" in found.fix

    def test_doctor(self):
        described = {"python": "3.8", "torch": "1.11.0+11.3", "nvcc": "11.2"}
        [found] = from_machine("host-maths", cxx=VS_16_9, **described)
        assert found.cause == "msvc-host-math"
        assert "-vcvars_ver=14.29" in found.fix
        assert from_machine("host-maths", cxx=VS_2019, **described) == ()

    @pytest.mark.parametrize("toolsets", [(), (VS_16_9, VS_2019)])
    def test_resolve(self, toolsets):
        chosen = plan("host-maths", 86, "win-64", toolsets)
        assert (chosen.torch.version, chosen.torch.cuda) == ("1.11.0", "11.3")
        assert (chosen.toolkit.version, chosen.compiler.version) == ("11.3", "19.29")
        assert chosen.patches == ()

    def test_resolve_with_only_that_toolset(self):
        chosen = plan("host-maths", 86, "win-64", [VS_16_9])
        assert chosen.compiler.version == "19.28"
        assert chosen.patches == (Patch("host-math", "rays.cu"),)


class TestOldNvccAndThc:
    """As in ArcticHare105/SPIN: an old nvcc wins on PATH, and a Python string includes THC.h."""

    def test_diagnose(self):
        [old] = from_log("inline-thc")
        assert (old.cause, old.line) == ("arch-too-new-for-nvcc", 5)
        assert "cuda-nvcc=11.3" in old.fix
        [new] = from_log("inline-thc", "newer-torch.log")
        assert new.cause == "removed-torch-api"
        assert "patches source.py" in new.fix

    def test_doctor(self):
        old = from_machine(
            "inline-thc",
            python="3.7",
            torch="1.10.1+11.1",
            nvcc="10.1",
            cxx="7.5.0",
            others=[toolkit("11.1")],
        )
        assert causes(old) == ["arch-too-new-for-nvcc", "cuda-torch-mismatch"]
        assert commands(old[0])[0] == "export CUDA_HOME=/opt/cuda-11.1"
        assert causes(from_machine("inline-thc", nvcc="12.2", sm=89)) == ["removed-torch-api"]

    @pytest.mark.parametrize("sm", [86, 89])
    def test_resolve(self, sm):
        chosen = plan("inline-thc", sm)
        assert chosen.torch.version.startswith("1.10.")
        assert chosen.toolkit.source != "system"
        assert (chosen.arch_list, chosen.patches) == (("8.6",), ())

    def test_resolve_for_a_gpu_that_needs_a_newer_torch(self):
        assert plan("inline-thc", 90).patches == (Patch("removed-torch-api", "source.py"),)


class TestWrongVisualStudio:
    """As in NVIDIA/apex issue 1471: 2022 is picked though 2019 is there, and cl is not on PATH."""

    DESCRIBED = {"python": "3.9", "torch": "1.12.1+11.3", "sm": 75}  # noqa: RUF012

    def test_diagnose(self):
        [found] = from_log("opt-in")
        assert (found.cause, found.line) == ("msvc-too-new", 8)
        assert causes(from_log("opt-in", "no-cl.log")) == ["msvc-missing"]
        assert "-vcvars_ver=14.29" in found.fix

    def test_doctor(self):
        described = machine(
            nvcc="11.3",
            cxx=VS_2022,
            others=[compiler(VS_2019)],
            compiler_on_path=False,
            **self.DESCRIBED,
        )
        verdict = judge(described, project("opt-in"), FACTS)
        assert causes(verdict.findings) == ["msvc-too-new", "msvc-missing"]
        assert "-vcvars_ver=14.29" in verdict.findings[0].fix
        assert "Installer" not in verdict.findings[0].fix
        assert any("--cuda_ext" in note for note in verdict.notes)

    def test_doctor_holds_it_to_the_exact_toolkit(self):
        [found] = from_machine("opt-in", nvcc="11.7", cxx=VS_2019, **self.DESCRIBED)
        assert found.cause == "cuda-torch-mismatch"
        assert "cuda-nvcc=11.3" in commands(found)[0]

    def test_resolve(self):
        chosen = plan("opt-in", 75, "win-64", [VS_2022, VS_2019], torch="==1.12.1+cu113")
        assert (chosen.toolkit.version, chosen.compiler.version) == ("11.3", "19.29")
        assert chosen.env["DISTUTILS_USE_SDK"] == "1"
        assert "--cuda_ext" in chosen.recipe.installs[0].options


class TestDroppedArch:
    """As in NVlabs/DiffRL: generated source is compiled for compute_35, which CUDA 12 dropped."""

    def test_diagnose(self):
        [found] = from_log("old-arch")
        assert (found.cause, found.line) == ("arch-dropped-by-nvcc", 5)
        assert "cuda-nvcc=11.3" in found.fix

    def test_doctor(self):
        found = from_machine("old-arch", python="3.8", torch="1.11.0+11.3", cxx="9.4.0")
        assert causes(found) == ["cuda-torch-mismatch", "arch-dropped-by-nvcc"]
        assert all("cuda-nvcc=11.3" in commands(finding)[0] for finding in found)

    @pytest.mark.parametrize("sm", [80, 86, 89])
    def test_resolve(self, sm):
        chosen = plan("old-arch", sm)
        assert (chosen.torch.version, chosen.toolkit.version) == ("1.11.0", "11.3")
        assert chosen.patches == ()

    def test_resolve_for_a_gpu_that_needs_cuda_12(self):
        assert plan("old-arch", 120).patches == (Patch("hardcoded-arch", "codegen.py"),)
