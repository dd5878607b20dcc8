"""Setup's package steps, by their effects: a real Python, the real uv, and a loopback index."""

import datetime
import ensurepip
import json
import os
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import packaging
import pip
import pytest
import uv

from envsolve.locking.locks import lock
from envsolve.model.plan.packages import Companion, Limit
from tests.index import publish, serve, wheel
from tests.locking.conftest import registry, write_plan  # noqa: F401
from tests.setup import step as steps

DATE = datetime.date(2021, 1, 1)
BACKEND = """
import zipfile
from importlib.metadata import version
from pathlib import Path

INFO = "{name}-{version}.dist-info"
METADATA = "Metadata-Version: 2.1\\nName: {name}\\nVersion: {version}\\n{requires}"
{always}

def prepare_metadata_for_build_wheel(folder, config_settings=None):
    Path(folder, INFO).mkdir()
    Path(folder, INFO, "METADATA").write_text(METADATA)
    return INFO

def build_wheel(folder, config_settings=None, metadata_directory=None):
    with zipfile.ZipFile(Path(folder, "{name}-{version}-py3-none-any.whl"), "w") as wheel:
        wheel.writestr("{name}.py", {module})
        wheel.writestr(INFO + "/METADATA", METADATA)
        wheel.writestr(INFO + "/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr(INFO + "/RECORD", "")
    return "{name}-{version}-py3-none-any.whl"
"""


def backend(name, version, always="", module="''", requires=""):
    return BACKEND.format_map(locals())


class Environment:
    def __init__(self, prefix, write, index):
        self.prefix, self.write, self.index = prefix, write, index
        self.site = prefix / "lib/python{}.{}/site-packages".format(*sys.version_info)
        venv.create(prefix, symlinks=True)
        (prefix / "bin/uv").symlink_to(uv.find_uv_bin())
        (prefix / "pip.py").touch()  # it is asked only for its settings, and is slow to start

    def plan(self, *requirements, **fields):
        self.out = self.write(*requirements, **fields)
        return self

    def run(self, *command, **variables):
        env = {"PATH": f"{self.prefix}/bin:/usr/bin:/bin", "PYTHONPATH": str(self.prefix)}
        env = os.environ | env | {"UV_INDEX_URL": f"{self.index.url}/simple"} | variables
        env = {name: value for name, value in env.items() if value is not None}
        return subprocess.run(command, env=env, capture_output=True, text=True)

    def attempt(self, **variables):
        return self.run(*steps.command(self.out, self.prefix, "packages"), **variables)

    def setup(self, **variables):
        """The installed versions. `said` is what the last step printed."""
        done = self.attempt(**variables)
        assert done.returncode == 0, done.stderr
        self.said = done.stderr
        return dict(path.stem.split("-") for path in self.site.glob("*.dist-info"))

    def uv(self, *words):
        assert self.run("uv", "pip", *words, "-p", self.prefix).returncode == 0

    def state(self, name):
        return (self.prefix / "envsolve" / name).read_text()


@pytest.fixture
def env(tmp_path, write_plan, registry):  # noqa: F811
    return Environment(tmp_path / "env", write_plan, registry)


def test_torch_comes_from_its_index_and_no_requirement_replaces_it(env, tmp_path):
    publish(tmp_path / "cu118", "torch", "2.1.2+cu118", "sympy")
    publish(tmp_path / "cu118", "torchvision", "0.16.2+cu118", "torch==2.1.2")
    env.index.wheel("torch", "2.9.0")
    env.index.wheel("sympy", "1.12")
    env.index.wheel("torchvision", "0.16.2", ["torch==2.1.2"], date="2023-12-14")
    env.index.wheel("torchvision", "0.2.2", ["torch"])
    env.index.wheel("models", "0.7", ["torchvision"])
    env.index.wheel("models", "0.9", ["torch>=2.9"], date="2024-01-01")
    with serve(tmp_path / "cu118") as url:
        recipe = {"torch": ("torch==2.1.2+cu118",), "torch_index": url}
        env.plan("models", recipe=recipe, as_of=DATE, family=("torchvision==0.16.2",))
        assert env.setup(UV_TORCH_BACKEND="one that uv would refuse") == {
            "models": "0.7",
            "sympy": "1.12",
            "torch": "2.1.2+cu118",
            "torchvision": "0.16.2+cu118",
        }


