from datetime import date

import pytest
from msgspec.structs import replace

from envsolve import NoSolution, scan, solver
from envsolve.model.project import Extension, Reach, Statement, Use
from envsolve.model.request import Repair, Request
from envsolve.model.target import (
    InstalledCompiler,
    InstalledPython,
    InstalledToolkit,
    InstalledTorch,
)
from envsolve.planning.inputs import gather, plan_for
from tests.solver.support import HERE as HERE_LINE
from tests.solver.support import facts, machine, options, project, solve

HERE = "pypi,conda-forge"
GCC_12 = InstalledCompiler(name="gcc", version="12.2.0", cc="/usr/bin/gcc", cxx="/usr/bin/g++")


def test_what_the_authors_stated_is_kept():
    plan = solve(project(torch="==1.12.1", python="==3.8.*", cuda="==11.3.*"), machine(86))
    assert (plan.python, plan.torch.version, plan.torch.cuda) == ("3.8", "1.12.1", "11.3")
    assert (plan.toolkit.version, plan.toolkit.source) == ("11.3", "nvidia")
    assert (plan.compiler.version, plan.min_driver, plan.deviations) == ("9", "450.80.02", ())
    assert plan.recipe.torch == ("torch==1.12.1+cu113",)


def test_an_unknown_import_is_no_longer_warned_of_once_it_is_added():
    repo = project()
    repo = replace(repo, needs=replace(repo.needs, unknown_imports=("Auto_Grad", "other")))

    plan = solve(repo, machine(86), added=("auto-grad>=1.2",))

    assert "not installed, as nothing says which package provides them: other" in plan.warnings


def test_ada_runs_ampere_code_so_old_torch_stays():
    plan = solve(project(torch="==1.10.*"), machine(89))
    assert (plan.torch.version, plan.arch_list) == ("1.10.2", ("8.6",))


def test_orin_runs_the_server_build_from_cuda_13_2():
    plan = solve(project(torch="==2.9.1"), machine(87, platform="linux-aarch64"))
    assert (plan.torch.version, plan.torch.cuda, plan.arch_list) == ("2.12.1", "13.2", ("8.7",))


def test_cuda_12_4_on_aarch64_avoids_gcc_13_2():
    gcc = InstalledCompiler(name="gcc", version="13.2.0", cc="/usr/bin/gcc", cxx="/usr/bin/g++")
    target = machine(90, platform="linux-aarch64", compilers=(gcc,))
    with pytest.raises(NoSolution):
        solve(project(), target, cuda="12.4", compiler="13.2")
    assert solve(project(), target, cuda="12.6", compiler="13.2").toolchain.gcc == "13.2.0"


@pytest.mark.parametrize(("sm", "torch", "cuda"), [(90, "2.1.2", "12.1"), (120, "2.8.0", "12.8")])
def test_a_torch_that_must_move_lands_on_the_nearest_proven_toolchain(sm, torch, cuda):
    plan = solve(project(torch="==1.7.0"), machine(sm))
    assert (plan.torch.version, plan.torch.cuda, plan.toolkit.version) == (torch, cuda, cuda)
    (deviation,) = plan.deviations
    assert (deviation.name, deviation.stated, deviation.chosen) == ("torch", "==1.7.0", torch)
    assert f"sm_{sm}" in deviation.why
    assert plan.evidence == "proven"
    undeclared = project(extension=None, date=date(2021, 1, 1))
    assert solve(undeclared, machine(sm)).torch.version == torch


def test_proof_moves_no_torch_that_can_stay_nor_far_where_nothing_is_compiled():
    assert solve(project(torch="==2.7.1"), machine(120)).torch.version == "2.7.1"
    assert solve(project(date=date(2025, 5, 14)), machine(120)).torch.version == "2.8.0"
    assert solve(project(date=date(2023, 5, 14)), machine(86)).torch.version == "2.0.1"
    assert solve(project(torch="==1.4.0"), machine(80)).evidence == "proven"
    assert solve(project(torch="==1.4.0", extension=None), machine(80)).torch.version == "1.7.1"
    assert solve(project(torch="==1.7.0"), machine(120, platform="win-64")).torch.version == "2.7.1"


