from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from packaging.requirements import Requirement as Line
from packaging.specifiers import SpecifierSet

import envsolve
from envsolve.kb import Knowledge
from envsolve.model.plan.packages import Limit
from envsolve.model.project import (
    Builds,
    Command,
    Evidence,
    Index,
    Needs,
    Project,
    Reach,
    Start,
    Use,
)
from envsolve.model.request import Repair, Request
from envsolve.model.values import Toolchain
from envsolve.model.versions import both, overlap, parse, simplified
from envsolve.solver.packages.planner import PackagePlanner
from envsolve.solver.packages.requirements import parse_line

OPEN = frozenset({"pypi", "conda-forge"})
ALL = OPEN | {"pytorch", "vendor"}
CATALOG = Knowledge()


def toolchain(torch="2.1.2", cuda="12.1", python="3.10", sm=86, **fields):
    least = 20 if parse(torch) >= parse("2.14") else 17 if parse(torch) >= parse("2.1") else 14
    base = Toolchain(
        platform="linux-64", python=python, torch=torch, torch_cuda=cuda, torch_origin="pypi",
        torch_archs=(), cxx_default=17, cxx_min=least, sms=(sm,), gpu_visible=False,
    )  # fmt: skip
    return replace(base, **fields)


def parsed(line):
    return replace(parse_line(line), url=Line(line).url or "") if isinstance(line, str) else line


def planner(*lines, when=None, sources=OPEN, builds=(), reach=None, user=(), **needs):
    needs = Needs(requirements=tuple(map(parsed, lines)), uses_torch=True, **needs)
    project = Project(root=".", date=when, needs=needs, builds=Builds(conda_packages=builds))
    project = replace(project, reach=reach or Reach())
    return PackagePlanner(project, CATALOG, Request(sources=sources, **dict(user)))


def choose(*lines, on=None, when=None, pins=(), **options):
    made = planner(*lines, when=when, **options)
    return made.choose(on or toolchain(), as_of=when, pins=dict(pins))


def tied(chosen):
    return [companion.requirement for companion in chosen.packages.companions]


def allows(chosen, name, version):
    lines = map(Line, chosen.packages.requirements + chosen.packages.constraints)
    return all(line.specifier.contains(version) for line in lines if line.name == name)


def test_a_pin_is_relaxed_only_where_it_has_no_wheel():
    old = planner("numpy==1.19.2")
    assert [old.relaxed(toolchain(python=p)) for p in ("3.8", "3.10")] == [0, 1]
    chosen = choose("numpy==1.19.2")
    assert chosen.packages.requirements == ("numpy>=1.21.2,<1.22",)
    assert [(d.name, d.stated) for d in chosen.deviations] == [("numpy", "==1.19.2")]


def test_a_pin_newer_than_the_python_is_relaxed_downwards():
    assert (
        "scipy>=1.10,<1.11"
        in choose("scipy==1.13.0", on=toolchain(python="3.8")).packages.requirements
    )


def test_a_python_newer_than_the_tables_is_no_refuge():
    counts = [
        planner("open3d==0.11.2").relaxed(toolchain(python=p)) for p in ("3.8", "3.10", "3.99")
    ]
    assert counts[0] < counts[1] < counts[2]
    assert "open3d" in choose("open3d", on=toolchain(python="3.99")).warnings[0]


def test_a_limit_of_torch_relaxes_a_pin():
    chosen = choose("numpy==2.1.0", pins={"numpy": "<2"})
    assert allows(chosen, "numpy", "1.26.4")
    assert not allows(chosen, "numpy", "2.1.0")
    assert "torch 2.1.2" in chosen.deviations[0].why


def test_a_frozen_environment_follows_the_new_torch():
    frozen = (
        "typing-extensions==4.1.1",
        "nvidia-cublas-cu11==11.10.3.66",
        "triton==2.0.0",
        "mkl-fft==1.3",
    )
    chosen = choose(*frozen, "torchvision==0.15.2", on=toolchain("2.8.0", "12.8"))
    assert [Line(r).name for r in chosen.packages.requirements] == ["numpy", "typing-extensions"]
    assert allows(chosen, "typing-extensions", "4.10")
    assert {(d.name, d.chosen) for d in chosen.deviations} >= {("triton", "3.4.0")}