def test_a_cpu_build_is_replaced(env):
    env.index.wheel("torch", "2.1.2+cpu")
    env.uv("install", "torch==2.1.2+cpu")
    assert env.plan().setup() == {"torch": "2.1.2"}


def test_a_later_torch_moves_only_what_it_must(env):
    env.index.wheel("torch", "2.8.0", ["cublas==12", "hints>=4.10", "templates"], "2025-08-06")
    env.index.wheel("cublas", "12", date="2025-03-01")
    env.index.wheel("web", "1.0", ["templates", "hints"])
    for name in ("web", "templates"):
        env.index.wheel(name, "3.0", date="2024-01-01")
    env.index.wheel("templates", "2.0")
    for version, date in {
        "3.7": "2020",
        "4.10.0": "2024",
        "4.10.1": "2024",
        "4.15": "2025",
    }.items():
        env.index.wheel("hints", version, date=f"{date}-06-01")
    installed = env.plan("web", recipe={"torch": ("torch==2.8.0",)}, as_of=DATE).setup()
    assert installed == {
        "torch": "2.8.0",
        "cublas": "12",
        "hints": "4.10.1",
        "templates": "2.0",
        "web": "1.0",
    }


def test_an_old_package_keeps_its_release_though_it_caps_torch(env):
    env.index.wheel("trainer", "0.9", ["torch"], date="2019-01-01")
    env.index.wheel("trainer", "2.1", ["torch>=1.6,<1.9"])
    assert env.plan("trainer==2.1", as_of=DATE).setup() == {"torch": "2.1.2", "trainer": "2.1"}
    assert "torch >=1.6,<1.9 became 2.1.2" in env.said


def test_a_pin_does_not_fall_to_a_release_that_merely_lacks_the_cap(env):
    env.index.wheel("trainer", "0.2", ["words"], date="2018-01-01")
    env.index.wheel("trainer", "2.9", ["words>=2.1,<3.3"])
    env.index.wheel("trainer", "2.10", ["words>=2.1,<3.4"], date="2022-01-01")
    for version in ("3.2", "3.4", "3.9"):
        env.index.wheel("words", version, date="2020-01-01" if version < "3.4" else "2022-06-01")
    installed = env.plan("trainer==2.9", constraints=("words>=3.4",), as_of=DATE).setup()
    assert (installed["trainer"], installed["words"]) == ("2.9", "3.4")
    assert "a package asks for an older one" in env.said


def test_a_package_that_needs_a_later_torch_is_held_back(env):
    env.index.wheel("trainer", "1.0", ["torch"])
    env.index.wheel("trainer", "2.0", ["torch>=2.4"])
    assert env.plan("trainer", as_of=DATE).setup()["trainer"] == "1.0"


def test_a_package_falls_to_the_cap_of_another_of_its_date(env):
    env.index.wheel("pictures", "11.0", date="2020-01-01")
    env.index.wheel("pictures", "12.0", date="2020-12-01")
    env.index.wheel("demo", "5.0", ["pictures<12"], "2020-11-01")
    env.index.wheel("demo", "6.0", ["pictures"], "2021-02-01")
    installed = env.plan("demo", "pictures", as_of=DATE).setup()
    assert (installed["demo"], installed["pictures"]) == ("5.0", "11.0")