def marked(*pins, **stated):
    repo = project(**stated)
    statements = [
        Statement(name="torch", spec=spec, marker=marker, strength="required", evidence=HERE_LINE)
        for spec, marker in pins
    ]
    return replace(
        repo, needs=replace(repo.needs, statements=(*statements, *repo.needs.statements))
    )


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("python", ["3.8", "3.9", "3.10", "3.11", ""])
def test_torch_pins_with_exclusive_markers_give_a_pair_that_the_file_allows(python, strict):
    repo = marked(("==1.13.1", 'python_version < "3.10"'), ("==2.1.2", 'python_version >= "3.10"'))
    plan = solve(repo, machine(86), python=python, strict=strict)
    assert plan.torch.version == ("1.13.1" if plan.python in ("3.8", "3.9") else "2.1.2")
    assert plan.deviations == ()


def test_a_pin_for_one_platform_holds_there_alone():
    repo = marked(("==2.4.1", ""), ("==2.1.2", 'sys_platform == "win32"'))
    found = [solve(repo, machine(86, platform=p)).torch.version for p in ("linux-64", "win-64")]
    assert found == ["2.4.1", "2.1.2"]


def test_a_python_outside_every_marker_is_no_way_around_the_pin():
    plan = solve(marked(("==1.13.1", 'python_version < "3.11"')), machine(120))
    assert [deviation.name for deviation in plan.deviations] == ["torch"]


def test_no_two_deviations_cite_each_other():
    target = machine(86, pythons=(InstalledPython(version="3.12", executable="/bin/python3"),))
    repo = project(extension=None, torch="==1.13.1", python="==3.8.*")
    why = {d.name: d.why for d in solve(repo, target, sources="pypi").deviations}
    assert why["python"].startswith("Python 3.8 is not installed")
    assert why["torch"].startswith("it is built for Python 3.7, 3.8")
    why = {d.name: d.why for d in solve(repo, machine(120)).deviations}
    assert "sm_120" in why["torch"] and why["python"] == "torch 2.8.0 has no build for it"


def test_a_deviation_names_the_sources_when_they_are_the_cause():
    plan = solve(project(torch="==1.13.1"), machine(86), sources=HERE)
    assert plan.torch.version == "2.1.2"
    assert "--sources" in plan.deviations[0].why


def test_a_pin_older_than_the_data_takes_the_oldest_that_works():
    plan = solve(project(torch="==0.4.0", extension=None), machine(70))
    assert plan.torch.version == "1.4.0"
    assert "oldest torch that envsolve plans for" in plan.deviations[0].why


def test_without_a_statement_the_repos_date_decides():
    plan = solve(project(torch=">=1.4", date=date(2024, 5, 24)), machine(86), sources=HERE)
    assert (plan.torch.version, plan.python) == ("2.3.1", "3.11")


def test_latest_takes_the_newest_and_strict_keeps_it_inside_the_pins():
    repo = project(torch=">=2.1,<2.5", date=date(2023, 11, 1))
    assert solve(repo, machine(86), prefer="latest").torch.version == "2.16.0"
    assert solve(repo, machine(86), prefer="latest", strict=True).torch.version == "2.4.1"


def test_gcc_12_is_refused_for_nvcc_12_1_with_torch_2_1():
    assert solve(project(), machine(86), torch="2.1", sources=HERE).compiler.version == "11"
    with pytest.raises(NoSolution, match="pybind11"):
        solve(project(), machine(86), torch="2.1", cuda="12.1", compiler="12")


def test_torchs_own_gcc_table_counts():
    assert solve(project(), machine(86), torch="1.12", cuda="11.3").compiler.version == "9"


def test_old_torch_gets_its_pins():
    recipe = solve(project(), machine(86), torch="2.1", sources=HERE).recipe
    assert "setuptools<70" in recipe.tools
    assert "numpy<2" in recipe.packages.constraints


def test_an_old_driver_holds_cuda_back():
    assert solve(project(), machine(86, driver="470.57.02")).torch.cuda == "11.8"
    assert solve(project(), machine(86, driver="525")).torch.cuda.startswith("12.")


def test_an_old_glibc_holds_torch_back():
    plan = solve(project(), machine(86, glibc="2.17"), sources=HERE)
    assert plan.torch.version == "2.6.0"
    assert "sysroot_linux-64<=2.17" in plan.recipe.conda


def test_mixed_cards_get_code_for_each():
    plan = solve(project(), machine(61, 90), sources=HERE)
    assert plan.env["TORCH_CUDA_ARCH_LIST"] == "6.1;9.0"
    assert plan.toolkit.version.startswith("12.")


