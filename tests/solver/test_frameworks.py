"""JAX, TensorFlow, several frameworks or none, and the packages that are built for one torch."""

import datetime
import json

import pytest
from msgspec.structs import replace

from envsolve import solver
from envsolve.model import migrations
from envsolve.model.errors import NoSolution
from envsolve.model.plan import Framework
from envsolve.model.project import Locked, Needs, Project, Reach, Statement, Use
from envsolve.model.request import Request
from envsolve.model.target import InstalledPython
from envsolve.solver.compat import restored_json, with_compat
from envsolve.solver.packages.requirements import parse_line
from tests.solver.support import HERE, facts, machine, options


def repo(*lines, date="2024-07-01", uses=(), torch=""):
    stated = Statement(name="torch", spec=torch, strength="required", evidence=HERE)
    needs = Needs(
        requirements=tuple(replace(parse_line(line), evidence=HERE) for line in lines),
        statements=(stated,) if torch else (),
        uses_torch=bool(torch) or any(name.startswith("torch") for name in uses),
    )
    reach = Reach(uses=tuple(Use(name, HERE) for name in uses))
    day = datetime.date.fromisoformat(date) if date else None
    return Project(root="/repo", date=day, needs=needs, reach=reach)


def plan(project, sm=89, *, target=None, **flags):
    request = options(**{"sources": "pypi,conda-forge"} | flags)
    found = solver.solve(project, target or machine(sm), request, facts())
    return with_compat(found, project, facts())


def refusal(project, sm=89, **flags):
    with pytest.raises(NoSolution) as raised:
        plan(project, sm, **flags)
    return " ".join(raised.value.conflict), " ".join(raised.value.ways_out)


@pytest.mark.parametrize(
    ("line", "date", "sm", "expected"),
    [
        ("jax", "2024-07-01", 89, "jax[cuda12]==0.4.30"),
        ("jax[cpu]", "2024-07-01", 120, "jax[cuda12]==0.6.0"),
        ("jax[cuda11_pip]==0.4.13", "2023-07-01", 89, "jax[cuda12]==0.4.23"),
        ("jaxlib==0.4.26+cuda12.cudnn89", "2025-01-01", 90, "jax[cuda12]==0.4.26"),
        ("jax[cuda13]", "2025-11-01", 89, "jax[cuda13]==0.8.0"),
        ("flax", "2021-01-01", 80, "jax[cuda12]==0.4.23"),
        ("tensorflow", "2024-04-01", 89, "tensorflow[and-cuda]==2.16.1"),
        ("tensorflow-gpu==1.15.2", "2020-03-01", 70, "tensorflow-gpu==1.15.2"),
        ("tensorflow==2.3.0", "2020-09-01", 89, "tensorflow==2.7.0"),
        ("tensorflow==2.9.1", "2022-09-01", 90, "tensorflow==2.12.0"),
        ("keras==2.2.4", "2019-01-01", 86, "tensorflow==2.4.0"),
    ],
)
def test_the_nearest_build_that_serves_the_gpu_is_pinned(line, date, sm, expected):
    found = plan(repo(line, date=date), sm)
    packages = found.recipe.packages
    assert expected in packages.requirements
    assert (found.torch, found.recipe.torch) == (None, ())
    (framework,) = found.frameworks
    assert framework.cuda
    assert expected.endswith(f"=={framework.version}")
    assert any(line.endswith(f"=={framework.version}") for line in packages.constraints)


def test_each_tensorflow_gets_its_cuda_libraries():
    for build in (b for b in facts().framework_builds if b.name == "tensorflow"):
        lines = " ".join((*build.lines, *build.conda))
        assert "cudnn" in lines or "[and-cuda]" in lines, build.key


def test_the_family_moves_with_its_framework():
    found = plan(repo("jax==0.4.20", "flax==0.7.5", "numpy==1.21.0", "tqdm==4.60.0"), 120)
    packages = found.recipe.packages
    assert {"flax>=0.7.5", "tqdm==4.60.0"} <= set(packages.requirements)
    assert packages.as_of == datetime.date(2025, 5, 17)
    assert {d.name for d in found.deviations} == {"jax", "flax", "numpy"}


