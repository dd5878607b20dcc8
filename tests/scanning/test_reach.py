"""Entries, what they reach, and what that makes required."""

import pytest

from envsolve.model.errors import InputError
from envsolve.scanning import scan
from tests.safety.stand_ins import commit


def extension(folder, module, package=""):
    setup = f"""from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
setup(name="x", packages={[package] if package else []},
      ext_modules=[CUDAExtension("{module}", ["op.cu"])], cmdclass={{"build_ext": BuildExtension}})
"""
    return {f"{folder}/setup.py": setup, f"{folder}/op.cu": "__global__ void nothing() {}\n"}


def readme(*lines):
    return {"README.md": "# Paper\n## Usage\n```bash\n" + "\n".join(lines) + "\n```\n"}


@pytest.fixture
def read(make_repo):
    return lambda files, **flags: scan(make_repo(files), **flags)


def required(project):
    return {r.name for r in project.needs.requirements if not r.optional}


def built(project):
    return {e.path for e in project.builds.extensions if e.built}


def left_out(project):
    return {item.name: item for item in project.reach.left_out}


def test_the_docs_name_the_entries(read):
    files = {"go.py": "import tqdm", "train.py": "import einops"} | readme("python go.py --fast")
    project = read(files)
    assert project.reach.entries == ("go.py",)
    assert required(project) == {"tqdm"}
    assert not left_out(project)["einops"].required
    assert required(read(files, entry=["./Train.py"])) == {"einops"}


@pytest.mark.parametrize(
    ("line", "entries"),
    [
        ("os.system('CUDA_VISIBLE_DEVICES=%d python train.py' % 0)", ("train.py", "go.py")),
        ("subprocess.run([sys.executable, '-u', './train.py'])", ("train.py", "go.py")),
        ("os.system('cp train.py backup')", ("go.py",)),
        ("# os.system('python train.py')", ("go.py",)),
    ],
)
def test_a_script_that_an_entry_launches_is_an_entry(read, line, entries):
    files = {"go.py": line, "train.py": "import einops"} | readme("python go.py")
    assert read(files).reach.entries == ("train.py", "go.py")  # as it is the evident one
    assert set(read(files, entry=["go.py"]).reach.entries) == set(entries)


def test_without_docs_the_evident_scripts_are_the_entries(read):
    names = ("tools/train.py", "demo.py", "util.py", "tests/test_a.py", "other/deep/train.py")
    assert read(dict.fromkeys(names, "")).reach.entries == ("demo.py", "tools/train.py")


def test_docs_that_only_prepare_data_do_not_hide_the_main_script(read):
    files = {"prepare_data.py": "", "train.py": ""} | readme("python prepare_data.py")
    assert read(files).reach.entries == ("train.py", "prepare_data.py")


@pytest.mark.parametrize(("line", "added"), [("python train.py", {"main.py"}), ("", set())])
def test_a_main_script_that_the_readme_misnames_is_an_entry(read, line, added):
    files = {"main.py": "", "test.py": "", "demo_old.py": ""} | readme(line, "python test.py")
    assert set(read(files).reach.entries) == {"test.py", *added}


def test_a_folder_with_its_own_readme_brings_in_no_large_package(read):
    page = "# Detection\n## Usage\n```bash\npython train.py\n```\n"
    files = {"train.py": "", "detection/train.py": "import mmdet", "detection/README.md": page}
    files["README.md"] = readme("python train.py")["README.md"] + "See [here](detection/).\n"
    project = read(files)
    assert project.reach.entries == ("train.py",)
    assert "needs mmdet" in left_out(project)["detection/train.py"].why


def test_a_folder_named_like_a_large_package_does_not_excuse_a_side_script(read):
    files = {"train.py": "", "tools/mask.py": "import detectron2", "tools/detectron2/x/a.py": ""}
    project = read(files | readme("python train.py", "python tools/mask.py"))
    assert (project.reach.entries, required(project)) == (("train.py",), set())


