"""The README's commands as entries, and what each brings with it."""

import pytest

from envsolve.scanning import scan

MANIFEST = """[build-system]
[project]
name = "paper"
dependencies = ["torch"]
[project.optional-dependencies]
games = ["opencv-python", "ale-py"]
all = ["opencv-python", "ale-py", "rich"]
[project.scripts]
paper-cli = "paper.cli:main"
"""
FILES = {
    "pyproject.toml": MANIFEST,
    "src/paper/__init__.py": "import einops",
    "src/paper/cli.py": "",
    "tools/train.py": "",
}


@pytest.fixture
def read(make_repo):
    def project(commands, files=(), **flags):
        text = f"# Paper\n## Install\n`pip install -e .`\n## Usage\n```bash\n{commands}\n```\n"
        return scan(make_repo(FILES | {"README.md": text} | dict(files)), **flags)

    return project


def required(project):
    return {r.name for r in project.needs.requirements if not r.optional}


@pytest.mark.parametrize("command", ["paper-cli run a.yaml", "uv run paper-cli run a.yaml"])
def test_a_console_script_leads_and_is_started_where_the_user_is(read, command):
    project = read(f"{command}\npython tools/train.py")
    first = project.reach.starts[0]
    assert project.reach.entries == ("src/paper/cli.py", "tools/train.py")
    assert (first.folder, first.module, first.arguments) == (".", "paper.cli", ("run", "a.yaml"))
    assert [c.program for c in project.needs.commands if c.kind == "run"] == ["paper-cli", ""]
    assert required(project) == {"einops"}


@pytest.mark.parametrize(
    ("command", "brought"),
    [
        ("torchrun --nproc_per_node 8 tools/train.py", set()),
        ("accelerate launch tools/train.py", {"accelerate"}),
        ("accelerate launch --config_file zero3.yaml tools/train.py", {"accelerate", "deepspeed"}),
        ("deepspeed --num_gpus 8 tools/train.py", {"deepspeed"}),
        ("uv run --extra games tools/train.py", {"opencv-python", "ale-py"}),
        ("uv run --with tqdm python tools/train.py --extra games", {"tqdm"}),
        ("pip install .[games]\npython tools/train.py", {"opencv-python", "ale-py"}),
        ("pip install .[games]\n```\n## Training\n```\npython tools/train.py", set()),
    ],
)
def test_what_a_command_brings(read, command, brought):
    project = read(command)
    assert (project.reach.entries, required(project)) == (("tools/train.py",), brought)


def test_an_import_brings_the_smallest_extra_that_holds_it(read):
    always, late = {"tools/train.py": "import cv2"}, {"tools/train.py": "def f():\n import cv2"}
    assert required(read("python tools/train.py", always)) == {"opencv-python", "ale-py"}
    assert required(read("python tools/train.py", late)) == {"opencv-python"}
    assert required(read("python tools/train.py", always, skip=["ale-py"])) == {"opencv-python"}


@pytest.mark.parametrize(
    ("listed", "reached"),
    [
        ("__all__ = [name[:-3] for name in glob('*.py')]", {"tqdm", "rich"}),
        ("__all__ = ['one']", {"tqdm"}),
        ("", set()),
    ],
)
def test_a_star_imports_the_modules_in_all(make_repo, listed, reached):
    files = {"train.py": "from layers import *", "layers/__init__.py": listed}
    files |= {"layers/one.py": "import tqdm", "layers/two.py": "import rich"}
    assert required(scan(make_repo(files))) == reached


def test_the_scripts_of_the_only_folder_with_code_are_entries(make_repo):
    files = {"agents/ppo.py": "if __name__ == '__main__':\n    pass", "agents/nets.py": ""}
    assert scan(make_repo(files)).reach.entries == ("agents/ppo.py",)


def test_a_server_is_an_entry(read):
    project = read("uv --no-config run --no-sync uvicorn paper.api:app", {"src/paper/api.py": ""})
    assert project.reach.entries == ("src/paper/api.py",)


def test_the_first_command_leads_where_no_name_says_which_trains(read):
    files = {"sft.py": "import tqdm", "run_benchmarks.py": "import vllm"}
    assert read("python sft.py\npython run_benchmarks.py", files).reach.entries[0] == "sft.py"


def test_a_readme_deep_in_the_repo_adds_only_what_trains(read):
    page = "```\npython runtime/cpp/detok.py\npython runtime/cpp/train.py\n```"
    files = {"runtime/cpp/README.md": page, "runtime/cpp/detok.py": "", "runtime/cpp/train.py": ""}
    project = read("paper-cli go\n```\nSee [this](runtime/cpp/README.md).\n```", files)
    assert project.reach.entries == ("src/paper/cli.py", "runtime/cpp/train.py")


def test_a_script_for_another_machine_is_not_guessed_to_be_an_entry(make_repo):
    files = {"example_for_mac.py": "", "example_tts.py": ""}
    assert scan(make_repo(files)).reach.entries == ("example_tts.py",)