def test_a_package_moves_forward_rather_than_to_an_ancient_release(env):
    env.index.wheel("models", "1.0", date="2018-01-01")
    env.index.wheel("models", "3.0", ["modelslib==0.8"])
    env.index.wheel("modelslib", "0.8", tag="cp36-cp36m-manylinux1_x86_64")
    for version, date in {"3.1": "2021-06-01", "4.0": "2021-09-01"}.items():
        env.index.wheel("models", version, ["modelslib==0.9"], date)
    env.index.wheel("modelslib", "0.9", date="2021-05-01")
    assert env.plan("models", as_of=DATE).setup()["models"] == "3.1"
    assert "models as of 2021-01-01 became 3.1" in env.said


@pytest.mark.parametrize("date", [DATE, datetime.date(2023, 1, 1)])
@pytest.mark.parametrize(
    ("dependency", "expected"), [("tokens", ("3.0", "0.9")), ("modelslib", ("4.0", "0.12"))]
)
def test_a_pin_stays_where_only_its_dependency_lacks_a_wheel(env, dependency, expected, date):
    env.index.wheel("models", "3.0", [f"{dependency}==0.8"])
    env.index.wheel("models", "4.0", [f"{dependency}==0.12"], "2021-09-01")
    env.index.wheel(dependency, "0.8", tag="cp36-cp36m-manylinux1_x86_64")
    for version in ("0.9", "0.12"):
        env.index.wheel(dependency, version, date="2021-05-01")
    installed = env.plan("models==3.0", as_of=date).setup()
    assert (installed["models"], installed[dependency]) == expected
    assert " became " in env.said


def test_a_source_that_only_an_unused_requirement_needs_may_fail(env):
    (env.prefix / "packaging").symlink_to(packaging.__path__[0])
    env.index.sdist("krb", "1", backend("krb", "1", always="import absent"))
    for name in ("auth", "client"):
        env.index.wheel(name, "1.0", ["krb"])
    assert "auth" in env.plan("auth", optional=("auth",)).setup()
    assert "krb cannot be installed. It is left out" in env.said
    assert env.plan("auth", "client", optional=("auth",)).attempt().returncode == 1


@pytest.fixture
def conflict(env):
    for version in ("1.19", "1.20", "1.22", "1.23"):
        env.index.wheel("arrays", version)
    env.index.wheel("jit", "0.54", ["arrays<1.21"])
    env.index.wheel("jit", "0.55", ["arrays"])
    return "jit==0.54", "arrays==1.22"


def test_one_pin_of_two_in_conflict_is_relaxed_said_and_recorded(env, conflict):
    assert env.plan(*conflict).setup() == {"arrays": "1.20", "jit": "0.54", "torch": "2.1.2"}
    assert "arrays ==1.22 became 1.20: it does not fit with jit" in env.said
    (deviation,) = json.loads(env.state("packages.json"))["deviations"]
    assert (deviation["name"], deviation["chosen"]) == ("arrays", "1.20")


def test_strict_relaxes_no_pin(env, conflict):
    done = env.plan(*conflict, request={"strict": True}).attempt()
    assert (done.returncode, "--strict" in done.stderr) == (1, True)
    assert not list(env.site.glob("jit*"))


def test_a_pin_that_was_relaxed_in_vain_is_restored(env, conflict):
    installed = env.plan(*conflict, constraints=("arrays>=1.21",)).setup()
    assert (installed["arrays"], installed["jit"]) == ("1.22", "0.55")


def test_only_a_requirement_that_the_scripts_do_not_use_may_be_missing(env):
    env.index.wheel("plot", "1.0")
    done = env.plan("plot", "nosuch==1").attempt()
    assert (done.returncode, "nosuch" in done.stderr, "Traceback" in done.stderr) == (
        1,
        True,
        False,
    )
    assert "plot" in env.plan("plot", "nosuch==1", optional=("nosuch",)).setup()
    assert "nosuch cannot be installed" in env.said


def test_a_known_limit_holds_for_a_dependency_and_yields_to_a_pin(env):
    env.index.wheel("trainer", "1.0", ["datasets"])
    env.index.wheel("datasets", "2.0", ["files"])
    for version in ("1.0", "2.0"):
        env.index.wheel("files", version)
    limits = (Limit("files<2", ("datasets<2.1",)), Limit("files<1", ("datasets>=3",)))
    assert env.plan("trainer", limits=limits).setup()["files"] == "1.0"
    assert env.state("constraints.txt").split() == ["files<2", "torch==2.1.2"]
    assert env.plan("trainer", "files==2.0", limits=limits).setup()["files"] == "2.0"
    assert env.state("constraints.txt").split() == ["files==2.0", "torch==2.1.2"]