@pytest.mark.parametrize(
    ("line", "name", "version"),
    [
        ("opencv-python==4.7.0.72", "numpy", "2.0.0"),
        ("tensorboardx==2.4", "protobuf", "4.21.0"),
        ("diffusers==0.20.0", "huggingface-hub", "0.26.0"),
    ],
)
def test_an_old_pin_holds_back_what_would_break_it(line, name, version):
    assert not allows(choose(line), name, version)
    assert allows(choose(Line(line).name), name, version)
    assert allows(choose(line, f"{name}=={version}"), name, version)


def test_the_sklearn_that_old_packages_depend_on_installs():
    assert not allows(choose("open3d==0.11.2"), "sklearn", "0.0.post12")


def test_only_compiled_packages_start_later_than_the_repos_date():
    packages = choose("yapf", when=date(2019, 5, 1), on=toolchain("2.8.0", "12.8", "3.9")).packages
    assert (packages.as_of, packages.undated) == (date(2019, 5, 1), ())
    assert dict(packages.dates)["numpy"] == date(2020, 11, 5)
    assert dict(packages.dates).keys() <= set(packages.binary)
    assert packages.family == ("torchvision==0.23.0", "torchaudio==2.8.0")
    assert "numpy" not in dict(choose(when=date(2024, 5, 1)).packages.dates)
    assert (choose().packages.as_of, choose().packages.dates) == (None, ())


def test_limits_wait_for_the_resolved_set_unless_a_pin_rules_them_out():
    limit = Limit("fsspec<2023.10", ("datasets<2.14.6",))
    assert limit in choose("trainer").packages.limits
    assert limit not in choose("fsspec==2024.2.0").packages.limits


@pytest.mark.parametrize(("name", "spec"), [("cuda.jit", ">=0.57,<0.58"), ("njit", "==0.55.2")])
def test_a_limit_may_hold_only_where_a_module_is_used(make_repo, name, spec):
    script = f"import numba, torch\n@numba.{name}\ndef f(): pass"
    repo = make_repo({"requirements.txt": "numba==0.55.2", "train.py": script})
    plan = envsolve.resolve(repo, gpu="RTX 5090", python="3.9")
    assert f"numba{spec}" in plan.recipe.packages.requirements


def test_a_later_torch_raises_only_a_numpy_that_is_too_old_for_it():
    on = toolchain("2.8.0", "12.8", "3.9")
    assert choose("numpy==1.16.4", on=on).packages.requirements == ("numpy>=1.21,<1.22",)
    assert not allows(choose(on=on, when=date(2020, 1, 1)), "numpy", "1.19.5")
    assert choose(on=on).packages.constraints == ("sklearn==0.0",)


def test_a_pin_stands_where_setup_restores_what_it_lacks():
    assert (
        "timm==0.3.2" in choose("timm==0.3.2", on=toolchain("2.8.0", "12.8")).packages.requirements
    )


def test_a_pin_of_a_build_tool_leaves_one_that_builds():
    chosen = choose("setuptools==20.7.0", pins={"setuptools": "<70"})
    assert "setuptools>=59.5,<59.6" in chosen.packages.requirements
    assert "cannot build" in chosen.deviations[0].why
    assert not choose("setuptools==65.5.0").deviations


def test_the_users_lines_win_over_a_pin_a_precaution_and_the_date():
    user = {"added": ["pillow>=10", "rich"], "repairs": [Repair("timm>=0.9,<0.10", "it lacks x")]}
    chosen = choose("timm==0.4.12", "pillow", when=date(2022, 1, 1), user=user)
    packages = chosen.packages
    assert {"pillow>=10", "rich"} <= set(packages.requirements)
    assert [allows(chosen, *pair) for pair in (("pillow", "11"), ("timm", "0.9.2"))] == [True, True]
    assert packages.undated == ("pillow", "rich", "timm")
    assert "pillow>=10" in set(packages.constraints) - set(packages.soft)
    assert [(d.name, d.why) for d in chosen.deviations] == [("timm", "it lacks x")]
    assert choose(user={"repairs": [Repair("libgl", "", conda=True)]}).packages.conda == ("libgl",)


def test_an_undeclared_dependency_is_added_unless_the_repo_has_chosen_one():
    assert "onnxruntime" in choose("rembg").packages.requirements
    for lines in (("rembg[gpu]",), ("rembg", "onnxruntime-gpu")):
        assert "onnxruntime" not in choose(*lines).packages.requirements


def test_what_the_scripts_do_not_import_is_optional():
    use = Use("yaml", Evidence("train.py", 1), "sometimes")
    reach = Reach(starts=(Start(entry="train.py"),), providers=(("pyyaml", use),))
    assert choose("pyyaml", "jupyter", reach=reach).packages.optional == ("jupyter",)
    assert choose("pyyaml", "jupyter").packages.optional == ()