def test_no_cuda_code_no_toolkit():
    plan = solve(project(extension=None), machine(86))
    assert (plan.toolkit, plan.compiler, plan.env) == (None, None, {})
    assert not any("cuda" in spec or "gxx" in spec for spec in plan.recipe.conda)


def test_a_cpp_extension_gets_a_compiler_alone():
    cpp = Extension(kind="setup", file="setup.py", package=".", cuda=False, needs_toolkit=False)
    plan = solve(project(extension=cpp), machine(86))
    assert (plan.toolkit, plan.compiler.name) == (None, "gcc")


def test_torchvision_follows_torch():
    plan = solve(project(needs=["torchvision"]), machine(86), torch="2.1.2", sources=HERE)
    assert plan.recipe.torch == ("torch==2.1.2", "torchvision==0.16.2")


def test_pypi_alone_needs_no_conda():
    python = InstalledPython(version="3.11", executable="/usr/bin/python3")
    plan = solve(project(), machine(86, pythons=(python,), compilers=(GCC_12,)), sources="pypi")
    assert (plan.recipe.manager, plan.toolkit.source, plan.recipe.conda) == ("venv", "pypi", ())
    assert plan.toolkit.version == plan.torch.cuda


def test_system_alone_uses_what_is_installed():
    torch = InstalledTorch(version="2.11.0", cuda="13.0", sms=(80, 90), library_headers=True)
    target = machine(
        90,
        pythons=(InstalledPython(version="3.12", executable="/opt/bin/python", torch=torch),),
        compilers=(GCC_12,),
        toolkits=(
            InstalledToolkit(version="12.4", home="/old"),
            InstalledToolkit(version="13.0", home="/new"),
        ),
    )
    plan = solve(project(torch="==1.13.1"), target, sources="system")
    assert (plan.torch.source, plan.recipe.system_cuda) == ("system", "/new")
    assert (plan.recipe.offline, plan.recipe.torch) == (True, ())


def refusal(repo, target, **flags):
    with pytest.raises(NoSolution) as caught:
        solve(repo, target, **flags)
    return caught.value


def test_a_refusal_gives_only_the_facts_that_clash():
    error = refusal(project(), machine(90), torch="1.13.1", python="3.9")
    assert len(error.conflict) == 2
    assert "torch 1.13.1 is asked for" in error.conflict[0]
    assert "no kernels that run on sm_90" in error.conflict[1]
    assert [way.split(":")[0] for way in error.ways_out] == ["drop --torch"]


def test_strict_names_the_line_that_it_keeps_to():
    error = refusal(project(torch="==1.7.0"), machine(90), strict=True)
    assert "requirements.txt:1" in error.conflict[0]
    assert error.ways_out[0].startswith("drop --strict")


def test_a_way_out_names_the_driver_that_would_do():
    error = refusal(project(), machine(120, driver="535.104"))
    assert "535.104" in " ".join(error.conflict)
    assert error.ways_out[0].startswith("update the driver to 570.")


def test_cards_that_no_torch_serves_together_are_offered_apart():
    error = refusal(project(), machine(37, 120))
    assert {way.split(":")[0] for way in error.ways_out} == {
        "plan for sm_37 alone",
        "plan for sm_120 alone",
    }


def test_a_torch_or_gpu_newer_than_the_data_is_refused():
    for error in (
        refusal(project(), machine(86), torch="9.1"),
        refusal(project(torch=">=9.1"), machine(86)),
        refusal(project(), machine(150)),
    ):
        assert "kb update" in " ".join(error.conflict)


@pytest.mark.parametrize(
    ("spec", "words"),
    [("==1.13.*", "no kernels"), ("==2.4.*", "would work, but"), ("==2.1.*", "was chosen")],
)
def test_why_not(spec, words):
    request = project(torch="==1.7.0"), machine(90), options(), facts()
    assert words in " ".join(solver.why_not(*request, "torch", spec))


def test_the_python_suits_the_pinned_torch_whatever_the_repos_date():
    assert solve(project(torch="==1.7.1", date=date(2026, 1, 1)), machine(120)).python == "3.9"


def test_a_torch_that_must_move_goes_back_only_if_it_cannot_go_forward():
    repo = project(torch="==1.10.2", extension=None)
    assert solve(repo, machine(86, glibc="2.41")).torch.version == "1.13.1"
    assert solve(project(torch="==2.8.0"), machine(37)).torch.version == "2.7.1"