def test_an_old_sdist_is_built_with_the_tools_of_its_time(env):
    for version in ("65", "80"):
        env.index.wheel("builder", version)
    env.index.wheel("helper", "1")
    old = backend("gym", "0.21", always="import helper; assert version('builder') == '65'")
    env.index.sdist("gym", "0.21", old, ["builder"])
    env.index.wheel("gym", "0.26")
    tools = {"build_retries": (("builder<70",), ()), "build_helpers": ("helper",)}
    assert env.plan("gym==0.21", **tools).setup() == {"gym": "0.21", "torch": "2.1.2"}


def test_a_release_with_malformed_metadata_is_installed_all_the_same(env):
    bundled = Path(ensurepip.__file__).with_name("_bundled").glob("pip-2[23].*.whl")
    if not (old := next(bundled, None)):
        pytest.skip("this Python bundles no pip from before 24")
    with zipfile.ZipFile(old) as archive:
        files = {name: archive.read(name) for name in archive.namelist() if name[:4] == "pip/"}
    packed = wheel(env.prefix, "pip", "23", files=files)
    env.index.publish("pip", packed.name, packed.read_bytes(), "2023-07-22")
    lines = "Requires-Dist: color\\nRequires-Dist: video (>=3.) ; extra == 'all'\\n"
    env.index.sdist("gym", "0.21", backend("gym", "0.21", requires=lines))
    env.index.wheel("gym", "0.26")
    env.index.wheel("color", "2.0")
    installed = env.plan("gym==0.21", build_retries=((),)).setup()
    assert installed == {"color": "2.0", "gym": "0.21", "torch": "2.1.2"}


def test_an_sdist_is_compiled_against_the_arrays_that_it_will_run_with(env):
    for version in ("1.0", "2.0"):
        env.index.wheel("arrays", version)
    env.index.sdist("boxes", "1", backend("boxes", "1", module="version('arrays')"), ["arrays"])
    for version in ("2.0", "1.0"):  # the second must not get the first's build from the cache
        env.plan("boxes", f"arrays=={version}", build_helpers=("arrays",), build_retries=((),))
        env.setup()
        assert (env.site / "boxes.py").read_text() == version
        env.uv("uninstall", "boxes")


def test_an_sdist_is_read_once_from_an_index_that_sends_no_cache_headers(env, tmp_path):
    count = f"open({str(tmp_path / 'runs')!r}, 'a').write('.')"
    env.index.cache_control = ""
    env.index.sdist("slow", "1", backend("slow", "1", always=count))
    env.plan("slow", as_of=DATE).setup()
    first = (tmp_path / "runs").read_text()
    env.uv("uninstall", "slow")
    assert "slow" in env.setup()
    assert (tmp_path / "runs").read_text() == first


@pytest.mark.parametrize("fault", [{"module": "1 / 0"}, {"always": "import absent"}])
def test_a_pin_that_does_not_compile_gets_the_nearest_wheel(env, fault):
    env.index.sdist("hdf", "2.10", backend("hdf", "2.10", **fault))
    for version in ("3.1.0", "3.1.1", "3.9"):
        env.index.wheel("hdf", version)
    assert env.plan("hdf==2.10").setup()["hdf"] == "3.1.1"
    assert "no such release installs on this Python" in env.said


def test_an_sdist_that_imports_torch_is_built_beside_it(env):
    source = backend("kernels", "1", always="import torch", requires="Requires-Dist: color\\n")
    env.index.sdist("kernels", "1", source)
    env.index.wheel("color", "2.0")
    env.index.wheel("graphs", "1.0", ["kernels", "scatter"])
    companions = (Companion(name="scatter", requirement="scatter==1", compiled=True),)
    installed = env.plan("graphs", companions=companions).setup()
    assert installed.keys() == {"color", "graphs", "kernels", "torch"}