@pytest.mark.parametrize(
    ("used", "unused"), [("torch", "torch_scatter"), ("torch", "torch_rare"), ("open", "open_clip")]
)
def test_an_import_does_not_require_a_package_whose_name_starts_alike(read, used, unused):
    extras = "from setuptools import setup\nsetup(name='p', extras_require={'a': ['torch-rare']})"
    files = {"train.py": f"import {used}", "other/model.py": f"import {unused}"}
    assert not required(read(files | {"setup.py": extras} if "rare" in unused else files))


def test_a_side_script_brings_in_no_large_package(read):
    files = {"train.py": "import tqdm", "export.py": "import tensorflow"}
    project = read(files | readme("python train.py", "python export.py"))
    assert project.reach.entries == ("train.py",)
    assert required(project) == {"tqdm"}
    assert "--entry export.py" in left_out(project)["export.py"].why


@pytest.mark.parametrize(
    "edit",
    [
        "sys.path.append('vendored/code')",
        "sys.path.insert(0, os.path.join(os.path.dirname(__file__), '..', 'vendored', 'code'))",
        "ROOT = Path(__file__).resolve().parents[1]\nsys.path += [str(ROOT / 'vendored/code')]",
        "sys.path = [f'{os.getcwd()}/vendored/code'] + sys.path",
        "import _init_paths",
    ],
)
def test_edits_of_the_path_are_followed(read, edit):
    paths = """import os.path as osp, sys
def add_path(path):
    if path not in sys.path:
        sys.path.insert(0, path)
here = osp.dirname(__file__)
add_path(osp.join(here, '..', 'vendored', 'code'))
"""
    project = read(
        {
            "tools/train.py": f"import os, sys\n{edit}\nimport datasets",
            "tools/_init_paths.py": paths,
            "vendored/code/datasets.py": "import einops",
        }
    )
    assert required(project) == {"einops"}
    assert project.needs.python_path == ()


def test_a_folder_that_the_entry_needs_on_its_path_is_put_there(read):
    project = read({"tools/train.py": "from net.a import b", "net/__init__.py": "", "net/a.py": ""})
    assert project.needs.python_path == (".",)
    assert project.reach.files == ("net/__init__.py", "net/a.py", "tools/train.py")


@pytest.mark.parametrize(
    ("code", "needed"),
    [
        ("import open3d", True),
        ("try:\n import open3d\nexcept ImportError:\n raise SystemExit('get it')", True),
        ("try:\n import open3d\nexcept ImportError:\n print('get it')\n sys.exit(1)", True),
        ("try:\n import open3d\nexcept ImportError:\n if not BUILDING:\n  raise", True),
        ("try:\n import open3d\nexcept ImportError as e:\n if not e.name:\n  raise", False),
        ("try:\n import open3d\nexcept ImportError:\n if STRICT:\n  raise", False),
        ("try:\n import open3d\nexcept KeyError:\n pass", True),
        ("def main():\n import open3d\nif __name__ == '__main__':\n main()", True),
        ("importlib.import_module('open3d')", True),
        ("try:\n import open3d\nexcept ImportError:\n open3d = None", False),
        ("def show():\n import open3d", False),
        ("if TYPE_CHECKING:\n import open3d", False),
        ("import helper", False),
        ("import open3d\nprint 'Python 2'", True),
    ],
)
def test_how_surely_an_import_runs(read, code, needed):
    helper = "if __name__ == '__main__':\n import open3d"
    assert ("open3d" in required(read({"train.py": code, "helper.py": helper}))) == needed


def test_a_small_package_is_installed_even_if_it_is_imported_late(read):
    assert required(read({"train.py": "def show():\n import lpips"})) == {"lpips"}


@pytest.mark.parametrize(
    "code",
    [
        "import importlib\ndef get(name):\n importlib.import_module('nets.' + name)",
        "import importlib\ndef get(name):\n importlib.import_module(f'nets.{name}_net')",
        "import importlib\ndef get(target):\n importlib.import_module(target.rsplit('.')[0])",
        "import sys\nsys.path.append('nets')\ndef get(name):\n __import__(name)",
    ],
)
def test_imports_by_name_are_followed(read, code):
    files = {"nets/__init__.py": "", "nets/big_net.py": "import einops", "old.py": "import lpips"}
    config = {"configs/a.yaml": "model:\n  target: nets.big_net.Net\n"}
    assert required(read({"train.py": code} | files | config)) == {"einops"}


