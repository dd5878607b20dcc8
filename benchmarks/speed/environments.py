"""What locking and making an environment cost."""

import json
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

import envsolve
from benchmarks.speed.bench import FLAGS, FORGE, Bench, Command, Figure, Usage, in_turns
from envsolve.output.listings import environment_yml


def _planned(bench: Bench, name: str) -> tuple[Path, Path]:
    """A plan's folder, and an environment.yml for the peer that names the same packages."""
    repo = bench.paper(name)
    bench.run([bench.envsolve, "resolve", repo, *FLAGS, "--offline"])
    plan = envsolve.read_plan(repo)
    same = replace(plan, recipe=replace(plan.recipe, conda_libraries=()))
    (repo / "peer.yml").write_bytes(environment_yml(same))
    return repo / ".envsolve", repo / "peer.yml"


def lock(bench: Bench) -> Iterator[Figure]:
    out, yml = _planned(bench, "locked")
    theirs, names = yml.with_name("conda-lock.yml"), yml.with_name("names.json")
    names.write_text("{}")  # or conda-lock would fetch this table from GitHub
    peer: Command = [bench.conda_lock, "lock", "-f", yml, "-p", "linux-64", "--lockfile", theirs]
    peer = [*peer, "--conda", str(shutil.which("micromamba")), "--with-cuda", "12.1"]
    peer = [*peer, "--pypi_to_conda_lookup_file", names.as_uri()]

    def afresh(command: Command) -> Usage:
        for path in (theirs, *out.glob("*lock*")):
            path.unlink(missing_ok=True)
        bench.run([*resolve, "--offline"])  # which drops the pins
        return bench.run(command, {"ENVSOLVE_OFFLINE": ""})

    resolve: Command = [bench.envsolve, "resolve", out.parent, *FLAGS, "--fresh"]
    commands: list[Command] = [resolve, [bench.envsolve, "lock", out], peer]
    pinned, locked, other = in_turns(3, *(partial(afresh, command) for command in commands))
    yield Figure("`resolve`, with pins", "s", pinned.seconds, "conda-lock", other.seconds, 1 / 3)
    yield Figure("`lock`", "s", locked.seconds, "conda-lock", other.seconds, 1 / 3)


def second(bench: Bench) -> Iterator[Figure]:
    """Each side makes an environment for one repo, and is then timed on another."""
    create: Command = [bench.conda(), "env", "create", "-q"]
    for name in ("first", "second"):
        out, yml = _planned(bench, name)
        ours = _steps_until_building(bench, out)
        # pip's own configuration is set aside, so that both sides read the same index.
        command = [*create, "-f", yml, "-p", yml.with_name("peer")]
        theirs = bench.run(command, {"PIP_CONFIG_FILE": os.devnull}).seconds
    installed, checked = ours["Checking"], ours["Building"]
    yield Figure("A second environment", "s", installed, "`conda env create`", theirs, 1 / 5)
    # uv leaves bytecode to the first import, where pip writes it as it installs.
    first_use = "import torch.utils.cpp_extension"
    theirs += bench.run([yml.with_name("peer") / "bin/python", "-I", "-c", first_use]).seconds
    yield Figure("With setup's toolchain check", "s", checked, "with one import", theirs, 1 / 5)
    added = [_own_megabytes(prefix) for prefix in (out / "env", yml.with_name("peer"))]
    yield Figure("The disk that it adds", "MB", added[0], "`conda env create`", added[1], 1 / 5)
    for name in ("first", "second"):
        shutil.rmtree(bench.work / name)


def _steps_until_building(bench: Bench, out: Path) -> dict[str, float]:
    """When each step of setup began, by its first word. It is stopped at the extension."""
    begun, steps = time.perf_counter(), {}
    command: Command = ["bash", out / "setup.sh"]
    with (
        bench.log.open("ab") as log,
        subprocess.Popen(
            command, stdout=log, stderr=subprocess.PIPE, start_new_session=True
        ) as run,
    ):
        for line in run.stderr or ():
            log.write(line)
            if line.startswith(b"==> "):
                steps[line.split()[1].decode()] = time.perf_counter() - begun
            if "Building" in steps:
                os.killpg(run.pid, signal.SIGTERM)
                return steps
    raise SystemExit(f"setup failed; see {bench.log}")


def _own_megabytes(prefix: Path) -> float:
    """What it shares with no cache and no other environment."""
    folders = (Path(folder) for folder, _, _ in os.walk(prefix))
    entries = ((path, path.lstat()) for folder in folders for path in folder.iterdir())
    return sum(s.st_blocks for path, s in entries if s.st_nlink == 1 or path.is_dir()) / 2048


def download(bench: Bench) -> Iterator[Figure]:
    repo = bench.paper("small")
    for torch in ("2.1", "2.8"):
        plan = envsolve.resolve(repo, gpu="RTX 3090", torch=torch, sources="pypi,conda-forge")
        assert plan.toolkit
        cuda = plan.toolkit.version
        tools = [spec for spec in plan.recipe.conda if not spec.startswith(("python", "pip", "uv"))]
        ours, full = (_archives(bench, specs) for specs in (tools, [f"cuda-toolkit={cuda}"]))
        yield Figure(f"nvcc {cuda} and gcc, download", "MB", ours, "`cuda-toolkit`", full, 1 / 2)


def _archives(bench: Bench, specs: Sequence[str]) -> float:
    """Megabytes of all the packages that `specs` bring, whether or not they are cached."""
    command = ["micromamba", "create", "--dry-run", "--json", "-p", str(bench.work / "none")]
    solved = json.loads(subprocess.check_output([*command, *FORGE, *specs]))
    return sum(int(package["size"]) for package in solved["actions"]["LINK"]) / 2**20