def test_an_override_on_the_family_moves_too():
    project = repo("jax==0.5.3", date="2025-04-01")
    needs = replace(project.needs, overrides=(parse_line("ml-dtypes==0.4.1"),))
    assert "ml-dtypes" in {d.name for d in plan(replace(project, needs=needs), 120).deviations}


def test_the_family_of_an_old_pin_stays_at_its_time():
    packages = plan(repo("jax==0.4.23", "flax", "optax==0.2.2", date="2026-01-01")).recipe.packages
    assert dict(packages.earlier)["flax"] == datetime.date(2024, 2, 12)
    assert "optax" not in dict(packages.earlier)
    assert {"nvidia-cudnn-cu12<9", "numpy>=1.22,<2", "scipy>=1.9,<1.13"} <= set(
        packages.constraints
    )


@pytest.mark.parametrize(
    ("needing", "free", "limit"),
    [
        ("tensorflow==2.6.1", "tensorflow==2.6.2", "keras<2.7"),
        ("tensorflow-probability==0.24.0", "tensorflow-probability==0.25.0", "numpy<2.0"),
    ],
)
def test_a_limit_in_a_family_ends_with_the_release_that_mends_it(needing, free, limit):
    assert limit in plan(repo(needing)).recipe.packages.constraints
    assert limit not in plan(repo(free)).recipe.packages.constraints


def test_a_pin_in_the_family_dates_an_unpinned_framework():
    assert plan(repo("jax", "flax==0.7.4", date="2024-10-01")).frameworks[0].version == "0.4.23"


def test_the_only_framework_is_installed_even_if_no_entry_surely_imports_it():
    use = Use("tensorflow", HERE, "sometimes")
    project = replace(repo("numpy"), reach=Reach(uses=(use,), providers=(("tensorflow", use),)))
    assert [one.name for one in plan(project).frameworks] == ["tensorflow"]


def test_a_card_that_no_build_serves_is_refused_with_those_that_would_do():
    facts_, ways = refusal(repo("tensorflow"), 120)
    assert facts_ == "no build of tensorflow runs on sm_120"
    assert "RTX 40 series" in ways
    assert "RTX 50" not in ways


def test_the_cpu_is_taken_only_when_asked_for_and_with_a_warning():
    found = plan(repo("tensorflow"), 120, added=("tensorflow-cpu",))
    assert found.frameworks == (Framework("tensorflow", "2.16.2", None),)
    assert "tensorflow-cpu==2.16.2" in found.recipe.packages.requirements
    assert any("will run on the CPU" in warning for warning in found.warnings)


def test_an_extra_that_the_release_lacks_is_refused():
    assert "has that extra" in refusal(repo("jax"), added=("jax[cuda13]==0.4.30",))[0]


def test_jax_on_windows_is_sent_to_wsl():
    assert "WSL" in refusal(repo("jax"), target=machine(89, platform="win-64"))[1]


def test_a_repo_without_a_framework_needs_no_torch_even_on_windows():
    found = plan(repo("taichi", uses=["taichi.init"]), target=machine(120, platform="win-64"))
    assert (found.torch, found.frameworks, found.toolkit) == (None, (), None)


def test_cupy_gets_a_cuda_that_knows_the_gpu_and_no_torch():
    found = plan(repo("cupy-cuda110", date="2021-01-01", uses=["cupy.array"]), 120)
    assert (found.torch, found.toolkit.version) == (None, "12.8")
    assert {"cuda-nvrtc-dev", "libcufft", "libcublas-dev"} <= set(found.recipe.conda)
    assert any(line.startswith("cupy-cuda12x") for line in found.recipe.packages.requirements)


V1 = ("tensorflow.placeholder", "tensorflow.Session")