def test_only_the_builds_that_are_reached_are_built(read):
    files = extension("third_party/ops", "fast") | extension("old", "dead")
    files |= extension("lib/nms", "nms_cuda") | extension("maybe", "faster")
    files["lib/nms/__init__.py"] = "from . import nms_cuda"
    files["train.py"] = "import fast, lib.nms\ntry:\n import faster\nexcept ImportError:\n pass"
    project = read(files)
    assert built(project) == {"third_party/ops", "lib/nms"}
    assert left_out(project)["maybe"].why == "train.py:3 runs without it"
    assert built(read(files, extra=["maybe/"], skip=["fast"])) == {"lib/nms", "maybe"}


def test_a_folder_is_left_out_for_its_own_build_not_for_a_spare_one(read):
    cmake = "project(k LANGUAGES CUDA)\nadd_library(Unnamed op.cu)"
    files = extension("k", "kern") | {"k/CMakeLists.txt": cmake, "train.py": ""}
    assert left_out(read(files))["k"].why == "no entry imports it"


def test_a_launcher_that_the_docs_run_is_one_entry(read):
    files = {"main.py": "", "tools/launch.py": "import subprocess"}
    project = read(files | readme("PYTHONPATH=. python tools/launch.py"))
    assert project.reach.entries == ("main.py", "tools/launch.py")


def test_of_two_copies_of_a_module_the_nearer_is_built(read):
    files = extension("det/ops", "attention") | extension("seg/ops", "attention")
    files |= {"det/train.py": "import attention", "seg/train.py": "import attention"}
    assert built(read(files, entry=["seg/train.py"])) == {"seg/ops"}


def test_an_empty_submodule_is_fetched_if_an_entry_imports_from_it(make_repo):
    paths = ("net/cubes", "viewer")
    listed = "".join(
        f'[submodule "{p}"]\npath = {p}\nurl = https://example.org/{p}\n' for p in paths
    )
    root = make_repo(
        {".gitmodules": listed, "train.py": "import net.a", "net/a.py": "from .cubes.b import c"}
    )
    for path in paths:
        (root / path).mkdir()
    project = scan(root)
    assert [s.path for s in project.builds.submodules if s.needed] == ["net/cubes"]
    assert "viewer" in left_out(project)


def test_a_library_is_installed_and_imported(read):
    project = read({"setup.py": "setup(name='lib')", "lib/__init__.py": "import einops"})
    assert project.reach.entries == ()
    assert [start.module for start in project.reach.starts] == ["lib"]
    assert [package.path for package in project.needs.local_packages] == ["."]
    assert required(project) == {"einops"}


def test_skip_says_whether_an_entry_needed_it(read):
    files = {"train.py": "import cv2", "requirements.txt": "opencv-python\nlpips\ntqdm"}
    project = read(files, skip=["OpenCV_Python", "lpips"])
    assert required(project) == {"tqdm"}
    assert {n: i.required for n, i in left_out(project).items()} == {
        "opencv-python": True,
        "lpips": False,
    }


def test_extra_takes_the_name_of_one_of_the_repo_s_extras(read):
    files = {"setup.py": "setup(name='a', extras_require={'vis': ['rich']})", "train.py": ""}
    assert required(read(files)) == set()
    assert required(read(files, extra=["vis"])) == {"rich"}


@pytest.mark.parametrize(
    ("flag", "value", "near"),
    [("entry", "trian.py", "train.py"), ("extra", "open3", "open3d"), ("skip", "tqmd", "tqdm")],
)
def test_a_flag_that_matches_nothing_names_what_is_near(read, flag, value, near):
    with pytest.raises(InputError, match=value) as caught:
        read({"train.py": "import tqdm", "show.py": "import open3d"}, **{flag: [value]})
    assert near in caught.value.hint


def test_uses_are_given_by_their_full_names(read):
    code = """import numpy as np, time
from torch._six import inf
def f(time):
    return np.float, time.clock
if np.__version__ < "1.24":
    np.int
"""
    uses = {use.name: use.certainty for use in read({"train.py": code}).reach.uses}
    assert uses["numpy.float"] == uses["torch._six.inf"] == "always"
    assert uses["numpy.int"] == "guarded"
    assert "time.clock" not in uses