@pytest.mark.parametrize(
    ("torch", "cuda", "source"), [("2.1.2", "11.8", "pypi"), ("1.11.0", "11.3", "conda-forge")]
)
def test_the_same_torch_is_taken_by_the_surer_route_unless_the_user_asks(torch, cuda, source):
    repo = project(torch=f"=={torch}", cuda=f"=={cuda}.*")
    plan = solve(repo, machine(86))
    assert (plan.torch.version, plan.torch.source) == (torch, source)
    assert solve(repo, machine(86), cuda=f"=={cuda}.*").torch.cuda == cuda


@pytest.mark.parametrize("torch", ["1.5.1", "1.7.1", "1.9.0"])
def test_nvidias_installer_is_the_last_resort(torch):
    def has_installer(**flags):
        plan = solve(project(torch=f"=={torch}"), machine(75), **flags)
        return any(spec.startswith("cudatoolkit-dev") for spec in plan.recipe.conda)

    assert not has_installer()
    assert has_installer(cuda="<11.3")


def using(*names, **fields):
    uses = tuple(Use(name, HERE_LINE) for name in names)
    return replace(project(extension=None, **fields), reach=Reach(uses=uses))


def test_a_python_and_torch_that_still_have_the_codes_names_come_first():
    day = date(2023, 11, 1)
    plain = solve(using(date=day), machine(86))
    assert (plain.python, plain.torch.version) == ("3.10", "2.1.2")
    old = using("time.clock", date=date(2020, 1, 1), torch="==1.7.1")
    assert (solve(old, machine(86)).python, solve(old, machine(120)).python) == ("3.7", "3.9")
    held = solve(using("torch._six", date=day), machine(86))
    assert held.torch.version == "1.13.1" and "uses torch._six" in " ".join(held.reasons)
    assert solve(using("torch._six", date=day), machine(120)).torch.version == "2.8.0"
    stated = using("torch._six", date=day, torch="==2.1.2")
    assert solve(stated, machine(86)).torch.version == "2.1.2"


def test_a_name_that_setup_restores_does_not_take_a_new_repo_back_by_years():
    plan = solve(using("torch._six", date=date(2025, 9, 1)), machine(86))
    assert plan.torch.version == "2.8.0"


def test_a_companion_that_the_gpu_rules_out_is_left_out_unless_a_flag_is_to_blame():
    repo = project(needs=["torchtext"])
    plan = solve(repo, machine(120))
    assert [part.name for part in plan.left_out] == ["torchtext"]
    assert not any("torchtext" in line for line in plan.recipe.packages.requirements)
    assert "torchtext" in " ".join(refusal(repo, machine(86), torch="2.8").conflict)


def test_cmake_is_told_the_gpus_and_forgives_an_old_minimum():
    cmake = Extension(kind="cmake", file="CMakeLists.txt", package=".")
    env = solve(project(extension=cmake), machine(86, 90)).env
    assert (env["CUDAARCHS"], env["CMAKE_POLICY_VERSION_MINIMUM"]) == ("86;90", "3.5")
    assert "CUDAARCHS" not in solve(project(), machine(86)).env


def test_a_demand_that_nothing_meets_says_so():
    asked, nothing = refusal(project(), machine(86), python="2.7").conflict
    assert (asked, nothing.split()[0]) == ("Python 2.7 is asked for", "nothing")


def test_a_repair_brings_the_torchvision_that_goes_with_torch(make_repo):
    repo = make_repo({"requirements.txt": "torch==2.1.2\n"})
    request = Request(gpu=("sm_86",), repairs=(Repair("torchvision", "a package imports it"),))
    assert "torchvision==0.16.2" in plan_for(gather(repo, request)).recipe.torch


@pytest.mark.parametrize(("sm", "words"), [(86, "stated in README.md:3"), (90, "to 1.13.1")])
def test_the_reason_names_the_tested_torch_that_is_followed(make_repo, sm, words):
    files = {"requirements.txt": "torch>=1.8\n", "train.py": "import torch\n"}
    root = make_repo(files | {"README.md": "# Paper\n\nTested with PyTorch 1.13.1.\n"})
    assert words in solve(scan(root), machine(sm), as_of=date(2024, 6, 1)).why["torch"]