def test_versions_that_keep_a_used_name_are_preferred():
    reach = Reach(uses=(Use("numpy.float", Evidence("a.py", 3)),))
    assert "numpy<1.24" in choose(reach=reach).packages.soft
    assert allows(choose("numpy==1.26.4", reach=reach), "numpy", "1.26.4")


def test_system_libraries_follow_wheels_and_apt_lines():
    text = "sudo apt-get install -y libsparsehash-dev libeigen3-dev vim"
    apt = (Command(kind="other", reason="system", text=text, evidence=Evidence("README.md", 1)),)
    assert choose(commands=apt).packages.conda == ("eigen<4", "sparsehash")
    assert {"libgl", "libglib"} <= set(choose("opencv-python").packages.conda)
    assert choose("opencv-python-headless").packages.conda == ()
    windows = choose("opencv-python", builds=("glm", "libaio"), on=toolchain(platform="win-64"))
    assert windows.packages.conda == ("glm",)


def test_a_name_from_another_channel_is_mapped_taken_from_there_or_listed():
    sim = replace(parsed("habitat-sim"), channel="conda-forge,aihabitat")
    listed = (parsed("google-sparsehash"), replace(parsed("nosuch"), optional=True))
    chosen = choose(sim, conda_packages=listed, sources=ALL)
    assert chosen.packages.conda == ("aihabitat::habitat-sim", "sparsehash")
    assert [item.name for item in chosen.left_out] == ["nosuch"]
    barred = choose(sim)
    assert barred.packages.requirements == chosen.packages.requirements == ("numpy",)
    assert [(item.name, item.cause) for item in barred.left_out] == [("habitat-sim", "sources")]


def test_an_old_repo_keeps_clear_of_later_breaks_where_wheels_allow():
    old = {"when": date(2021, 1, 1)}
    assert not allows(choose(**old), "numpy", "1.24.0")
    newer = choose(on=toolchain("2.7.0", python="3.12"), **old)
    assert (allows(newer, "numpy", "1.26.4"), allows(newer, "numpy", "2.0.0")) == (True, False)


def test_names_markers_and_optional_requirements():
    lines = (
        "sklearn==0.0",
        "uvloop",
        "colorama; sys_platform == 'win32'",
        "six; python_version < '3.9'",
    )
    optional = replace(parsed("flash-attn"), optional=True)
    linux = choose(*lines, optional)
    assert linux.packages.requirements == ("numpy", "scikit-learn", "uvloop")
    assert not linux.packages.companions
    windows = choose(*lines, on=toolchain(platform="win-64"))
    assert windows.packages.requirements == ("colorama", "numpy", "scikit-learn")
    assert windows.left_out[0].name == "uvloop"


def test_triton_is_replaced_on_windows_or_reported():
    new = choose("triton", on=toolchain("2.7.1", "12.8", platform="win-64"))
    assert allows(new, "triton-windows", "3.3.1.post19")
    assert not allows(new, "triton-windows", "3.4.0")
    assert planner("triton").companions(toolchain(platform="win-64")).obstacle is None
    assert choose("triton", on=toolchain(platform="win-64")).left_out[0].name == "triton"


def test_mmcv_goes_by_the_repos_date():
    assert planner("mmcv", when=date(2022, 6, 1)).companions(toolchain()).compiled == ()
    assert tied(choose("mmcv", when=date(2022, 6, 1)))[0].startswith("mmcv==1.")
    assert planner("mmcv", when=date(2024, 6, 1)).companions(toolchain()).compiled == ("mmcv",)
    assert tied(choose("mmcv", "mmdet", when=date(2024, 6, 1))) == ["mmcv==2.1.0"]


def test_mmcv_full_bounds_torch():
    pinned = planner("mmcv-full==1.6.0", "mmcv")
    assert [pinned.relaxed(toolchain(t, "11.8")) for t in ("2.0.1", "2.1.2")] == [0, 1]
    assert tied(choose("mmcv-full==1.6.0", "mmcv")) == ["mmcv-full==1.7.2"]
    assert "C++17" in pinned.companions(toolchain("2.14.1", "13.0")).obstacle


def test_companions_come_after_those_they_need():
    chosen = choose("torch-geometric==2.0.4", "pytorch-sparse")
    assert tied(chosen) == ["torch-scatter==2.1.2", "torch-sparse==0.6.18"]
    assert {"scipy", "torch-geometric==2.0.4"} <= set(chosen.packages.requirements)