def test_a_long_chain_of_imports_is_followed_to_its_end(read):
    files = {f"m{n}.py": f"import m{n + 1}" for n in range(1200)}
    assert required(read(files | {"train.py": "import m0", "m1200.py": "import tqdm"})) == {"tqdm"}


@pytest.mark.parametrize(
    ("test", "builds"), [("os.getenv('JIT') == '1'", set()), ("sys.platform == 'linux'", {"op.py"})]
)
def test_a_jit_build_behind_a_variable_is_left_out(read, test, builds):
    op = "import os, sys\nfrom torch.utils.cpp_extension import load\n"
    op += f"if {test}:\n load('op', ['op.cu'])"
    assert built(read({"train.py": "import op", "op.py": op, "op.cu": ""})) == builds


def test_a_large_package_that_only_a_subproject_imports_is_left_out(read):
    files = {"train.py": "", "requirements.txt": "open3d\ntqdm"}
    files |= {"seg/requirements.txt": "open3d", "seg/train.py": "import open3d, tqdm"}
    assert required(read(files)) == {"tqdm"}
    assert required(read(files, entry=["seg/train.py"])) == {"open3d", "tqdm"}
    assert "seg" in left_out(read(files))
    assert required(read(files, extra=["seg/"])) == {"open3d", "tqdm"}


def test_what_a_python_config_imports_is_reached(read):
    files = {"train.py": "importlib.import_module(sys.argv[1])", "configs/a.py": "import net"}
    assert required(read(files | {"net.py": "import einops"})) == {"einops"}


def test_the_only_build_is_kept_where_imports_cannot_all_be_followed(read):
    files = extension("ops", "fast") | {"net.py": "import fast"}
    assert built(read(files | {"train.py": "importlib.import_module(sys.argv[1])"})) == {"ops"}
    assert built(read(files | {"train.py": "import sys"})) == set()


def test_a_freeze_does_not_make_an_unused_large_package_required(read):
    frozen = "\n".join(f"small{n}==1.0" for n in range(40)) + "\nxformers==0.0.22\ndlib==19.24.0"
    project = read({"requirements.txt": frozen, "train.py": "pipe.enable_xformers()"})
    assert {"small0", "xformers", "dlib"} - required(project) == {"dlib"}
    assert [(c.name, c.spec) for c in project.needs.constraints] == [("dlib", "==19.24.0")]


def test_an_optional_folder_is_installed_if_an_entry_imports_it(read):
    files = {"libs/kit/setup.py": "setup(name='kit')", "libs/kit/kit/__init__.py": "import einops"}
    files["README.md"] = "## Install\n```\n# optional\npip install -e libs/kit\n```"
    assert "libs/kit" in left_out(read(files | {"train.py": ""}))
    project = read(files | {"train.py": "import kit"})
    assert [package.path for package in project.needs.local_packages] == ["libs/kit"]
    assert (project.needs.python_path, required(project)) == ((), {"einops"})


def test_a_local_torch_hub_is_followed(read):
    files = {"hub/vit/hubconf.py": "import vit", "hub/vit/vit.py": "import einops"}
    files["run.py"] = "import torch\ntorch.hub.load('hub/vit', 'small')"
    assert required(read(files)) == {"einops"}


def test_an_asserted_version_is_a_pin_and_a_front_needs_its_package(read):
    code = "import timm\nfrom torch.utils.tensorboard import SummaryWriter\n"
    needs = read({"train.py": code + "assert timm.__version__ == '0.3.2'  # check"}).needs
    specs = {r.name: r.spec for r in needs.requirements if not r.optional}
    assert specs == {"timm": "==0.3.2", "tensorboard": ""}


def test_a_module_that_the_repo_builds_is_no_unknown_package(read):
    files = {p.replace("setup", "setup_cuda"): t for p, t in extension("op", "quant").items()}
    files |= {"train.py": "", "llama.py": "import quant"}
    project = read(files | readme("python train.py", "python llama.py"))
    assert project.reach.entries == ("train.py", "llama.py")
    assert built(project) == {"op/setup_cuda.py"}


