"""Families, refs and pages of wheels, as the planner chooses them offline."""

from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from packaging.requirements import Requirement as Line

from envsolve.kb import Knowledge
from envsolve.model.project import Evidence, Index, Needs, Project, Reach, Use
from envsolve.model.request import ALL_SOURCES, Request
from envsolve.model.versions import admits, exact
from envsolve.scanning.assertions import asserted
from envsolve.solver.packages.pages import suits
from envsolve.solver.packages.planner import PackagePlanner
from envsolve.solver.packages.requirements import parse_line
from envsolve.solver.packages.setting import Setting
from tests.packages.test_planner import toolchain
from tests.support import resolved

KB = Knowledge()
HERE = Evidence("README.md", 1)
OLD = toolchain("1.10.1", "11.3", "3.8")
NEW = toolchain("2.8.0", "12.8", sm=120)
GITHUB = "git+https://github.com"
MMDET3D = f"mmdetection3d @ {GITHUB}/open-mmlab/mmdetection3d.git@v0.17.1"


class Planned:
    def __init__(
        self, *lines, on=NEW, when=date(2022, 6, 1), uses=(), page="", sources=ALL_SOURCES
    ):
        pages = (Index(option="--find-links", url=page, evidence=HERE),) * bool(page)
        required = tuple(parse_line(x) if isinstance(x, str) else x for x in lines)
        project = Project(
            root=".",
            date=when,
            needs=Needs(requirements=required, indexes=pages),
            reach=Reach(uses=tuple(Use(name, HERE) for name in uses)),
        )
        chosen = PackagePlanner(project, KB, Request(sources=sources)).choose(
            on, as_of=when, pins={}
        )
        self.packages, self.deviations = chosen.packages, chosen.deviations
        self.warnings = " ".join(chosen.warnings)
        self.companions = {c.name: c for c in chosen.packages.companions}
        self.lines = {
            *chosen.packages.requirements,
            *(c.requirement for c in self.companions.values()),
        }


def test_the_authors_family_is_kept_and_patched_for_a_new_gpu():
    planned = Planned("mmcv-full==1.4.0", "mmdet==2.14.0", "mmsegmentation==0.14.1", MMDET3D)
    assert {"mmcv-full==1.4.0", "mmdet==2.14.0", "mmsegmentation==0.14.1"} <= planned.lines
    assert planned.companions["mmdet3d"].requirement.endswith("mmdetection3d.git@v0.17.1")
    assert "the patches that it needs" in planned.warnings
    assert not planned.deviations


def test_a_member_brings_those_that_it_asserts():
    planned = Planned(MMDET3D, when=date(2021, 10, 20))
    expected = {"mmdet==2.17.0", "mmsegmentation==0.18.0", "mmcv-full==1.3.18"}
    assert expected <= planned.lines


def test_mmcv_moves_rather_than_be_patched_where_its_family_allows():
    assert "mmcv-full==1.7.2" in Planned("mmcv-full==1.6.0", "mmdet==2.28.2").lines


def test_pins_that_refuse_each_other_are_put_right():
    planned = Planned("mmcv-full==1.7.0", "mmdet==2.14.0", on=OLD)
    assert {"mmcv-full==1.4.0", "mmdet==2.14.0"} <= planned.lines
    assert "assert" in planned.deviations[0].why


def test_a_harmless_assertion_is_relaxed_only_to_spare_a_compile():
    lines = {"when": date(2024, 9, 1)}
    ready = Planned("mmcv", "mmdet", on=toolchain("2.4.1"), **lines)
    mmcv = ready.companions["mmcv"]
    assert (mmcv.requirement, mmcv.wheel) == ("mmcv==2.2.0", True)
    assert [fix.file for fix in mmcv.fixes] == ["mmdet/__init__.py"]
    assert "mmdet 3.3.0 refuses mmcv 2.2.0" in ready.warnings
    own = {"sources": frozenset({"pypi", "conda-forge"})}
    built = Planned("mmcv", "mmdet", **lines, **own).companions["mmcv"]
    assert (built.requirement, built.fixes) == ("mmcv==2.1.0", ())


@pytest.mark.parametrize(
    ("uses", "name", "major"),
    [
        (["mmcv.runner.load_checkpoint"], "mmcv", "1"),
        (["mmcv.runner.load_checkpoint", "mmcv.ops.nms"], "mmcv-full", "1"),
        (["mmcv.transforms.Resize", "mmcv.ops.nms"], "mmcv", "2"),
        (["mmcv.cnn.ConvModule"], "mmcv-lite", ""),
    ],
)
def test_the_imports_say_which_mmcv(uses, name, major):
    imported = replace(parse_line("mmcv"), found="imported")
    planned = Planned(imported, uses=uses, when=date(2024, 6, 1))
    (line,) = (Line(line) for line in planned.lines if line.startswith("mmcv"))
    assert (line.name, exact(str(line.specifier))[:1]) == (name, major)


