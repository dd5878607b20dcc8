"""Which of the README's commands are tried."""

import pytest

import envsolve
from envsolve.scanning import trials
from envsolve.scanning.tree import Tree
from tests.support import REPO

SCRIPT = "import torch\nif __name__ == '__main__':\n    train()\n"


@pytest.fixture
def commands(make_repo):
    def of(lines, files):
        repo = make_repo({"README.md": "## Usage\n```\n" + "\n".join(lines) + "\n```\n", **files})
        project = envsolve.scan(repo)
        plan = envsolve.resolve(project, gpu="sm_86")
        return trials.commands(plan, Tree(repo), project.needs.commands)

    return of


def test_training_comes_first_from_its_start_and_then_evaluation(commands):
    lines = ["main.py --eval", "main.py --resume last.pt", "main.py --weights ''", "demo.py"]
    found = commands([f"python {line}" for line in lines], {"main.py": SCRIPT, "demo.py": SCRIPT})
    assert [(one.role, one.text) for one in found] == [
        ("train", "python main.py --weights ''"),
        ("evaluate", "python main.py --eval"),
    ]


def test_a_launcher_gets_one_process_and_a_placeholder_one_of_the_configurations(commands):
    files = {"train.py": SCRIPT, "configs/base.yaml": "", "configs/small.yaml": ""}
    [found] = commands(["torchrun --nproc_per_node 8 train.py --config <config>"], files)
    launcher = "python -m torch.distributed.run --nproc_per_node=1"
    assert found.text == f"{launcher} train.py --config configs/small.yaml"


def test_the_tests_beside_a_build_are_found(commands):
    test = "import torch, op\nassert op.run(torch.ones(1).cuda())\n"
    files = {**REPO, "train.py": "import op\n" + SCRIPT, "test.py": test, "test_all.py": "pass"}
    found = commands(["pip install .", "python train.py"], files)
    assert [one.text for one in found if one.role == "test"] == ["python test.py"]