@pytest.mark.parametrize(
    ("page", "text", "builds"),
    [
        ("op/README.md", "# Op\n```\npython setup.py install\n```", True),
        ("README.md", "# P\n## Needs\n## Install\n## Run\n`cd op; python setup.py install`", True),
        (
            "README.md",
            "# P\n## Install\nOptional:\n```\ncd op; python setup.py install\n```",
            False,
        ),
        (
            "README.md",
            "## Install\nIf DCN is used:\n```\ncd op; python setup.py install\n```",
            True,
        ),
    ],
)
def test_a_build_that_some_runs_import_is_left_out_only_if_called_optional(
    read, page, text, builds
):
    files = extension("op", "fast") | {"train.py": "def f():\n    import fast", "README.md": "# P"}
    assert built(read(files | {page: text})) == ({"op"} if builds else set())


@pytest.mark.parametrize("script", ["test.py", "run/train_3d.py"])
def test_a_main_script_is_an_entry_under_a_heading_on_data(read, script):
    page = f"# P\n## Dataset\n```\npython crop.py\npython {script}\n```\n## Run\n`python go.py`"
    files = dict.fromkeys(("crop.py", script, "go.py"), "") | {"README.md": page}
    assert read(files).reach.entries == (script, "go.py")


def test_a_backend_for_sycl_is_not_built(read):
    page = "# P\n## Install\n`pip install ./cuda`\n## Install DPCPP backend\n`pip install ./dpcpp`"
    files = extension("cuda", "a") | extension("dpcpp", "b") | {"README.md": page}
    assert built(read(files | {"train.py": "def load():\n    import a, b"})) == {"cuda"}


def test_a_shell_script_that_a_list_names_is_followed(read):
    page = "# P\n## Usage\n* run_flow.sh\n* run_stereo.sh: on KITTI\n"
    files = {"run_flow.sh": "python flow.py", "run_stereo.sh": "python stereo.py", "train.py": ""}
    project = read(files | {"flow.py": "", "stereo.py": "", "README.md": page})
    assert project.reach.entries == ("flow.py", "stereo.py")


@pytest.mark.parametrize("home", ["", "extensions/"])
def test_a_folder_of_sources_does_not_hide_the_module_of_its_name(read, home):
    files = extension(f"{home}grid", "grid") | extension(f"{home}emd", "emd")
    assert built(read(files | {"train.py": "import grid, emd"})) == {f"{home}grid", f"{home}emd"}


def test_an_evaluation_script_does_not_push_out_those_that_train(read):
    files = {"nets/train_a.py": "import open3d", "metric/evaluate.py": "import tqdm"}
    files |= readme("python nets/train_a.py", "python metric/evaluate.py")
    files["README.md"] += "## Optional packages\n```\npip install open3d\n```\n"
    assert set(read(files).reach.entries) == {"nets/train_a.py", "metric/evaluate.py"}


def test_packaging_scripts_and_macos_attributes_are_no_entries(read):
    versioneer = "import subprocess\nCOMMAND = 'python setup.py version'\nparse_args()"
    files = {"versioneer.py": versioneer, "setup.py": "", "._train.py": "\0\5\26\7"}
    assert read(files).reach.entries == ()
    assert read(files | {"train.py": versioneer}).reach.entries == ("train.py",)


@pytest.mark.parametrize("line", ["mv ops-1.8 ops", "mv ops-1.4/ops-1.8 ops", "ln -s ops-1.8 ops"])
def test_a_folder_that_the_docs_rename_is_built_and_put_on_the_path(read, line):
    files = {"train.py": "import sys\nsys.path.append('ops')\nimport layers"}
    for folder in ("ops-1.4", "ops-1.8"):
        files |= extension(folder, "kernels") | {f"{folder}/layers.py": "import kernels"}
    files["README.md"] = f"## Install\n```\n{line}\ncd ops\npython setup.py install\n```\n"
    project = read(files)
    assert built(project) == {"ops-1.8"}
    assert "ops-1.8/layers.py" in project.reach.files
    assert [c.text for c in project.needs.commands if c.kind == "other"] == [line]


