import datetime
import json
import re
import shutil
import subprocess
import sys

import pytest
import typer
import yaml
from typer.testing import CliRunner
from uv import find_uv_bin

from envsolve.cli.lock import lock as lock_command
from envsolve.locking import locks
from envsolve.locking.locks import FILES, Engine, lock
from envsolve.model.errors import EnvsolveError, InputError
from envsolve.model.plan.packages import Companion
from envsolve.output import read_plan

pytestmark = pytest.mark.usefixtures("registry")

DATE = datetime.date(2021, 1, 1)
HERE = f"{sys.version_info.major}.{sys.version_info.minor}"
IN_THE_REPO = "git+file:///${PROJECT_ROOT}/repo"
SAYS_TORCH = "import torch\n"
TOOL_BACKEND = r"""
from pathlib import Path

def prepare_metadata_for_build_wheel(folder, config_settings=None):
    (info := Path(folder, "tool-1.dist-info")).mkdir()
    text = "Metadata-Version: 2.1\nName: tool\nVersion: 1\nRequires-Dist: color\n"
    (info / "METADATA").write_text(text)
    return info.name
"""


def pins(out):
    return dict(re.findall(r"^([\w-]+)==(\S+)", (out / "requirements.lock").read_text(), re.M))


def conda_pins(out):
    packages = yaml.safe_load((out / "conda-lock.yml").read_text())["package"]
    return {package["name"]: package["version"] for package in packages}


def body(out, name):
    return [line for line in (out / name).read_text().splitlines() if not line.startswith("#")]


def contents(out):
    return {path.name: path.read_bytes() for path in out.iterdir()}


@pytest.fixture
def no_mirror(registry, monkeypatch):
    monkeypatch.setattr("envsolve.locking.conda.ANACONDA", registry.url)


@pytest.mark.usefixtures("no_mirror")
def test_locks_are_hashed_stamped_ordered_and_installable(registry, write_plan, tmp_path):
    sha256 = registry.wheel("plot", "1.0", ["color"])
    registry.wheel("color", "2.0")
    out = write_plan("plot")
    assert lock(out).files == FILES
    assert pins(out) == {"color": "2.0", "plot": "1.0", "torch": "2.1.2"}
    assert f"--hash=sha256:{sha256}" in (out / "requirements.lock").read_text()
    for name in FILES:
        assert f"# envsolve-input: {read_plan(out).digest}\n" in (out / name).read_text()
    files = ("zlib-1.2-0.tar.bz2", "lang-3.10-0.tar.bz2")
    urls = [f"{registry.url}/conda-forge/linux-64/{f}#{registry.records[f]['md5']}" for f in files]
    assert body(out, "conda-explicit.lock") == ["@EXPLICIT", *urls]
    install = [find_uv_bin(), "pip", "install", "--require-hashes", "-r", "requirements.lock"]
    where = ["-p", sys.executable, "--target", tmp_path / "site", "-i", f"{registry.url}/simple"]
    subprocess.run([*install, *where], cwd=out, check=True, capture_output=True)
    assert (tmp_path / "site" / "color.py").is_file()


def test_pins_are_kept_until_upgrade(registry, write_plan):
    registry.wheel("plot", "1.0")
    out = write_plan("plot")
    lock(out)
    first = contents(out)
    registry.wheel("plot", "2.0")
    registry.wheel("extra", "1.0")
    registry.conda("zlib", "1.3")
    lock(out)
    assert contents(out) == first
    lock(write_plan("plot", "extra"))
    assert (pins(out)["plot"], pins(out)["extra"], conda_pins(out)["zlib"]) == ("1.0", "1.0", "1.2")
    lock(out, upgrade=True)
    assert (pins(out)["plot"], conda_pins(out)["zlib"]) == ("2.0", "1.3")


def test_a_damaged_lock_is_replaced(registry, write_plan):
    out = write_plan()
    for name in FILES:
        (out / name).write_text("<<<<<<< HEAD\n[: {\n")
    lock(out)
    assert pins(out) == {"torch": "2.1.2"}


def test_the_date_moves_only_for_what_it_hides(registry, write_plan):
    for name, version, date in [
        ("plot", "1.0", "2020-06-01"), ("plot", "2.0", "2021-03-01"),
        ("young", "0.1", "2021-09-01"), ("young", "0.9", "2024-01-01"),
    ]:  # fmt: skip
        registry.wheel(name, version, date=date)
    out = write_plan("plot", "young", as_of=DATE)
    locked = lock(out)
    assert pins(out) == {"plot": "1.0", "young": "0.1", "torch": "2.1.2"}
    assert [(d.name, d.chosen) for d in locked.deviations] == [("young", "0.1")]


