import pytest

import envsolve
from envsolve.scanning.dependencies import read_needs
from envsolve.scanning.ignored import without_ignored
from envsolve.scanning.tree import Tree


@pytest.mark.parametrize(
    ("ignore", "code", "listed", "kept"),
    [
        ("datasets/", "from datasets import build", "", False),
        ("**/addict/*", "import addict", "", False),
        ("/yaml.py", "import yaml", "", False),
        ("datasets/", "from datasets import load_dataset", "", True),
        ("datasets/", "from datasets import build", "datasets", True),
        ("wandb", "import wandb\nwandb.init()", "", True),
        ("apex/", "import apex", "", True),
        ("# addict\n!addict/\n*.addict\naddicts/", "import addict", "", True),
    ],
)
def test_an_import_alone_brings_no_package_for_an_ignored_module(
    make_repo, ignore, code, listed, kept
):
    tree = Tree(make_repo({".gitignore": ignore, "train.py": code, "requirements.txt": listed}))
    needs = read_needs(tree)[0]
    assert len(needs.requirements) == 1
    assert bool(without_ignored(tree, needs).requirements) is kept


def test_the_plan_leaves_it_out_and_says_how_to_add_it(make_repo):
    repo = make_repo({".gitignore": "addict/", "train.py": "import torch, addict"})
    plan = envsolve.resolve(repo, gpu="sm_86")
    assert "addict" not in plan.recipe.packages.requirements
    assert any(warning.endswith("envsolve add addict") for warning in plan.warnings)
