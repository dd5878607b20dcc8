"""Notebooks as entries."""

import ast

import pytest

from envsolve import resolve
from envsolve.model.errors import InputError
from envsolve.probe.notebook import as_script, commands
from envsolve.scanning import scan
from tests.support import notebook

DEMO = notebook(
    "%pip install -q einops==0.6.1 \\\n  tqdm\n!{sys.executable} -m pip install ftfy\n!wget x",
    "from google.colab import drive\nimport cv2\nfrom lib import net",
)


def required(project):
    return {r.name + r.spec for r in project.needs.requirements if not r.optional}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_its_installs_and_imports_are_required(make_repo, encoding):
    files = {"demo.ipynb": DEMO.replace("\n", "\r\n").encode(encoding), "lib/net.py": "import yaml"}
    project = scan(make_repo(files))
    assert project.reach.entries == ("demo.ipynb",)
    assert required(project) == {"einops==0.6.1", "tqdm", "ftfy", "opencv-python", "pyyaml"}
    line = next(r.evidence.line for r in project.needs.requirements if r.name == "ftfy")
    assert "ftfy" in DEMO.splitlines()[line - 1]


def test_beside_a_documented_script_it_takes_the_flag(make_repo):
    readme = "## Train\n```\npython train.py\n```\nOr open demo.ipynb."
    repo = make_repo({"demo.ipynb": DEMO, "train.py": "", "README.md": readme})
    assert (scan(repo).reach.entries, required(scan(repo))) == (("train.py",), set())
    assert "ftfy" in required(scan(repo, entry=["demo.ipynb"]))


@pytest.mark.parametrize("text", ["", "[]", '{"cells": [1]}', '{"cells": [], "metadata": 1}'])
def test_a_damaged_one_is_no_entry(make_repo, text):
    repo = make_repo({"demo.ipynb": text})
    assert not scan(repo).reach.entries
    with pytest.raises(InputError, match="not a notebook"):
        scan(repo, entry=["demo.ipynb"])


def test_python_that_looks_like_a_magic_stays():
    code = "x = (7\n%len('ab'))\ny = '''\n!pip install no\n'''\nz = x \\\n%y\nx != 1"
    assert ast.dump(ast.parse(as_script(notebook(code)))) == ast.dump(ast.parse(code))


def test_magics_become_python():
    script = as_script(notebook("if 1:\n  !ls\n  len?", "%%bash\npip install a", "%time x = 2"))
    names = {}
    exec(script, names)
    assert (names["x"], [text for _, text in commands(script)]) == (2, ["ls", "pip install a"])


@pytest.mark.parametrize(("script", "taken"), [("sr_eval_script.py", True), ("train.py", False)])
def test_those_in_the_root_are_entries_unless_a_main_script_is(make_repo, script, taken):
    project = scan(make_repo({script: "", "denoising.ipynb": DEMO}))
    assert ("denoising.ipynb" in project.reach.entries) == taken


def test_what_the_repo_lists_stays_required_though_no_notebook_imports_it(make_repo):
    files = {"demo.ipynb": notebook("import tqdm"), "requirements.txt": "tqdm\nwandb"}
    assert resolve(make_repo(files), gpu="RTX 3090").recipe.packages.optional == ()
    scripted = make_repo(files | {"train.py": "import tqdm"}, "scripted")
    assert resolve(scripted, gpu="RTX 3090").recipe.packages.optional == ("wandb",)