ASSERTING = """mmcv_minimum_version = '1.3.8'
mmcv_maximum_version = '{}'
assert (mmcv_version >= digit_version(mmcv_minimum_version)
        and mmcv_version {} digit_version(mmcv_maximum_version))
"""


@pytest.mark.parametrize(
    ("top", "test", "spec"),
    [("1.5.0", "<=", "<=1.5.0"), ("1.5.0", "<", "<1.5.0"), ("1.5", "<=", "<1.5")],
)
def test_an_assertion_is_read_as_it_is_evaluated(top, test, spec):
    assert asserted(ASSERTING.format(top, test), KB) == {"mmcv": f">=1.3.8,{spec}"}


def test_a_repos_own_copy_of_mmdet_bounds_mmcv(make_repo):
    files = {
        "mmdet/__init__.py": "import mmcv.ops\n" + ASSERTING.format("1.4.0", "<="),
        "train.py": "import mmdet",
        "requirements.txt": "torch\nmmcv-full",
    }
    (mmcv,) = resolved(make_repo(files), gpu="RTX 5090")["recipe"]["packages"]["companions"]
    assert mmcv["requirement"] == "mmcv-full==1.4.0"


@given(
    st.lists(
        st.sampled_from(KB.member_releases), min_size=1, max_size=3, unique_by=lambda r: r.name
    ),
    st.booleans(),
    st.dates(date(2020, 6, 1), date(2025, 1, 1)),
)
def test_no_member_is_planned_beside_one_that_it_refuses(releases, pinned, when):
    planned = Planned(*(r.name + f"=={r.version}" * pinned for r in releases), when=when)
    versions = {
        x.name.removesuffix("-full"): exact(str(x.specifier)) for x in map(Line, planned.lines)
    }
    for release in KB.member_releases:
        if versions.get(release.name) == release.version and not any(
            c.fixes for c in planned.companions.values() if c.name == "mmcv"
        ):
            for name, spec in release.asserts.items():
                assert not versions.get(name) or admits(spec, versions[name]), planned.lines


@pytest.mark.parametrize(
    ("url", "ref", "dated"),
    [
        ("NVlabs/nvdiffrast.git", "v0.3.5", True),
        ("NVlabs/nvdiffrast.git@v0.4.0", "v0.4.0", False),
        ("NVlabs/nvdiffrast.git@v0.3.0", "v0.3.5", False),
        ("NVlabs/nvdiffrast.git@335cfa6", "335cfa6", False),
        ("someone/nvdiffrast.git@fix", "fix", False),
    ],
)
def test_a_known_package_is_never_left_at_head(url, ref, dated):
    (one,) = Planned(f"nvdiffrast @ {GITHUB}/{url}").companions.values()
    assert (one.requirement.rpartition("@")[2], one.default_ref) == (ref, dated)


NATTEN = "https://shi-labs.com/natten/wheels/cu113/torch1.10.1/index.html"


@pytest.mark.parametrize("name", ["natten", "unheard-of"])
def test_a_page_for_one_torch_serves_that_torch_alone(name):
    page = NATTEN.replace("natten", name)
    assert Planned(f"{name}==0.14.4", page=page, on=OLD).companions[name].find_links == page
    moved = Planned(f"{name}==0.14.4", page=page)
    assert (moved.companions[name].compiled, moved.companions[name].find_links) == (True, "")
    assert [d.stated for d in moved.deviations] == [page]
    assert not moved.packages.indexes


@pytest.mark.parametrize(
    ("url", "fits"),
    [
        ("a/py38_cu113_pyt1101/download.html", True),
        ("a/py39_cu113_pyt1101/download.html", False),
        ("a/x-1.0%2Bpt110cu113-cp38-cp38-linux_x86_64.whl", True),
        ("a/torch-1.11.0+cu113.html", False),
        ("a/cu111/torch1.10/index.html", False),
    ],
)
def test_the_ways_that_a_url_names_its_toolchain(url, fits):
    assert suits(url, Setting.of(OLD)) == fits


@pytest.mark.parametrize(
    ("on", "wheel"),
    [
        (replace(NEW, glibc="2.35"), True),
        (replace(NEW, glibc="2.31"), False),
        (toolchain(glibc="2.28"), False),
        (toolchain(platform="win-64", driver="531.14"), True),
        (toolchain(platform="win-64", driver="528.33"), False),
    ],
)
def test_pygs_wheels_are_taken_only_where_they_load(on, wheel):
    assert Planned("torch-scatter", on=on).companions["torch-scatter"].wheel == wheel


def test_ptx_is_named_where_the_driver_is_unknown():
    assert "driver 530" in Planned("torch-scatter", on=toolchain(platform="win-64")).warnings


def test_dgl_follows_the_plans_cuda_or_says_that_it_has_none():
    assert list(Planned("dgl-cu117", on=OLD).companions) == ["dgl-cu113"]
    assert "/cu121/" in Planned("dgl-cuda11-1").companions["dgl"].find_links
    assert "no CUDA code" in Planned("dgl-cu117", sources=frozenset({"pypi"})).warnings


