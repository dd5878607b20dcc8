"""What a plan says of its parts, and its refusals."""

from tests.support import KERNEL, SETUP, cli, resolved

FFI = "from torch.utils.ffi import create_extension\n"
FFI += "create_extension('_ext.nms', sources=['a.c']).build()"


def test_the_plan_names_its_parts(make_repo):
    readme = "## Install\n```\nsudo apt install libgl1-mesa-dev\nbash get.sh\n```\n"
    files = {"ops/setup.py": SETUP, "ops/op.cu": KERNEL, "requirements.txt": "torch==2.1.2\nTqdm"}
    files |= {"train.py": "import op, torchvision", "show.py": "import open3d", "README.md": readme}
    repo = make_repo(files | {"get.sh": "wget https://example.org/data.zip"})
    plan = resolved(repo)
    assert plan["entries"] == ["train.py"]
    assert plan["builds"] == [{"path": "ops", "kind": "setup", "required": True, "files": 1}]
    routes = {package["name"]: package["route"] for package in plan["packages"]}
    assert routes["torch"] == routes["torchvision"] == routes["tqdm"] == "wheel"
    assert "open3d" not in routes
    assert [i["name"] for i in plan["left_out"] if i["cause"] == "optional"] == ["open3d"]
    text = cli("resolve", repo, "--gpu", "RTX 3090").stdout
    assert all(
        words in text for words in ("ops (setup)", "open3d: no entry imports it", "get.sh:1")
    )


def test_the_plan_says_when_no_script_will_be_checked(make_repo):
    repo, flags = make_repo({"old/parts/net.py": "import torch"}), ("--gpu", "RTX 3090")
    assert "no script will be checked" in cli("resolve", repo, *flags).stdout
    chosen = cli("resolve", repo, *flags, "--entry", "old/parts/net.py").stdout
    assert "Entries:\n  old/parts/net.py\n" in chosen


def test_what_is_optional_does_not_move_torch(make_repo):
    files = {
        "requirements.txt": "torch==2.5.1",
        "train.py": "try:\n import MinkowskiEngine\nexcept:\n pass",
    }
    assert resolved(make_repo(files | {"old/build.py": FFI}))["torch"]["version"] == "2.5.1"


def test_a_required_build_that_cannot_be_had_is_refused_with_a_way_out(make_repo):
    repo = make_repo({"train.py": "from nms._ext import nms", "nms/build.py": FFI, "nms/a.c": ""})
    refused = cli("resolve", repo, "--gpu", "RTX 3090")
    assert refused.exit_code == 1
    assert "--skip nms/build.py" in refused.stderr
    (item,) = resolved(repo, "--skip", "nms/build.py")["left_out"]
    assert (item["name"], item["required"]) == ("nms/build.py", True)


def test_a_port_of_ffi_code_serves_only_the_imports_of_its_own_name(make_repo):
    port = SETUP.replace('"op"', '"MODULE"').replace("op.cu", "a.cu")
    files = {"train.py": "from nms._ext import nms", "nms/build.py": FFI, "nms/a.c": ""}
    files["nms/a.cu"] = "__global__ void f() {}"
    repo = make_repo(files | {"nms/setup.py": port.replace("MODULE", "_ext.nms")})
    assert [build["path"] for build in resolved(repo)["builds"]] == ["nms"]
    (repo / "nms/setup.py").write_text(port.replace("MODULE", "ported"))
    refused = cli("resolve", repo, "--gpu", "RTX 3090")
    assert (refused.exit_code, "--skip nms/build.py" in refused.stderr) == (1, True)


def test_a_package_with_no_build_is_refused_only_if_an_entry_imports_it(make_repo):
    repo = make_repo({"requirements.txt": "torch\nvllm", "train.py": "import torch"})
    windows = ("--platform", "win-64")
    assert not any(item["required"] for item in resolved(repo, *windows)["left_out"])
    (repo / "train.py").write_text("import vllm")
    refused = cli("resolve", repo, "--gpu", "RTX 3090", *windows)
    assert (refused.exit_code, "--skip vllm" in refused.stderr) == (1, True)


def test_a_git_dependency_that_sources_leaves_out_is_required_if_it_is_imported(make_repo):
    urls = "git+https://example.org/py-thin-plate-spline\ngit+https://example.org/unused-tools"
    repo = make_repo({"requirements.txt": f"torch\n{urls}", "train.py": "import thinplate"})
    plan = resolved(repo, "--sources", "pypi,conda-forge")
    assert [(i["required"], i["modules"]) for i in plan["left_out"]] == [
        (True, ["thinplate"]),
        (False, []),
    ]


def test_hatchling_gets_what_an_editable_build_needs(make_repo):
    project = '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
    files = {"pyproject.toml": project + '[project]\nname = "net"', "net/__init__.py": ""}
    plan = resolved(make_repo(files | {"README.md": "## Install\n```\npip install -e .\n```"}))
    assert {"hatchling", "editables"} <= {package["name"] for package in plan["packages"]}


def test_the_plan_says_how_long_many_files_take_on_this_machine(make_repo, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    names = [f"op{n}.cu" for n in range(12)]
    script = "from setuptools import setup\nfrom torch.utils.cpp_extension import CUDAExtension\n"
    script += f"setup(name='op', ext_modules=[CUDAExtension('op', {names})])\n"
    files = dict.fromkeys(names, KERNEL) | {"setup.py": script, "train.py": "import torch, op"}
    said = cli("resolve", make_repo(files), "--gpu", "RTX 3090", "--dry-run").output
    assert "12 files in all: about 3 min on this machine" in said