def test_tensorflow_1_code_gets_compat_v1_only_where_it_has_to_leave_1_15():
    project = repo("tensorflow", date="2020-06-01", uses=(*V1, "tensorflow.contrib.slim.conv2d"))
    old, new = plan(project, 70), plan(project, 89)
    assert (old.frameworks[0].version, old.recipe.compat.restored) == ("1.15.3", ())
    assert "tf-slim>=1.1" in new.recipe.packages.requirements
    assert b"behave_as_version_1" in restored_json(new.recipe.compat, facts())


def test_tensorflow_2_code_is_left_as_it_is():
    found = plan(repo("tensorflow", uses=("tensorflow.function", "tensorflow.placeholder")))
    rows = json.loads(restored_json(found.recipe.compat, facts()))
    assert [row[1] for row in rows if row[0] == "tensorflow"] == ["before"]


def test_a_part_of_contrib_that_nothing_replaces_is_refused():
    facts_, ways = refusal(repo("tensorflow", uses=(*V1, "tensorflow.contrib.seq2seq.Helper")))
    assert "uses tensorflow.contrib.seq2seq.Helper" in facts_
    assert "V100" in ways
    assert "A100" not in ways


def test_a_name_that_jax_removed_holds_it_back_or_is_restored():
    project = repo("jax", date="2025-07-01", uses=["jax.tree_map"])
    assert plan(project, 89).frameworks[0].version == "0.5.3"
    assert [one.name for one in plan(project, 120).recipe.compat.restored] == ["jax.tree_map"]


def test_jax_and_torch_share_their_cuda_libraries():
    uses = ("jax.jit", "jax.grad", "torch.utils.data.DataLoader")
    found = plan(repo("jax==0.6.2", date="2025-07-01", uses=uses))
    assert found.frameworks == (
        Framework("jax", "0.6.2", "12.8"),
        Framework("torch", "2.8.0", "12.8"),
    )


def test_a_framework_that_only_serves_torch_code_is_left_as_listed():
    found = plan(repo("tensorflow", uses=("torch.nn.Linear", "tensorflow.summary.scalar")))
    assert "tensorflow" in found.recipe.packages.requirements
    assert [(one.name, bool(one.cuda)) for one in found.frameworks] == [
        ("torch", True),
        ("tensorflow", False),
    ]


def test_an_installed_jax_is_used_under_sources_system():
    own = (Framework("jax", "0.11.2", "13"),)
    python = InstalledPython(version="3.12", executable="/usr/bin/python3", frameworks=own)
    found = plan(repo("jax"), target=machine(90, pythons=(python,)), sources="system")
    assert (found.frameworks[0].version, found.shares_system) == ("0.11.2", True)


def test_a_plan_from_before_the_list_of_frameworks_gets_its_torch():
    found = plan(repo(torch="==2.4.0"))
    stored = replace(found, frameworks=())
    assert migrations.plan(stored, {"request": {}}) == found


@pytest.mark.parametrize(
    ("line", "torch", "sm", "expected"),
    [
        ("vllm==0.8.5.post1", "", 89, ("2.6.0", "vllm==0.8.5.post1")),
        ("vllm==0.8.5.post1", "==2.6.0", 120, ("2.8.0", "vllm<=0.11.0,>=0.10.2")),
        ("vllm", "", 89, ("2.6.0", "vllm<=0.8.5.post1,>=0.8.4")),
        ("torchcodec==0.2.1", "==2.6.0", 120, ("2.8.0", "torchcodec<=0.7.0,>=0.6.0")),
    ],
)
def test_a_binary_for_one_torch_moves_with_it(line, torch, sm, expected):
    found = plan(repo(line, date="2025-05-10", torch=torch), sm)
    assert found.torch.version == expected[0]
    assert expected[1] in found.recipe.packages.requirements


def test_triton_gets_a_c_compiler():
    assert plan(repo(uses=["torch.compile"])).compiler.name == "gcc"
    assert plan(repo(uses=["torch.nn.Linear"])).compiler is None


