"""The authors' lock files."""

import json
import time

import pytest

import envsolve

COMMIT = "0123456789abcdef0123456789abcdef01234567"
PYPI = 'source = { registry = "https://pypi.org/simple" }'
KIT = "https://example.org/lab/kit"
MANIFEST = f"""[project]
name = "paper"
requires-python = ">=3.10"
dependencies = ["torch>=2", "einops", "kit @ git+{KIT}.git@main"]
"""
UV = f"""version = 1
requires-python = ">=3.10"

[[package]]
name = "einops"
version = "0.8.1"
{PYPI}
wheels = [
    {{ url = "https://example.org/einops-0.8.1-py3-none-any.whl", hash = "sha256:00", size = 1 }},
]

[[package]]
name = "kit"
version = "0.1"
source = {{ git = "{KIT}.git?rev=main#{COMMIT}" }}

[[package]]
name = "paper"
version = "0.1"
source = {{ editable = "." }}

[[package]]
name = "torch"
version = "2.8.0+cpu"
source = {{ registry = "https://download.pytorch.org/whl/cpu" }}

[[package]]
name = "torch"
version = "2.8.0+cu126"
source = {{ registry = "https://download.pytorch.org/whl/cu126" }}
"""
POETRY = f"""[[package]]
name = "einops"
version = "0.8.1"
files = [
    {{file = "einops-0.8.1.tar.gz", hash = "sha256:00"}},
]

[[package]]
name = "kit"
version = "0.1"
[package.source]
type = "git"
url = "{KIT}.git"
reference = "main"
resolved_reference = "{COMMIT}"

[[package]]
name = "torch"
version = "2.8.0+cu126"
[package.source]
type = "legacy"
url = "https://download.pytorch.org/whl/cu126"
reference = "pytorch"

[metadata]
lock-version = "2.1"
"""
PDM = f"""[metadata]
lock_version = "4.5.0"
[[package]]
name = "einops"
version = "0.8.1"
[[package]]
name = "kit"
version = "0.1"
git = "{KIT}.git"
ref = "main"
revision = "{COMMIT}"
[[package]]
name = "torch"
version = "2.8.0+cu126"
"""
PYLOCK = f"""lock-version = "1.0"
created-by = "uv"
[[packages]]
name = "einops"
version = "0.8.1"
wheels = [{{ url = "https://example.org/e.whl", hashes = {{ sha256 = "00" }} }}]
[[packages]]
name = "kit"
vcs = {{ type = "git", url = "{KIT}.git", commit-id = "{COMMIT}" }}
[[packages]]
name = "torch"
version = "2.8.0+cu126"
marker = "sys_platform == 'linux'"
[[packages]]
name = "torch"
version = "2.9.0"
marker = "sys_platform == 'darwin'"
"""
PIPENV = {
    "_meta": {"pipfile-spec": 6},
    "default": {
        "einops": {"version": "==0.8.1"},
        "kit": {"git": f"{KIT}.git", "ref": COMMIT},
        "torch": {"version": "==2.8.0+cu126"},
    },
}
PIXI = f"""version: 6
environments:
  default:
    packages:
      linux-64:
      - conda: https://example.org/linux-64/pytorch-2.7.0-cpu_mkl_py311_h1_0.conda
  gpu:
    packages:
      linux-64:
      - conda: https://example.org/linux-64/python-3.11.9-h1_0_cpython.conda
      - conda: https://example.org/linux-64/pytorch-2.8.0-cuda126_mkl_py311_h1_0.conda
      - conda: https://example.org/linux-64/xxhash-0.8.3-hb47aa4a_0.conda
      - pypi: https://example.org/einops-0.8.1-py3-none-any.whl
      - pypi: git+{KIT}.git?rev=main#{COMMIT}
      osx-arm64:
      - conda: https://example.org/osx-arm64/pytorch-2.9.0-cpu_py311_h1_0.conda
packages:
- pypi: https://example.org/einops-0.8.1-py3-none-any.whl
  name: einops
  version: 0.8.1
- pypi: git+{KIT}.git?rev=main#{COMMIT}
  name: kit
  version: '0.1'
"""
LOCKS = {
    "uv.lock": UV,
    "poetry.lock": POETRY,
    "pdm.lock": PDM,
    "pylock.toml": PYLOCK,
    "pylock.train.toml": PYLOCK,
    "Pipfile.lock": json.dumps(PIPENV, indent=4),
    "pixi.lock": PIXI,
}