def test_a_second_run_needs_no_uv_and_drift_is_repaired(env):
    for name, version in (("arrays", "1.0"), ("arrays", "2.0"), ("plot", "1.0"), ("plot", "1.1")):
        env.index.wheel(name, version, date="2020-01-01" if version == "1.0" else "2024-01-01")
    env.index.wheel("torch", "2.9.0")
    first = env.plan("arrays", "plot", constraints=("arrays<2",), as_of=DATE).setup()
    env.uv("install", "plot==1.1")
    assert env.setup(UV_OFFLINE="not a value that uv takes") == first | {"plot": "1.1"}
    env.uv("install", "arrays==2.0", "torch==2.9.0")
    assert env.setup().items() >= {"arrays": "1.0", "torch": "2.1.2"}.items()
    env.uv("uninstall", "arrays")
    assert env.setup()["arrays"] == "1.0"


def test_a_later_install_keeps_to_the_repos_bounds_as_they_were_settled(env):
    for version in ("1.0", "1.5", "1.5.1", "2.0"):
        for name in ("arrays", "pinned", "moved", "free"):
            env.index.wheel(name, version, date="2020-01-01" if version < "1.5.1" else "2024-01-01")
    env.index.wheel("plot", "1.0", ["moved>=1.5"])
    stated = ("arrays[fast]<2", "pinned==1.0", "moved==1.0", "free", "plot")
    before = env.plan(*stated, as_of=DATE).setup()
    env.uv("install", "-c", env.prefix / "envsolve/constraints.txt", "-U", *before)
    newest = {"arrays": "1.5.1", "moved": "1.5.1", "free": "2.0"}
    assert env.setup() == before | newest
    assert env.plan("arrays==2.0", *stated[1:], as_of=DATE).setup()["arrays"] == "2.0"
    assert "arrays==2.0" in env.state("constraints.txt").split()


def test_a_bound_gives_way_to_a_package_that_is_built_later(env):
    for version in ("1.0", "2.0"):
        env.index.wheel("arrays", version)
    env.index.sdist(
        "ops", "1", backend("ops", "1", "import torch", requires="Requires-Dist: arrays>1\\n")
    )
    assert env.plan("arrays==1.0", "ops").setup()["arrays"] == "2.0"
    assert "arrays==1.0 became 2.0" in env.said
    assert "arrays>=2.0,<2.1" in env.state("constraints.txt").split()


@pytest.mark.parametrize("data", [b"", b"\xff\0{", b"null", b'{"input": 1, "pins": [2]}'])
def test_damaged_state_is_made_anew(env, data):
    env.index.wheel("arrays", "1.0")
    first, limits = env.plan("arrays<2").setup(), env.state("constraints.txt")
    for name in ("constraints.txt", "settled.json", "packages.json"):
        (env.prefix / "envsolve" / name).write_bytes(data)
        assert (env.setup(), env.state("constraints.txt")) == (first, limits)


def test_a_half_installed_package_is_installed_again(env):
    env.index.wheel("plot", "1.0")
    (info := env.site / "plot-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plot\nVersion: 1.0\n")
    (info / "RECORD").write_text("plot.py,,\n")
    env.plan("plot").setup()
    assert (env.site / "plot.py").exists()


def test_pips_mirror_is_used(env):
    (env.prefix / "pip").symlink_to(pip.__path__[0])
    env.index.wheel("plot", "1.0")
    assert "plot" in env.plan("plot").setup(UV_INDEX_URL=None)


def test_a_lock_is_installed_as_it_stands(env):
    env.index.wheel("plot", "1.0")
    lock(env.plan("plot", recipe={"conda": ()}).out)
    env.index.wheel("plot", "2.0")
    assert env.setup() == {"plot": "1.0", "torch": "2.1.2"}
