"""Which of a README's commands a trial runs first."""

import pytest

import envsolve
from envsolve.scanning import trials
from envsolve.scanning.tree import Tree

TRAINS = "import {}\nif __name__ == '__main__':\n    train()\n"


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