def test_a_mirror_without_upload_times_is_used_undated(registry, write_plan):
    registry.wheel("plot", "1.0", date=None)
    locked = lock(out := write_plan("plot", as_of=DATE))
    assert pins(out)["plot"] == "1.0"
    assert "2021-01-01" in locked.warnings[0]


def test_only_the_contradicted_pin_is_relaxed_and_not_far(registry, write_plan):
    for version in ("1.0", "1.4", "2.0"):
        registry.wheel("base", version)
        registry.wheel("plot", version, ["base>=1.2"])
    registry.wheel("base", "1.9", date="2024-01-01")
    out = write_plan("base==1.0", "plot==1.0", as_of=DATE, undated=("base", "plot"))
    locked = lock(out)
    assert [(d.name, d.stated, d.chosen) for d in locked.deviations] == [("base", "==1.0", "1.4")]
    assert pins(out)["plot"] == "1.0"
    with pytest.raises(EnvsolveError, match="cannot be solved"):
        lock(write_plan("base==1.0", "plot==1.0", request={"strict": True}))


def test_a_precaution_gives_way_to_a_pin_and_a_firm_limit_does_not(registry, write_plan):
    registry.wheel("base", "1.0")
    registry.wheel("base", "2.0")
    registry.wheel("plot", "1.0", ["base"])
    registry.wheel("plot", "2.0", ["base>=2"])
    lock(out := write_plan("plot==2.0", constraints=("base<2",), soft=("base<2",)))
    assert (pins(out)["plot"], pins(out)["base"]) == ("2.0", "2.0")
    lock(write_plan("plot==2.0", constraints=("base<2",)))
    assert (pins(out)["plot"], pins(out)["base"]) == ("1.0", "1.0")


def test_a_compiled_package_comes_as_a_wheel_for_the_plans_python(registry, write_plan):
    registry.sdist("h5py", "3.1.0", "raise SystemExit('compiling')")
    registry.wheel("h5py", "3.1.0", tag="cp38-cp38-manylinux2014_x86_64")
    registry.wheel("h5py", "3.6.0", tag="cp310-cp310-manylinux2014_x86_64")
    lock(out := write_plan("h5py==3.1.0", python="3.8"))
    assert pins(out)["h5py"] == "3.1.0"
    lock(write_plan("h5py==3.1.0", python="3.10"))
    assert pins(out)["h5py"] == "3.6.0"


@pytest.mark.parametrize("requires", [(), ("torch",)])
def test_an_sdist_that_needs_torch_is_deferred(registry, write_plan, requires):
    registry.sdist("kernels", "1.0", SAYS_TORCH, requires)
    locked = lock(out := write_plan("kernels"))
    assert body(out, "companions.lock") == ["kernels==1.0"]
    assert "kernels" not in pins(out)
    assert "kernels" in locked.warnings[0]


def test_companions_are_pinned_in_order_without_a_build(registry, write_plan, tmp_path):
    trace = tmp_path / "built"
    registry.sdist("scatter", "2.0", f"open({str(trace)!r}, 'w')")
    registry.wheel("graphs", "1.0", ["scatter"])
    companions = tuple(
        Companion(name=line[:7], requirement=line, compiled=True)
        for line in ("zkernel==1", "scatter")
    )
    lock(out := write_plan("graphs", companions=companions))
    registry.sdist("scatter", "3.0", SAYS_TORCH)
    lock(out)
    assert body(out, "companions.lock") == ["zkernel==1", "scatter==2.0"]
    assert pins(out).keys() == {"graphs", "torch"}
    assert not trace.exists()


def test_torch_from_conda_stays_out(registry, write_plan):
    registry.wheel("plot", "1.0", ["torch"])
    lock(out := write_plan("plot", recipe={"torch": ()}))
    assert pins(out) == {"plot": "1.0"}


@pytest.fixture
def git(registry, make_repo):
    """Runs git in a repo that holds the package `tool`, which needs `color`."""
    project = "[project]\nname = 'tool'\nversion = '1'\ndependencies = ['color']\n"
    system = "[build-system]\nrequires = []\nbuild-backend = 'own'\nbackend-path = ['.']\n"
    repo = make_repo({"pyproject.toml": project + system, "own.py": TOOL_BACKEND})
    registry.wheel("color", "2.0")

    def run(*arguments):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", *arguments]
        return subprocess.check_output(command, cwd=repo, text=True).strip()

    run("init", "-b", "main")
    run("add", ".")
    run("commit", "-m", "one")
    run.url = f"git+{repo.as_uri()}"
    return run


