"""The founding cases of Windows, as far as nvcc's call of cl, where the stand-in ends the build."""

from pathlib import Path

import pytest

from tests.windows.wine.machine import VS_16_9, VS_2019, VS_2022

pytestmark = pytest.mark.wine
CASES = Path(__file__).parents[2] / "cases/fixtures"


def files_of(case):
    return {path.name: path.read_bytes() for path in (CASES / case / "repo").glob("*.*")}


def reached(paper, source, *flags, **more):
    """Return the calls of nvcc and of cl for that source."""
    done = paper.install("--retries", "0", *flags, code=1, **more)
    calls = [
        [call for call in paper.windows.calls(name) if any(w.endswith(source) for w in call.words)]
        for name in ("nvcc", "cl")
    ]
    assert all(calls), done.err
    return calls[0][0], calls[1][0]


def test_joined_flags_are_split(new_paper):
    paper = new_paper("rwkv", files_of("joined-flags"))
    nvcc, cl = reached(paper, "scan.cu", "--torch", "2.8.0")
    assert "-Xptxas -O3" not in nvcc.words and "-Xptxas -O3" in " ".join(nvcc.words).replace(
        "=", " "
    )
    assert "-gencode=arch=compute_86,code=sm_86" in nvcc.words
    assert "--use-local-env" in nvcc.words and VS_2022 in cl.program


def test_host_maths_gets_a_sound_toolset_or_else_a_patch(new_paper, windows):
    files = files_of("host-maths")
    source = files["rays.cu"] = files["rays.cu"].replace(b"\n", b"\r\n")
    paper = new_paper("nerf", files)
    nvcc, cl = reached(paper, "rays.cu", STUDIOS=windows.studios("2019 old", "2019"))
    assert windows.here(nvcc.program).with_name("release.txt").read_text() == "11.3"
    assert VS_2019 in cl.program and (paper.root / "rays.cu").read_bytes() == source

    _, cl = reached(paper, "rays.cu", "--fresh", STUDIOS=windows.studios("2019 old"))
    patched = (paper.root / "rays.cu").read_bytes()
    assert VS_16_9 in cl.program
    assert b"device_ceil(" in patched and patched.count(b"\n") == patched.count(b"\r\n")
    paper.envsolve("clean", "--yes")
    assert (paper.root / "rays.cu").read_bytes() == source


def test_apex_gets_the_older_studio_the_exact_toolkit_and_its_switch(new_paper):
    paper = new_paper("apex", files_of("opt-in"))
    flags = "--torch", "1.12.1+cu113", "--python", "3.9"
    nvcc, cl = reached(paper, "fused.cu", *flags, gpu="RTX 2080 Ti")
    assert "-gencode=arch=compute_75,code=sm_75" in nvcc.words
    assert VS_2019 in cl.program