@pytest.fixture
def scan(make_repo):
    base = {"pyproject.toml": MANIFEST, "train.py": "import torch"}
    return lambda files: envsolve.scan(make_repo(base | files))


def versions(project):
    return [(p.name, p.version, p.marker) for p in project.locked]


def package(name, version, *forks):
    forked = f"resolution-markers = {json.dumps(forks)}\n" if forks else ""
    return f'\n[[package]]\nname = "{name}"\nversion = "{version}"\n{PYPI}\n{forked}'


@pytest.mark.parametrize("name", LOCKS)
@pytest.mark.parametrize("saved", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_format_gives_the_versions_the_cuda_and_the_commit(make_repo, name, saved):
    repo = make_repo({"pyproject.toml": MANIFEST, "train.py": "import torch"})
    (repo / name).write_bytes(LOCKS[name].replace("\n", " \r\n").encode(saved))

    project = envsolve.scan(repo)

    needs = project.needs
    assert versions(project) == [("einops", "0.8.1", ""), ("torch", "2.8.0", "")]
    assert (needs.stated("torch").spec, needs.stated("cuda").spec) == ("==2.8.0", "==12.6.*")
    asked = {r.name: r.url or r.spec for r in needs.requirements}
    assert asked == {"einops": "", "kit": f"git+{KIT}.git@{COMMIT}"}
    at = needs.stated("torch").evidence
    assert at.file == name
    assert "torch" in LOCKS[name].split("\n")[at.line - 1]
    assert needs.warnings == ()


def test_a_lock_outranks_a_pin_of_the_readme_and_may_be_named(make_repo):
    readme = "## Install\n```\npip install torch==2.4.0\n```"
    repo = make_repo({"pyproject.toml": MANIFEST, "uv.lock": UV, "README.md": readme})
    for source in (repo, repo / "uv.lock", repo / "pyproject.toml"):
        needs = envsolve.scan(source).needs
        assert needs.stated("torch").spec == "==2.8.0"
        assert "einops" in [r.name for r in needs.requirements if not r.optional]


def test_forks_keep_their_pythons_and_other_platforms_are_dropped(scan):
    lock = UV + package("jax", "0.6.2", "python_full_version < '3.11' and sys_platform == 'linux'")
    lock += package("jax", "0.7.1", "python_full_version >= '3.11' and sys_platform == 'linux'")
    lock += package("jax", "0.9.0", "sys_platform == 'darwin'") + package("pywin32", "310")

    project = scan({"uv.lock": lock})

    forks = [("0.7.1", 'python_version >= "3.11"'), ("0.6.2", 'python_version == "3.10"')]
    assert [found[1:] for found in versions(project) if found[0] in ("jax", "pywin32")] == forks
    stated = [(s.spec[2:], s.marker) for s in project.needs.statements if s.name == "jax"]
    assert stated == forks


def test_the_cuda_of_a_torch_from_pypi_is_that_of_its_runtime(scan):
    lock = UV.partition('[[package]]\nname = "torch"')[0] + package("torch", "2.7.1")
    needs = scan({"uv.lock": lock + package("nvidia-cuda-runtime-cu12", "12.6.77")}).needs
    assert needs.stated("cuda").spec == "==12.6.*"


def test_a_manifest_that_has_moved_on_is_followed_with_a_warning(scan):
    moved = MANIFEST.replace('"torch>=2"', '"torch>=2.9", "tqdm"').replace("@main", "@v2")

    project = scan({"uv.lock": UV, "pyproject.toml": moved})

    assert versions(project) == [("einops", "0.8.1", "")]
    assert project.needs.stated("torch").spec == ">=2.9"
    assert f"git+{KIT}.git@v2" in [r.url for r in project.needs.requirements]
    [warning] = project.needs.warnings
    assert "uv.lock is out of date: it lacks tqdm" in warning
    assert "has torch at 2.8.0+cpu, not >=2.9" in warning


def test_an_override_replaces_the_manifests_range(scan):
    manifest = MANIFEST.replace('"einops"', '"einops<0.7"')
    manifest += '[tool.uv]\noverride-dependencies = ["einops==0.8.1"]\n'
    needs = scan({"uv.lock": UV, "pyproject.toml": manifest}).needs
    assert [(r.name, r.spec) for r in needs.overrides] == [("einops", "==0.8.1")]
    assert [r.spec for r in needs.requirements if r.name == "einops"] == ["==0.8.1"]
    assert needs.warnings == ()


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("uv.lock", "version = 2", "version 2 of its format is not known"),
        ("uv.lock", "<<<<<<< HEAD", "not read"),
        ("poetry.lock", "", "does not give the version"),
        ("pylock.toml", 'lock-version = "2.0"', "version 2.0 of"),
        ("pixi.lock", PIXI.replace("linux-64:", "win-64:"), "no environment for linux-64"),
        ("Pipfile.lock", "[]", "does not give the version"),
    ],
)
def test_a_lock_that_cannot_be_read_gives_a_warning(scan, name, text, problem):
    project = scan({name: text})
    [warning] = project.needs.warnings
    assert warning.startswith(name)
    assert problem in warning
    assert project.locked == ()


