"""Build the probe extension with the toolchain that the solver picks for each torch minor.

    python -m benchmarks.probes WORK [TORCH ...]

Outcomes go to the `probes` table, where the solver reads them: after a failure it picks another
toolchain, which is tried in turn. Minors that are proven already, or for which no toolchain can be
had from these sources, are passed over. Set CUDA_HOME to a CUDA 11 toolkit to reach torch 1.x.
"""

import argparse
import datetime
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import msgspec

import envsolve
from benchmarks.sdists import cuobjdump, judge
from envsolve.kb import Knowledge
from envsolve.kb.schema.toolchain import Probe
from envsolve.model.files import data_dir, write_atomic
from envsolve.model.versions import minor, parse

ATTEMPTS = 3


def build(plan: envsolve.Plan, work: Path) -> Probe:
    assert plan.torch and plan.toolkit and plan.compiler
    out = envsolve.emit(plan)
    log = work / f"torch-{plan.torch.version}-gcc-{plan.compiler.version}.log"
    with log.open("w") as kept:
        done = subprocess.run(["bash", out / "setup.sh"], stdout=kept, stderr=kept)
    if done.returncode == 0:
        error = judge(out / "env.sh", "import probe_cuda", 86, cuobjdump(work / "tools"))
    elif found := re.search(r"(?:\d\)?: (?:fatal )?error:|nvcc fatal).*", log.read_text()):
        error = found[0].lstrip("0123456789): ")[:160]
    else:
        raise SystemExit(f"setup failed without a compiler's error, which proves nothing: {log}")
    return Probe(
        source=f"benchmarks/probes.py, for sm_86, {datetime.date.today()}",
        platform=plan.platform,
        python=plan.python,
        torch=plan.torch.version,
        torch_cuda=plan.torch.cuda,
        torch_origin=plan.torch.source,
        cuda=plan.toolkit.version,
        cuda_origin=plan.toolkit.source,
        compiler=plan.compiler.version,
        built=not error,
        error=error,
    )


def record(probe: Probe) -> None:
    folder = data_dir("knowledge")
    probes = {entry.key: entry for entry in (*Knowledge((folder,)).probes.values(), probe)}
    ordered = sorted(probes.values(), key=lambda entry: parse(entry.torch))
    rows = ",\n".join(json.dumps(msgspec.to_builtins(entry)) for entry in ordered)
    write_atomic(
        folder / "toolchain/probes.json", f'{{"format": 1, "entry": [\n{rows}\n]}}\n'.encode()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=lambda text: Path(text).resolve())
    parser.add_argument("torch", nargs="*")
    args = parser.parse_args()
    os.environ.pop("ENVSOLVE_PREFIX", None)
    repo = args.work / "probe"
    for version in args.torch or sorted(set(map(minor, Knowledge().torches)), key=parse):
        for _ in range(ATTEMPTS):
            shutil.copytree(Path(__file__).with_name("probe"), repo, dirs_exist_ok=True)
            try:
                plan = envsolve.resolve(
                    repo, gpu="sm_86", torch=version, sources="pypi,conda-forge,system"
                )
            except envsolve.NoSolution:
                print(f"torch {version}: no toolchain can be had here", flush=True)
                break
            if plan.evidence == "proven":
                break
            probe = build(plan, args.work)
            record(probe)
            print(probe, flush=True)
            shutil.rmtree(repo)


if __name__ == "__main__":
    main()