@pytest.mark.parametrize(
    ("lead", "builds"),
    [
        ("or check the packages by hand.", True),
        ("In case the image fails to build, run:", True),
        ("### Docker\nInside the container:", True),
        ("If you don't want to use Docker, follow these steps.", True),
        ("Or, optionally, for speed:", False),
        ("If you want the fast kernel:", False),
    ],
)
def test_another_way_to_build_is_taken_if_an_entry_can_use_it(read, lead, builds):
    page = f"# P\n## Install\n{lead}\n```\ncd op; python setup.py install\n```"
    files = extension("op", "fast") | {"README.md": page}
    code = "import torch\nif torch.__version__ >= '1.3':\n import fast"
    assert built(read(files | {"train.py": code})) == ({"op"} if builds else set())
    assert bool(built(read(files | {"train.py": ""}))) == ("don't" in lead)


def test_a_package_that_a_build_gives_may_be_imported_beside_its_folder(read):
    files = extension("metrics/losses", "backend", "Losses")
    files |= {"train.py": "from metrics.Losses.cost import cost", "metrics/__init__.py": ""}
    assert built(read(files)) == {"metrics/losses"}


@pytest.mark.parametrize(
    ("line", "entries"),
    [
        ("./launcher/go_a.sh", ["a.py"]),
        ("cd launchers && . ./go_{a/b}.sh", ["a.py", "b.py"]),
        ("bash launchers/go_[DATASET].sh", ["a.py", "b.py"]),
        ("bash launchers/${NAME}.sh", ["a.py", "b.py", "spawn.py"]),
        ("sh launchers/spawn.sh 8 launchers/go_b.sh", ["b.py", "spawn.py"]),
        ("python fit_{TASK}.py", ["fit_x.py", "fit_y.py"]),
        ("bash ${NAME}.sh", []),
        ("bash other/go_*.sh", []),
    ],
)
def test_a_script_is_found_however_loosely_the_docs_name_it(read, line, entries):
    files = {f"launchers/go_{name}.sh": f"python {name}.py" for name in "ab"}
    files |= dict.fromkeys(["a.py", "b.py", "spawn.py", "fit_x.py", "fit_y.py"], "")
    files |= {"launchers/spawn.sh": "python spawn.py $COMMAND"}
    assert sorted(read(files | readme(line)).reach.entries) == entries


def test_a_package_that_the_docs_give_to_an_entry_is_reached(read):
    files = extension("op", "fast") | {"train.py": "", "tasks/__init__.py": "import fast"}
    assert built(read(files | readme("python train.py --user-dir tasks"))) == {"op"}
    assert built(read(files | readme("python train.py --log-dir tasks"))) == set()


def test_a_main_script_that_the_readme_only_names_is_an_entry(read):
    files = dict.fromkeys(["demo.py", "train.py", "train_old.py"], "") | readme("python demo.py")
    files["README.md"] += "The scripts call `train.py`, which replaced `train_old.py`."
    assert read(files).reach.entries == ("demo.py", "train.py")


@pytest.mark.parametrize(
    ("heading", "entries"), [("On real data", ("a/b/c/fit.py",)), ("Data", ())]
)
def test_a_heading_under_training_may_name_the_data(read, heading, entries):
    page = f"# P\n## Training\n### {heading}\n```\npython a/b/c/fit.py\n```"
    assert read({"README.md": page, "a/b/c/fit.py": ""}).reach.entries == entries


def test_a_script_whose_help_the_docs_quote_is_an_entry(read):
    page = "# P\n## Inference\n```\npython main.py\n```\n```\nusage: show.py [-h] --mode {0,1}\n```"
    assert read({"README.md": page, "main.py": "", "show.py": ""}).reach.entries == (
        "main.py",
        "show.py",
    )


def test_a_launcher_alone_is_not_the_papers_script(read):
    files = {"tools/launch.py": "import subprocess", "main_open.py": "import torch"}
    files |= readme("python tools/launch.py configs/gone.sh")
    assert "main_open.py" in read(files).reach.entries


def test_a_module_in_a_packages_bare_folder_is_no_script(read):
    files = {"setup.py": "", "lib/__init__.py": "", "lib/worker/infer_state.py": "class A: pass"}
    assert read(files).reach.entries == ()


def test_a_launcher_makes_no_side_script_of_the_one_it_starts(read):
    files = {"tools/launch.py": "import subprocess", "main_open.py": "import net, never_heard_of"}
    files |= {"net.py": ""} | readme("python tools/launch.py", "python main_open.py")
    assert "main_open.py" in read(files).reach.entries