def test_only_the_projects_own_first_lock_counts(scan):
    others = {"out/envsolve.json": "{}", "out/pylock.toml": PYLOCK, "tool/pdm.lock": PDM}
    project = scan(others | {"uv.lock": UV, "poetry.lock": POETRY.replace("0.8.1", "0.7.0")})
    assert {p.evidence.file for p in project.locked} == {"uv.lock"}
    assert project.needs.warnings == ("poetry.lock:1: not read: uv.lock is followed instead",)


def test_a_pylock_alone_says_what_to_install(required):
    assert required({"pylock.toml": PYLOCK}) == {"einops": "", "kit": f"git+{KIT}.git@{COMMIT}"}


def test_pixi_gives_its_python_and_its_manifest_is_read(make_repo):
    manifest = """[dependencies]
python = ">=3.10"
ffmpeg = "*"
[feature.cuda.target.linux-64.dependencies]
pytorch-gpu = { version = ">=2.5", channel = "conda-forge" }
[feature.plots.pypi-dependencies]
seaborn = "*"
[pypi-dependencies]
einops = ">=0.8"
[environments]
gpu = ["cuda"]
"""
    needs = envsolve.scan(make_repo({"pixi.toml": manifest, "pixi.lock": PIXI})).needs
    assert (needs.stated("python").spec, needs.stated("torch").spec) == ("==3.11.*", "==2.8.0")
    assert {r.name: r.optional for r in needs.requirements} == {"einops": False, "seaborn": True}
    assert [r.name for r in needs.conda_packages] == ["ffmpeg"]
    assert needs.warnings == ()


def test_a_lock_of_ten_megabytes_is_read_quickly(scan):
    wheel = f'    {{ url = "https://example.org/{"x" * 150}.whl", hash = "sha256:00" }},\n'
    bulk = "".join(package(f"p{n}", "1.0") + f"wheels = [\n{wheel * 100}]\n" for n in range(500))
    start = time.process_time()
    assert len(scan({"uv.lock": UV + bulk}).locked) == 502
    assert time.process_time() - start < 2


def test_the_pin_of_an_extra_for_one_platform_does_not_outrank_the_lock(scan):
    extra = "[project.optional-dependencies]\nold = ['torch==2.4.0; sys_platform == \"linux\"']"
    needs = scan({"uv.lock": UV, "pyproject.toml": MANIFEST + extra}).needs
    assert [s.spec for s in needs.statements if s.name == "torch"] == ["==2.8.0", ">=2"]
    assert needs.warnings == ()