def test_a_vendors_wheel_needs_vendor_and_pytorchs_own_build():
    (wheel,) = choose("torch-scatter", sources=ALL).packages.companions
    assert (wheel.compiled, wheel.find_links) == (
        False,
        "https://data.pyg.org/whl/torch-2.1.0+cu121.html",
    )
    assert planner("torch-scatter").companions(toolchain()).compiled == ("torch-scatter",)
    conda = toolchain(torch_origin="conda-forge")
    assert planner("torch-scatter", sources=ALL).companions(conda).compiled == ("torch-scatter",)


def test_xformers_matches_torch():
    chosen = choose("xformers==0.0.16")
    assert tied(chosen) == ["xformers==0.0.23.post1"]
    assert not chosen.packages.companions[0].compiled
    assert planner("xformers").companions(toolchain(cuda="11.8")).compiled == ("xformers",)


def test_flash_attn_builds_for_the_gpus_family_without_downloading():
    (flash,) = choose("flash-attn", on=toolchain("2.8.0", "12.8", sm=89)).packages.companions
    assert dict(flash.env) == {"FLASH_ATTN_CUDA_ARCHS": "80", "FLASH_ATTENTION_FORCE_BUILD": "TRUE"}


@pytest.mark.parametrize(
    ("line", "on"),
    [
        ("apex", toolchain()),
        ("pytorch3d", toolchain()),
        ("tool @ git+https://example.org/tool.git", toolchain()),
        ("flash-attn", toolchain(sm=70)),
        ("deepspeed", toolchain(platform="win-64")),
    ],
)
def test_what_no_toolchain_could_serve_is_left_out(line, on):
    assert (planner(line).companions(on).obstacle, planner(line).companions(on).compiled) == (
        None,
        (),
    )
    chosen = choose(line, on=on)
    assert (chosen.packages.requirements, tied(chosen)) == (("numpy",), [])
    assert Line(line).name == chosen.left_out[0].name


def test_apex_is_nvidias_and_demands_torchs_own_cuda():
    assert tied(choose("apex", sources=ALL)) == [
        "apex @ git+https://github.com/NVIDIA/apex.git@23.05"
    ]
    other = replace(toolchain(), cuda="12.4")
    assert "nvcc 12.1" in planner("apex", sources=ALL).companions(other).obstacle


def test_cupy_follows_cuda_and_needs_a_toolkit():
    assert "cupy-cuda12x>=12" in choose("cupy-cuda102").packages.requirements
    assert planner("cupy").companions(toolchain()).compiled == ("cupy",)


def test_urls():
    lines = ("simple-knn @ git+https://example.org/a.git", "tool @ git+https://example.org/b.git")
    assert planner(*lines, sources=ALL).companions(toolchain()).compiled == ("simple-knn",)
    assert all(c.with_deps for c in choose(*lines, sources=ALL).packages.companions)
    wheel = "flash-attn @ https://example.org/flash_attn-2.5.8%2Bcu118torch2.0-cp39-cp39-linux_x86_64.whl"
    assert tied(choose(wheel, sources=ALL)) == ["flash-attn==2.5.8"]


def test_a_known_package_from_the_repos_own_url_brings_its_dependencies():
    line = "torch-geometric @ git+https://example.org/fork.git"
    (fork,) = choose(line, sources=ALL).packages.companions
    assert (fork.requirement, fork.with_deps, fork.compiled) == (line, True, False)


def test_a_repos_index_is_shown_and_needs_vendor():
    urls = ("https://download.pytorch.org/whl/cu113", "https://example.org/simple")
    named = tuple(
        Index(option="--extra-index-url", url=u, evidence=Evidence("r.txt", 1)) for u in urls
    )
    for sources, used in ((OPEN, ()), (ALL, named[1:])):
        chosen = choose(indexes=named, sources=sources)
        assert chosen.packages.indexes == used
        assert [urls[1] in warning for warning in chosen.warnings] == [True]


def test_conda_packages_need_conda_forge():
    assert choose("pysdf").packages.conda == ("eigen<4",)
    assert choose(builds=("glm",)).packages.conda == ("glm",)
    assert "glm" in choose(builds=("glm",), sources=frozenset({"pypi"})).warnings[0]