def test_a_file_that_only_defines_the_options_is_no_script(read):
    options = "def parse_args():\n    return parser.parse_args()"
    assert read({"option.py": options, "solver.py": ""}).reach.entries == ()
    assert read({"fit.py": "args = parser.parse_args()"}).reach.entries == ("fit.py",)


def test_a_script_that_does_all_by_itself_is_no_launcher(read):
    files = {"main.py": "import subprocess, torch, never_heard_of", "config_sample.py": ""}
    assert "main.py" in read(files).reach.entries


def test_a_script_that_the_readme_says_to_use_is_an_entry(read):
    files = dict.fromkeys(["demo.py", "eval_a.py", "eval_b.py"], "") | readme("python demo.py")
    files["README.md"] += "To evaluate, use either `eval_a.py` for this or `eval_b.py` for that."
    assert read(files).reach.entries == ("demo.py", "eval_a.py", "eval_b.py")


@pytest.mark.parametrize(
    ("line", "other", "folders"),
    [
        ("import util", "tools", ()),
        ("import helper", "tools", ("util",)),
        ("import helper", "multiprocessing", ()),
    ],
)
def test_a_folder_goes_on_the_path_only_if_needed_and_harmless(read, line, other, folders):
    files = dict.fromkeys(["util/util.py", "util/helper.py", f"util/{other}.py"], "")
    assert read(files | {"train.py": line}).needs.python_path == folders


def test_beside_a_main_py_another_script_that_trains_is_a_side_script(read):
    files = {"main.py": "", "train_searcher.py": "import never_heard_of"}
    files |= readme("python main.py", "python train_searcher.py")
    assert read(files).reach.entries == ("main.py",)


def test_only_arguments_that_are_public_go_into_the_plan(make_repo):
    readme = "## Train\n```\npython train.py --size 8\npython test.py --token abc\nsh mine.sh\n```"
    files = {"README.md": readme, "mine.sh": "python demo.py abc"}
    repo = make_repo(files | dict.fromkeys(("train.py", "test.py", "demo.py"), ""))
    given = {start.entry: start.arguments for start in scan(repo).reach.starts}
    assert given == {"train.py": ("--size", "8"), "test.py": (), "demo.py": ()}


SCENES = "".join(f"  scene_{number}\n" for number in range(100))


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        ("python train.py --lr 1 \\", ("--lr", "1")),
        ("usage: train.py [-h] --config CONFIG", ()),
        ("python train.py [-h] [--svg SVG] out\npython train.py a.svg", ("a.svg",)),
        ("python train.py a.py [--resume FILE] [optional arguments]", ("a.py",)),
        (
            "python train.py --size [1,2] -s <path to data>",
            ("--size", "[1,2]", "-s", "<path to data>"),
        ),
        ("python train.py --port $(shuf -n 1) --tag=$(date) --lr 1", ("--lr", "1")),
        ("python train.py $(date) a.py", ()),
        ("bash all.sh", ("--data=sets/scene_0",)),
    ],
)
def test_an_entrys_arguments_hold_no_debris(make_repo, block, expected):
    script = f"all=(\n{SCENES})\nfor s in ${{all[@]}}; do\npython train.py --data=sets/$s\ndone"
    readme = f"## Train\n```\n{block}\n```\nThat is all."
    root = make_repo({"README.md": readme, "train.py": "", "all.sh": script})
    commit(root)
    assert [start.arguments for start in scan(root).reach.starts] == [expected]


def test_a_dump_keeps_what_the_readme_installs_or_launches_with(read):
    pins = ["deepspeed==0.12.2", "flash_attn==2.5.7", "xformers==0.0.25", "accelerate==0.29.2"]
    pins += (f"filler{number}==1.0" for number in range(40))
    files = {"requirements.txt": "\n".join(pins), "train.py": "import torch"}
    files |= readme("pip install flash_attn", "accelerate launch --config_file zero3.yaml train.py")
    assert required(read(files)) & {"deepspeed", "flash-attn", "xformers"} == {
        "deepspeed",
        "flash-attn",
    }