def from_url(name, url):
    return (Companion(name=name, requirement=f"{name} @ {url}", compiled=False, with_deps=True),)


@pytest.mark.parametrize("ref", ["", "@main", "@v1", "@refs/tags/v1", "@short"])
def test_git_is_pinned_to_a_commit(write_plan, git, ref):
    git("tag", "-a", "v1", "-m", "one")
    commit = git("rev-parse", "HEAD")
    lock(out := write_plan(companions=from_url("tool", git.url + ref.replace("short", commit[:8]))))
    git("commit", "--allow-empty", "-m", "two")
    lock(out)
    assert body(out, "companions.lock") == [f"tool @ {IN_THE_REPO}@{commit}"]
    assert pins(out)["color"] == "2.0"


def test_a_branch_comes_before_a_tag_of_its_name(write_plan, git):
    git("tag", "main")
    git("commit", "--allow-empty", "-m", "two")
    lock(out := write_plan(companions=from_url("tool", f"{git.url}@main")))
    assert body(out, "companions.lock") == [f"tool @ {IN_THE_REPO}@{git('rev-parse', 'HEAD')}"]


def test_a_url_is_locked_under_its_packages_name_not_its_repos(write_plan, git):
    out = write_plan(companions=from_url("repo", git.url))
    for _ in ("afresh", "from the old lock"):
        assert lock(out).warnings == ()
        assert body(out, "companions.lock") == [f"tool @ {IN_THE_REPO}@{git('rev-parse', 'HEAD')}"]
        assert pins(out).keys() == {"color", "torch"}


def test_the_plans_glibc_chooses_the_wheels_and_conda_packages(registry, write_plan):
    registry.wheel("plot", "1.0", tag="py3-none-manylinux_2_17_x86_64")
    registry.wheel("plot", "2.0", tag="py3-none-manylinux_2_28_x86_64")
    registry.conda("zlib", "1.3", ["__glibc >=2.28"])
    for glibc, chosen in (("2.17", ("1.0", "1.2")), ("2.31", ("2.0", "1.3"))):
        lock(out := write_plan("plot", request={"glibc": glibc}), upgrade=True)
        assert (pins(out)["plot"], conda_pins(out)["zlib"]) == chosen


@pytest.mark.usefixtures("no_mirror")
def test_conda_is_solved_as_conda_would_in_setup(registry, write_plan):
    """A later channel serves what an earlier one has in another version, and the CPU is named."""
    registry.conda("zlib", "1.1", channel="first")
    registry.conda("simd", "1", ["__archspec 1.* x86_64"])
    del registry.records["simd-1-0.tar.bz2"]["md5"]
    lock(
        out := write_plan(recipe={"channels": ("first", "conda-forge"), "conda": ("lang", "simd")})
    )
    assert conda_pins(out) == {"lang": "3.10", "simd": "1", "zlib": "1.2"}
    sha256 = registry.records["simd-1-0.tar.bz2"]["sha256"]
    assert f"/simd-1-0.tar.bz2#{sha256}\n" in (out / "conda-explicit.lock").read_text()


def test_a_spec_may_name_its_own_channel(registry, write_plan):
    registry.conda("sim", "1", channel="makers")
    lock(out := write_plan(recipe={"conda": ("lang", "makers::sim")}))
    assert "makers::sim=1=0" in body(out, "conda-explicit.lock")


def test_a_login_in_netrc_serves_both_registries(registry, write_plan, tmp_path, monkeypatch):
    registry.login = "ann:hunter2"
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login ann password hunter2\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    locked = lock(write_plan())
    assert (locked.conda_packages, locked.pip_packages) == (2, 1)


def test_the_users_uv_settings_do_not_change_the_lock(registry, write_plan, tmp_path, monkeypatch):
    registry.wheel("plot", "1.0", ["color; os_name == 'posix'", "paint; os_name == 'nt'"])
    registry.wheel("color", "2.0")
    (tmp_path / "uv").mkdir()
    (tmp_path / "uv" / "uv.toml").write_text("[pip]\nuniversal = true\nno-strip-markers = true\n")
    monkeypatch.setenv("UV_TORCH_BACKEND", "one that uv would refuse")
    lock(out := write_plan("plot"))
    assert pins(out) == {"color": "2.0", "plot": "1.0", "torch": "2.1.2"}