def test_a_program_that_the_code_starts_is_planned_or_named():
    programs = (Use("clang++", HERE), Use("jackhmmer", HERE))
    found = plan(replace(repo("jax"), reach=Reach(programs=programs)))
    assert "clangxx" in found.recipe.conda
    assert any(warning.endswith("apt install hmmer") for warning in found.warnings)


def test_packages_with_no_repo_get_a_current_stack():
    project = repo("flash-attn", "pytorch3d", date=None, uses=["torch"])
    found = solver.solve(project, machine(89), Request(), facts())
    assert facts().torches[found.torch.version].date.year >= 2026


def test_a_whole_moves_with_its_part_and_tensorflows_own_dependencies_with_it():
    found = plan(repo("jax==0.4.30", "mujoco-mjx==3.1.3", "mujoco==3.1.3", "tqdm==4.66.0"), 120)
    assert {"mujoco>=3.1.3", "tqdm==4.66.0"} <= set(found.recipe.packages.requirements)
    old = repo("tensorflow==1.8.0", "tensorflow-hub==0.1.0", "absl-py==0.2.2", date="2018-06-18")
    assert {"absl-py>=0.2.2", "tensorflow==2.7.0"} <= set(plan(old).recipe.packages.requirements)


def test_the_plan_says_where_mujoco_py_gets_its_library():
    assert any("~/.mujoco/mujoco210" in text for text in plan(repo("jax", "mujoco-py")).warnings)


def test_the_family_in_the_authors_lock_moves_with_jax():
    versions = {"flax": "0.8.4", "tqdm": "4.66.0"}
    locked = tuple(Locked(name=n, version=v, evidence=HERE) for n, v in versions.items())
    project = replace(repo("jax==0.4.25", "flax>=0.8", "tqdm", date="2025-10-01"), locked=locked)
    assert [d.name for d in plan(project).deviations] == []
    assert [d.name for d in plan(project, 120).deviations] == ["jax", "flax"]
    assert "flax" in dict(plan(project, 120).recipe.packages.earlier)


def test_a_side_script_in_python_2_is_only_warned_of():
    reach = Reach(entries=("train.py", "old.py"), python_2=(("old.py", HERE),))
    found = plan(replace(repo("jax"), reach=reach))
    assert f"old.py will not start: {HERE} is Python 2" in found.warnings


def test_a_library_of_nvidias_is_the_frameworks_to_choose_unless_the_user_asks():
    project, cudnn = repo("jax", "nvidia-cudnn-cu12==8.9.2.26"), "nvidia-cudnn-cu12==9.1.0.70"
    assert "cudnn" not in " ".join(plan(project).recipe.packages.requirements)
    assert cudnn in plan(project, added=(cudnn,)).recipe.packages.requirements


def test_a_readmes_release_that_cannot_be_had_gives_way_to_the_date():
    stale = replace(parse_line("jaxlib==0.1.57"), evidence=replace(HERE, file="README.md"))
    project = repo(date="2025-01-09")
    project = replace(project, needs=replace(project.needs, requirements=(stale,)))
    assert plan(project).frameworks[0].version == "0.4.38"


def test_a_tensorflow_that_must_move_beside_jax_is_of_its_time_and_costs_no_python():
    uses = ("jax.jit", "jax.grad", "tensorflow.Variable")
    found = plan(repo("jax==0.2.8", "tensorflow==2.4.0", date="2021-04-08", uses=uses))
    assert found.python == "3.9"
    assert found.frameworks[1] == Framework("tensorflow", "2.15.0.post1", None)


def test_flax_stays_with_jax_though_the_code_uses_its_old_optimizers():
    found = plan(repo("jax", "flax", date="2021-04-08", uses=("flax.optim.Adam",)))
    assert "flax<0.6.0" not in found.recipe.packages.constraints
    assert "flax.optim.Adam" in [one.name for one in found.recipe.compat.restored]
