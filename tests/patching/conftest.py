import subprocess

import pytest
from msgspec.structs import replace

from envsolve.kb import Knowledge
from envsolve.kb.hazards import breaks_build
from envsolve.model.project import Needs
from envsolve.model.values import Toolchain
from envsolve.output.patches import make_patches
from envsolve.scanning.builds import read_builds
from envsolve.scanning.tree import Tree

NEW = Toolchain(
    platform="linux-64",
    python="3.11",
    torch="2.11.0",
    torch_cuda="13.0",
    torch_origin="pypi",
    torch_archs=("7.5", "8.0", "8.6", "8.9", "9.0", "12.0"),
    cxx_default=17,
    cxx_min=17,
    sms=(90,),
    gpu_visible=False,
    cuda="13.0",
    cuda_sms=(75, 80, 86, 89, 90, 120),
    arch_list=("9.0",),
    gcc="13.2",
)


@pytest.fixture
def breaking():
    """The hazards that break a repo with a new toolchain, with any of its fields changed."""

    def run(root, **changes):
        toolchain, rules = replace(NEW, **changes), Knowledge().hazards
        hazards = read_builds(Tree(root), Needs()).hazards
        return [h for h in hazards if h.active and breaks_build(h, toolchain, rules)]

    return run


@pytest.fixture
def patches(breaking):
    def run(root, hazards=None, **changes):
        hazards = hazards or breaking(root, **changes)
        return make_patches(root, hazards, replace(NEW, **changes), Knowledge().hazards)

    return run


@pytest.fixture
def apply(patches):
    def run(root, tool=("git", "-c", "core.autocrlf=false", "apply"), **changes):
        for patch in patches(root, **changes):
            subprocess.run(tool, input=patch.diff, cwd=root, check=True, capture_output=True)

    return run