def test_what_builds_need_that_no_metadata_says():
    assert "cub" in Planned("pytorch3d", on=toolchain("1.7.1", "10.2", "3.8", 75)).packages.conda
    assert "cub" not in Planned("pytorch3d", on=OLD).packages.conda
    assert "cuda-profiler-api" in Planned("apex").packages.conda
    kaolin = Planned("kaolin==0.12.0", on=toolchain("1.12.1", "11.3", "3.8")).companions["kaolin"]
    assert ("IGNORE_TORCH_VER", "1") in kaolin.env


def test_apexs_options_go_straight_to_its_script():
    install = Planned("apex", on=OLD).companions["apex"].install
    assert (install.kind, install.options) == ("setup", ("--cpp_ext", "--cuda_ext"))


def test_xformers_is_edited_for_blackwell_alone():
    on = toolchain("2.7.0", "12.8", sm=120)
    assert Planned("xformers", on=on).companions["xformers"].fixes
    assert not Planned("xformers", on=replace(on, sms=(90,))).companions["xformers"].fixes


def test_leaving_a_pin_out_is_no_cheaper_than_moving_it():
    project = Project(root=".", needs=Needs(requirements=(parse_line("triton==2.1.0"),)))
    planner = PackagePlanner(project, KB, Request())
    moved, lost = (toolchain(torch, "12.8", platform="win-64") for torch in ("2.8.0", "2.12.1"))
    assert planner.relaxed(moved) == planner.relaxed(lost) == 1


@pytest.mark.parametrize(
    ("use", "tag"), [("apex.amp.initialize", "25.04"), ("apex.optimizers", "25.09")]
)
def test_a_release_that_lacks_what_the_code_imports_is_passed_over(use, tag):
    apex = Planned("apex", uses=[use], when=date(2025, 12, 1)).companions["apex"]
    assert apex.requirement.endswith(tag)


def test_the_makers_wheel_comes_before_a_compile():
    xformers = Planned("xformers", on=toolchain("2.4.0", "11.8")).companions["xformers"]
    assert (xformers.requirement, xformers.wheel) == ("xformers==0.0.27.post2", True)
    spconv = Planned(f"spconv @ {GITHUB}/traveller59/spconv.git@7342772")
    assert "spconv-cu126==2.3.8" in spconv.lines


@pytest.mark.parametrize(
    ("line", "place"),
    [
        ("flash-attn", "wheels.astral.sh/simple/cu128/flash-attn/"),
        (f"pytorch3d @ {GITHUB}/facebookresearch/pytorch3d.git@stable", "/cu128/pytorch3d/"),
        (f"detectron2 @ {GITHUB}/facebookresearch/detectron2.git", "/cu128/detectron2/"),
        (f"detectron2 @ {GITHUB}/facebookresearch/detectron2.git@{'a' * 40}", ""),
        (f"pytorch3d @ {GITHUB}/someone/pytorch3d.git", ""),
        (f"flash-attn @ {GITHUB}/someone/flash-attention.git", ""),
    ],
)
def test_a_published_wheel_stands_in_for_the_makers_code_and_for_no_fork(line, place):
    [companion] = Planned(line).companions.values()
    assert (companion.wheel, companion.find_links.endswith(place)) == (bool(place), True)
    assert companion.requirement.endswith("+cu.12.8.torch.2.8") is bool(place)


def test_no_other_release_is_taken_for_the_sake_of_astrals_wheel():
    flash = Planned("flash-attn>=2.6,<2.7", on=toolchain("2.4.1")).companions["flash-attn"]
    file = "v2.6.3/flash_attn-2.6.3+cu123torch2.4cxx11abiFALSE-cp310-cp310-linux_x86_64.whl"
    assert (flash.requirement, flash.find_links.endswith(file)) == ("flash-attn==2.6.3", True)
    built = Planned("flash-attn==2.7.4.post1").companions["flash-attn"]
    assert built.compiled and ("FLASH_ATTENTION_FORCE_BUILD", "TRUE") in built.env


def test_what_the_repo_carries_itself_is_not_brought_by_a_dependency(make_repo):
    files = {
        "mmdet/__init__.py": ASSERTING.format("1.4.0", "<="),
        "train.py": "import mmdet, mmdet3d",
        "requirements.txt": "torch\nmmdet3d==0.17.1",
    }
    names = {package["name"] for package in resolved(make_repo(files))["packages"]}
    assert {"mmcv-full", "mmdet3d", "mmdet"} & names == {"mmcv-full", "mmdet3d"}


def test_a_url_that_only_pip_can_fetch_is_left_to_pip():
    assert Planned("tool @ hg+https://example.org/tool").companions["tool"].install is None
    assert Planned("tool @ https://example.org/tool.tar.gz").companions["tool"].install
