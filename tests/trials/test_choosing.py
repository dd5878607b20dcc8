"""Which of a README's commands a trial runs first."""

import argparse
import json
from pathlib import Path

import pytest

import envsolve
from envsolve.probe.arguments import STAND_IN, demand_nothing
from envsolve.scanning import trials
from envsolve.scanning.tree import Tree

TRAINS = "import {}\nif __name__ == '__main__':\n    train()\n"
MAIN = {"main.py": "torch"}


@pytest.mark.parametrize(
    ("lines", "scripts", "first"),
    [
        (
            ["python main.py --mode align", "python main.py --mode train"],
            {"main.py": "torch"},
            "python main.py --mode train",
        ),
        (
            ["python main_cache.py", "python main_net.py"],
            {"main_cache.py": "torch", "main_net.py": "torch"},
            "python main_net.py",
        ),
        (
            ["python first/train.py", "python second/main.py"],
            {"first/train.py": "tensorflow", "second/main.py": "torch"},
            "python second/main.py",
        ),
        *(
            ([f"python main.py {first}", f"python main.py {then}"], MAIN, f"python main.py {then}")
            for first, then in (
                ("configs/test/a.yaml", "configs/train/a.yaml"),
                ("--cfg a_eval.yml", "--cfg latest.yml"),
                ("test -c a.yaml", "fit -c a.yaml"),
                ("-e --lr 1", "-e 100"),
            )
        ),
        (["python train.py"], {"train.py": "tensorflow"}, "python train.py"),
    ],
)
def test_it_is_the_one_that_trains(make_repo, lines, scripts, first):
    files = {name: TRAINS.format(framework) for name, framework in scripts.items()}
    repo = make_repo(files | {"README.md": "## Training\n```\n" + "\n".join(lines) + "\n```\n"})
    plan, needs = envsolve.resolve(repo, gpu="RTX 4090"), envsolve.scan(repo).needs
    assert trials.commands(plan, Tree(repo), needs.commands)[0].text == first


def test_a_placeholder_in_indented_code_is_no_html(make_repo):
    readme = "## Training\nTo train:\n\n    python train.py --out <ckpt dir> --lr 1\n"
    repo = make_repo({"train.py": TRAINS.format("torch"), "README.md": readme})
    plan, needs = envsolve.resolve(repo, gpu="RTX 4090"), envsolve.scan(repo).needs
    [command] = trials.commands(plan, Tree(repo), needs.commands)
    assert command.text == "python train.py --out '<ckpt dir>' --lr 1"


def test_a_required_option_keeps_its_type():
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("--sizes", type=json.loads, required=True)
    assert demand_nothing(parser) == {"data", "sizes"}
    assert vars(parser.parse_args(["x", "--sizes", "[1]"])) == {"data": Path("x"), "sizes": [1]}
    assert parser.parse_args(["x"]).sizes == STAND_IN