VERSIONS = st.lists(st.integers(0, 3), min_size=1, max_size=3).map(lambda n: ".".join(map(str, n)))
OPERATORS = st.sampled_from(
    ["=={}", "=={}.*", "!={}", "!={}.*", "<{}", "<={}", ">{}", ">={}", "~={}.0"]
)
SPECS = st.lists(st.builds(str.format, OPERATORS, VERSIONS), max_size=3).map(",".join)
NAMES = sorted({c.name for c in CATALOG.companions} | {rule.package for rule in CATALOG.limits})


@given(SPECS, SPECS, VERSIONS)
def test_specs_that_share_a_version_overlap(a, b, version):
    assert overlap(a, b) or not SpecifierSet(both(a, b)).contains(version)
    assert not overlap(f"<{version}", f">={version}")


@given(SPECS, VERSIONS)
def test_a_simplified_spec_admits_the_same(spec, version):
    assert SpecifierSet(simplified(spec)).contains(version) == SpecifierSet(spec).contains(version)
    assert simplified("<1.20,<1.24,<2,>=1.19.3") == "<1.20,>=1.19.3"


@given(
    st.dictionaries(st.sampled_from(NAMES), SPECS.filter(overlap), max_size=8),
    st.sampled_from([("1.7.1", "11.0"), ("1.13.1", "11.7"), ("2.4.1", "12.1"), ("2.14.1", "13.0")]),
    st.sampled_from(["3.8", "3.10", "3.13"]),
    st.none() | st.dates(date(2019, 1, 1), date(2026, 12, 1)),
    st.sampled_from([OPEN, ALL]),
)
def test_no_choice_contradicts_itself(specs, torch, python, when, sources):
    lines = [name + spec for name, spec in specs.items()]
    on = toolchain(*torch, python)
    packages = choose(
        *lines, on=on, when=when, sources=sources, pins={"setuptools": "<80"}
    ).packages
    merged = {}
    built = tuple(companion.requirement for companion in packages.companions)
    for line in map(Line, packages.requirements + packages.constraints + built):
        merged[line.name] = both(merged.get(line.name, ""), str(line.specifier))
    assert [name for name, spec in merged.items() if not overlap(spec)] == []
    toolkit = planner(*lines, when=when, sources=sources).companions(on).compiled
    assert {c.name for c in packages.companions if c.compiled} <= set(toolkit)


def test_a_module_that_only_conda_has_comes_from_there(make_repo):
    plan = envsolve.resolve(make_repo({"train.py": "import ruamel_yaml"}), gpu="sm_86")
    assert {p.name: p.route for p in plan.packages if "ruamel" in p.name} == {
        "ruamel-yaml": "conda"
    }


@pytest.mark.parametrize(
    ("line", "found", "torch", "planned", "warned"),
    [
        ("onnxruntime", "imported", ("2.8.0", "12.8"), "onnxruntime-gpu", ""),
        ("onnxruntime", "declared", ("2.8.0", "12.8"), "onnxruntime", "that is its CPU build"),
        ("onnxruntime", "imported", ("2.1.2", "12.1"), "onnxruntime", "no release of"),
        ("onnxruntime-gpu", "declared", ("2.1.2", "12.1"), "onnxruntime-gpu", "no release of"),
        ("onnxruntime-gpu", "declared", ("2.0.1", "11.7"), "onnxruntime-gpu", ""),
    ],
)
def test_onnxruntime_gets_the_gpu_or_a_warning(line, found, torch, planned, warned):
    chosen = choose(replace(parse_line(line), found=found), on=toolchain(*torch))
    assert [Line(x).name for x in chosen.packages.requirements if "onnx" in x] == [planned]
    warnings = [warning for warning in chosen.warnings if "will run on the CPU" in warning]
    assert [warned in warning for warning in warnings] == ([True] if warned else [])


def test_a_pinned_onnxruntime_moves_to_a_release_for_the_cuda_of_torch():
    chosen = choose("onnxruntime-gpu==1.16.3", on=toolchain("2.8.0", "12.8"))
    assert [allows(chosen, "onnxruntime-gpu", v) for v in ("1.16.3", "1.19.2")] == [False, True]


@pytest.mark.parametrize(("spec", "kept"), [("", True), ("==4.46.1", True), (">=4.53", False)])
def test_a_limit_beside_later_releases_waits_for_them(spec, kept):
    chosen = choose(f"transformers{spec}", "accelerate==1.0.1", on=toolchain("2.8.0", "12.8"))
    assert allows(chosen, "accelerate", "1.0.1") == kept
