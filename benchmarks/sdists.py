"""The PyPI source packages that real builds use, and a judge that owes nothing to envsolve."""

import hashlib
import io
import re
import shutil
import subprocess
import tarfile
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urljoin

import requests


@dataclass(frozen=True)
class Sdist:
    name: str
    version: str
    load: str  # Python that loads every CUDA library of the package
    # Stops its setup.py from fetching a ready wheel. Only the baseline is given this.
    from_source: dict[str, str] = field(default_factory=dict)


SDISTS = {
    s.name: s
    for s in (
        Sdist("torchsort", "0.1.10", "import torchsort.isotonic_cuda"),
        Sdist("torch-cluster", "1.6.3", "import torch_cluster"),
        Sdist("torch-scatter", "2.1.2", "import torch_scatter"),
        Sdist("spatial-correlation-sampler", "0.5.0", "import spatial_correlation_sampler"),
        Sdist("diso", "0.1.4", "import diso"),
        Sdist("nerfacc", "0.5.3", "import nerfacc.csrc"),
        Sdist("neural-renderer-pytorch", "1.1.3", "import neural_renderer"),
        Sdist("warp-rnnt", "0.7.0", "import warp_rnnt"),
        Sdist(
            "torch-efficient-distloss",
            "0.1.3",
            "import importlib; m = importlib.import_module('torch_efficient_distloss.eff_distloss')"
            "; m.load(name='segment_cumsum_cuda', sources=m.sources)",
        ),
        Sdist(
            "causal-conv1d",
            "1.7.0",
            "import causal_conv1d",
            {"CAUSAL_CONV1D_FORCE_BUILD": "TRUE"},
        ),
    )
}

_LOADED = """
import torch
def mapped():
    return {line.split(None, 5)[-1].strip() for line in open("/proc/self/maps") if ".so" in line}
before = mapped()
%s
for path in mapped() - before:
    if "/nvidia/" not in path and "/torch/lib/" not in path:
        print("loaded", path)
"""


def unpack(sdist: Sdist, folder: Path) -> Path:
    """Download the sdist, check its hash, and unpack it afresh in `folder`."""
    page = requests.get(
        f"https://pypi.org/simple/{sdist.name}/",
        headers={"Accept": "application/vnd.pypi.simple.v1+json"},
        timeout=60,
    )
    page.raise_for_status()
    file = next(
        f for f in page.json()["files"] if f["filename"].endswith(f"-{sdist.version}.tar.gz")
    )
    data = requests.get(urljoin(page.url, file["url"]), timeout=300).content
    if hashlib.sha256(data).hexdigest() != file["hashes"]["sha256"]:
        raise RuntimeError(f"{file['filename']} does not match its hash")
    shutil.rmtree(folder, ignore_errors=True)
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        archive.extractall(folder, filter="data")
    return next(folder.iterdir())


def cuobjdump(tools: Path) -> list[Path]:
    """NVIDIA's own reader of GPU code, from conda-forge. 13's rejects some of what 12.1 writes."""
    programs = [tools / major / "bin" / "cuobjdump" for major in ("12", "13")]
    for prefix in (program.parents[1] for program in programs if not program.exists()):
        manager = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))))
        create = [manager, "create", "-q", "-y", "-p", str(prefix), "--override-channels"]
        subprocess.run([*create, "-c", "conda-forge", f"cuda-cuobjdump={prefix.name}"], check=True)
    return programs


def judge(enter: Path, load: str, sm: int, readers: list[Path]) -> str:
    """Why the package is unusable on `sm` once `enter` is sourced; empty when it is usable."""
    run = subprocess.run(
        ["bash", "-c", 'source "$1" && python -c "$2"', "-", enter, _LOADED % load],
        cwd="/",
        capture_output=True,
        text=True,
    )
    if run.returncode:
        return "import: " + run.stderr.strip().splitlines()[-1][:200]
    held = []
    for library in re.findall(r"^loaded (.+)$", run.stdout, re.MULTILINE):
        runs = (subprocess.run([r, "--list-elf", library], capture_output=True) for r in readers)
        if found := {int(n) for done in runs for n in re.findall(rb"\.sm_(\d+)", done.stdout)}:
            held.append(found)
    if not held:
        return "built without its CUDA part"
    if not all(any(n // 10 == sm // 10 and n <= sm for n in found) for found in held):
        return f"no code for sm_{sm}"
    return ""
