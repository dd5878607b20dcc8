"""A binary that was built for one torch, as the lock and `verify` find it."""

import io
import shutil
import subprocess
import sys
from email import message_from_string
from types import SimpleNamespace

import pytest
from packaging.version import Version

from envsolve.index.listings import Link, Release
from envsolve.locking import ties
from envsolve.locking.pip_request import LiftedCap, PipRequest
from envsolve.locking.resolver import Solution
from envsolve.model.errors import NoSolution
from envsolve.model.requirements import spec_for
from envsolve.probe import torch_links

PLAN = SimpleNamespace(toolchain=SimpleNamespace(torch="2.8.0"))


def locked(monkeypatch, torches, library=b"libtorch_cpu.so\0"):
    """Lock `ops==1` beside torch 2.8. `torches` has the torch that each release of it requires."""
    releases = [
        Release(Version(v), Link(f"ops-{v}-cp311-cp311-manylinux1_x86_64.whl", "")) for v in torches
    ]

    def files(_):
        return {"ops/_C.so": lambda: io.BytesIO(library)}

    def metadata_of(link, _):
        return message_from_string(f"Requires-Dist: torch=={torches[link.filename.split('-')[1]]}")

    def solve(request):
        pin = spec_for("ops", request.requirements)
        lifted = [] if torches[pin[2:]] == "2.8.0" else [LiftedCap("torch", "==2.6.0", "2.8.0")]
        return pin, Solution(
            request._replace(lifted=lifted), {"ops": f"ops{pin}"}, {"torch": {"ops"}}
        )

    index = SimpleNamespace(
        best=lambda *_: releases[0], of=lambda _: releases, files=files, client=None
    )
    monkeypatch.setattr(ties.archives, "metadata_of", metadata_of)
    monkeypatch.setattr(ties, "Releases", lambda _: index)
    return ties.solved(PLAN, PipRequest(["torch==2.8.0"], ["ops==1"]), solve)[0]


def test_it_moves_to_its_nearest_release_for_the_planned_torch(monkeypatch):
    assert locked(monkeypatch, {"1": "2.6.0", "2": "2.7.0", "3": "2.8.0", "4": "2.8.0"}) == "==3"


def test_it_is_refused_where_it_has_none(monkeypatch):
    with pytest.raises(NoSolution, match="ops 1 holds a library that is built for torch==2"):
        locked(monkeypatch, {"1": "2.6.0", "2": "2.7.0"})


def test_a_cap_gives_way_where_no_library_links_to_torch(monkeypatch):
    assert locked(monkeypatch, {"1": "2.6.0"}, library=b"libm.so.6\0") == "==1"


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("gcc"), reason="needs gcc and ELF")
def test_an_installed_library_is_held_against_the_names_that_torch_has(tmp_path):
    def build(path, code, *flags):
        (tmp_path / path).parent.mkdir(parents=True)
        command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / path, *flags]
        subprocess.run(command, input=code.encode(), check=True)

    build("torch/lib/libc10.so", "void _ZN3c103newEv(void) {}")
    requires = {"server": "torch==2", "viewer": 'torch; extra == "ml"', "new": "", "old": ""}
    for name, line in requires.items():
        call = "_ZN3c103newEv" if name == "new" else "_ZN3c103oldEv"
        code = f"void {call}(void); void f(void) {{ {call}(); }}"
        build(f"{name}/_C.so", code, "-Wl,--no-as-needed", f"-L{tmp_path}/torch/lib", "-lc10")
        files = [f"{name}/_C.so"]
        if line:
            files.append(f"{name}/core/plain.abi3.so")
            build(files[-1], "void g(void) {}")
        (about := tmp_path / f"{name}-1.0.dist-info").mkdir()
        (about / "RECORD").write_text("".join(f"{file},,\n" for file in files))
        (about / "METADATA").write_text(f"Requires-Dist: {line}\n")

    misfits = dict.fromkeys(("old 1.0", "server 1.0"), "_C.so needs _ZN3c103oldEv")
    assert torch_links.misfits(tmp_path / "torch") == misfits