def test_configured_mirrors_are_used_and_their_credentials_not_written(
    registry, write_plan, tmp_path, monkeypatch
):
    registry.login = "ann:hunter2"
    mirror = registry.url.replace("//", "//ann:hunter2@")
    (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = {mirror}/simple\n")
    (tmp_path / ".condarc").write_text(f"custom_channels:\n  conda-forge: {mirror}/t/tok-en/m\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.delenv("PIP_INDEX_URL")
    lock(out := write_plan())
    assert (
        "https://conda.anaconda.org/conda-forge/linux-64/" in (out / "conda-lock.yml").read_text()
    )
    assert not re.search(b"hunter2|tok-en|127.0.0.1", b"".join(contents(out).values()))


@pytest.mark.parametrize("dead", ["PIP_INDEX_URL", "CONDA_CHANNEL_ALIAS"])
def test_an_unreachable_index_leaves_the_old_lock(write_plan, monkeypatch, dead_url, dead):
    lock(out := write_plan())
    before = contents(out)
    monkeypatch.setenv(dead, dead_url.replace("//", "//ann:hunter2@"))
    with pytest.raises(EnvsolveError, match="cannot read") as error:
        lock(out, upgrade=True)
    assert dead_url in str(error.value)
    assert "hunter2" not in str(error.value)
    assert contents(out) == before


def test_a_failed_write_restores_the_old_lock(registry, write_plan, monkeypatch):
    lock(out := write_plan())
    registry.conda("zlib", "1.3")
    registry.wheel("plot", "1.0")
    before = contents(write_plan("plot"))
    write = locks.write_atomic

    def full_disk(path, data):
        if path.name == "requirements.lock":
            raise OSError("no space")
        write(path, data)

    monkeypatch.setattr(locks, "write_atomic", full_disk)
    with pytest.raises(OSError, match="no space"):
        lock(out, upgrade=True)
    assert contents(out) == before


@pytest.mark.parametrize(
    "plan", [{"recipe": {"conda": ("nosuch",)}}, {"constraints": ("torch<1",)}]
)
def test_what_cannot_be_relaxed_is_named(write_plan, plan):
    with pytest.raises(EnvsolveError, match=r"(?s)cannot be solved.*(nosuch|torch<1)"):
        lock(out := write_plan(**plan))
    assert contents(out).keys() == {"envsolve.json"}


def test_the_command_prints_one_json_object(write_plan):
    app = typer.Typer()
    app.command()(lock_command)
    done = CliRunner().invoke(app, [str(write_plan()), "--json"])
    assert json.loads(done.stdout)["conda_packages"] == 2
    failed = CliRunner().invoke(app, [str(write_plan("nosuch")), "--json"])
    assert failed.exit_code == 1
    assert "nosuch" in json.loads(failed.stdout)["error"]


def test_a_missing_engine_is_named(write_plan, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="conda-lock is not on PATH"):
        lock(write_plan(), engine=Engine(conda="conda-lock"))


@pytest.mark.skipif(
    not all(map(shutil.which, ("conda-lock", "pip-compile", "micromamba"))),
    reason="needs the `engines` extra, and micromamba",
)
@pytest.mark.usefixtures("no_mirror")
def test_the_other_engines_agree_and_conda_lock_installs(registry, write_plan, tmp_path, git):
    registry.wheel("plot", "1.0")
    lock(out := write_plan("plot", python=HERE))
    first = pins(out), body(out, "conda-explicit.lock")
    install = [
        "conda-lock",
        "install",
        "--conda",
        shutil.which("micromamba"),
        "-p",
        tmp_path / "env",
    ]
    subprocess.run(install, cwd=out, check=True, capture_output=True)
    assert (tmp_path / "env" / "zlib.txt").read_text() == "1.2"
    registry.conda("zlib", "1.3")
    registry.wheel("plot", "2.0")
    lock(out, engine=Engine("conda-lock", "pip-tools"))
    assert (pins(out), body(out, "conda-explicit.lock")) == first
    guessed = write_plan(python=HERE, companions=from_url("repo", git.url))
    lock(guessed, engine=Engine(pip="pip-tools"))
    assert [line.split()[0] for line in body(out, "companions.lock")] == ["tool"]
    with pytest.raises(InputError, match=r"cannot lock for Python 3\.7"):
        lock(write_plan(python="3.7"), engine=Engine(pip="pip-tools"))
