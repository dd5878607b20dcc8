"""Whatever a file holds, the readers give a result, and it is safe to write into a script."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from envsolve.scanning.dependencies import read_needs
from envsolve.scanning.tree import Tree

WORDS = (
    "torch|pytorch|python|cuda|cudatoolkit|torchvision|numpy|a_|==|>=|=|~|^|<|,|1.11|3.8.0|11|.*|.x"
    "|+cu113|dev|!| | | |\n|-r |-e |-f |.|../|;|os_name=='nt'|@|git+https://u:pw@h.org/a|#egg=|[|]"
    "|'|\"|\\|$X|`|&&|cd |git clone |pip install |conda install | or later|tested with |\0|é|²|::"
)
TEXT = st.lists(st.sampled_from(WORDS.split("|")) | st.text(max_size=2), max_size=14).map("".join)
FORMS = {
    "requirements.txt": "torch{0}\nnumpy{0}\n{0}",
    "environment.yml": "dependencies:\n- pytorch{0}\n- {0}\n- pip:\n  - {0}",
    "README.md": "## Install\nPyTorch {0}\n- numpy {0}\n```\npip install {0}\n{0}",
    "Dockerfile": "FROM {0}\nRUN conda install {0}",
    "setup.py": "setup(name={0!r}, python_requires={0!r}, install_requires=[{0!r}])",
    "setup.cfg": "[options]\ninstall_requires = {0}",
    "pyproject.toml": "[tool.poetry.dependencies]\ntorch = '{0}'\na = {{git = '{0}'}}",
    "PKG-INFO": "Requires-Python: {0}\nRequires-Dist: {0}",
    "a.py": "import {0}",
    ".gitignore": "{0}",
}


@pytest.mark.parametrize("name", FORMS)
@given(text=TEXT)
def test_any_text_gives_clean_values(name, text):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(FORMS[name].format(text).encode(errors="replace"))
        needs = read_needs(Tree(Path(folder)))[0]
    for statement in needs.statements:
        assert SpecifierSet(statement.spec)
    for r in (*needs.requirements, *needs.constraints, *needs.conda_packages):
        line = r.name + (f" @ {r.url} " if r.url else r.spec) + (r.marker and f"; {r.marker}")
        assert Requirement(line).name == r.name
        assert line.isprintable() and "pw@" not in line
    assert not any(p.path.startswith(("/", "../", "-")) for p in needs.local_packages)


SHELL = (
    "if·then·else·elif·fi·for x in·do·done·while true·case $1 in·esac·;;·;·\n·\n·&&·||·|·(·)·{·}"
    "·f()·f·[·]·!·=·-z·$(·`·'·\"·${X:-a}·${@:2}·$0·X=*·X+=(a)·export·PYTHONPATH=..·cd·pushd·popd·..·a"
    "·a/*·/·~·git clone https://u:pw@h.org/a·git checkout·git -C·pip install·-e·-r·.·python·-m·-c"
    "·setup.py install·a/setup.py·make·-C·cmake·-B·nvcc a.cu·cp·mkdir·sh go.sh·source·shift·break"
    "·sudo·env·torchrun·<<E·>·curl·unzip·conda install·function·\\"
)


@given(words=st.lists(st.sampled_from(SHELL.split("·")), max_size=25))
def test_any_script_gives_steps_inside_the_repo(words):
    script = " ".join(words)
    files = {"README.md": f"## Install\n```\n{script}\nsh go.sh a\n```", "go.sh": script}
    files |= {"Makefile": f"all:\n\t{script}", "CMakeLists.txt": "", "a/setup.py": ""}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a").mkdir()
        for name, text in files.items():
            Path(folder, name).write_text(text)
        needs = read_needs(Tree(Path(folder)))[0]
    for step in needs.commands:
        assert step.path in {"", ".", "a", *files} and "pw@" not in step.text
        assert not step.folder.startswith(("/", ".."))
    assert not any(path.startswith(("/", "..")) for path in needs.python_path)
