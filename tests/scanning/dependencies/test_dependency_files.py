import os
import subprocess
import sys

import pytest

from envsolve.model.errors import InputError
from envsolve.scanning import scan
from envsolve.scanning.dependencies import read_needs, read_package
from envsolve.scanning.dependencies.pip import MAX_INCLUDE_DEPTH
from envsolve.scanning.tree import Tree

LIST = "NumPy >= 1.20  # arrays\n\ntorch==1.11.0+cu113\nsklearn\ntqdm==4.1 \\\n  --hash=sha256:ab\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_list_however_it_was_saved(required, stated, encoding, newline):
    files = {"Requirements.TXT": LIST.replace("\n", newline).encode(encoding)}
    assert required(files) == {"numpy": ">=1.20", "scikit-learn": "", "tqdm": "==4.1"}
    assert stated(files) == {"torch": "==1.11.0", "cuda": "==11.3.*"}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("numpy @ file:///tmp/build/80754af9/numpy_1/work", {"numpy": ""}),
        ("scipy=1.7.3", {"scipy": "==1.7.3"}),
        ("scipy    1.7.3", {"scipy": "==1.7.3"}),
        ("scipy>=1.7.*", {"scipy": ">=1.7"}),
        ("scipy=1.7.3=py38h1_0\nlibgcc-ng=9.3=h51_17\nvc=14.2=h21_1", {"scipy": "==1.7.3"}),
        ("timm  0.5.4  pypi_0  pypi\nzlib  1.2.11  h7f8727e_4", {"timm": "==0.5.4"}),
        ("pip==21\nmkl-fft==1.3\nargparse", {}),
        ("git+https://u:secret@h.org/a/b.git@v1#egg=c", {"c": "git+https://h.org/a/b.git@v1"}),
        (
            "-e git://h.org/a/pytorch_scatter",
            {"torch-scatter": "git+https://h.org/a/pytorch_scatter"},
        ),
        (
            "https://h.org/k_n-0.2-py3-none-any.whl",
            {"k-n": "https://h.org/k_n-0.2-py3-none-any.whl"},
        ),
        ("x @ https://h.org/$(reboot).zip", {}),
        ("https://h.org/kit.tar.xz", {"kit": "https://h.org/kit.tar.xz"}),
        ("rich==1\\\n3.0 \\\n# --hash=sha256:ab\ntqdm", {"rich": "==13.0", "tqdm": ""}),
        ("rich -Cfast=1", {"rich": ""}),
        ("https://h.org/c/noarch/six-1.16-py_0.conda#sha256:ab", {"six": "==1.16"}),
    ],
)
def test_lines(required, line, expected):
    assert required({"requirements.txt": line}) == expected


def test_options_and_includes(read):
    needs = read(
        {
            "requirements.txt": "-r more/a.txt\n-c limits.txt\n-f https://u:pw@h.org/w?token=1\n?",
            "more/a.txt": "-r ../requirements.txt\n-r ../../outside.txt\nrich",
            "limits.txt": "rich<13",
        }
    )
    assert [(r.name, str(r.evidence)) for r in needs.requirements] == [("rich", "more/a.txt:3")]
    assert [(c.name, c.spec) for c in needs.constraints] == [("rich", "<13")]
    assert [index.url for index in needs.indexes] == ["https://h.org/w"]
    assert [w.split(": ")[0] for w in needs.warnings] == [
        "more/a.txt:2",
        "requirements.txt:3",
        "requirements.txt:4",
    ]


def test_includes_stop_at_the_limit(read):
    chain = {f"{n}.txt": f"p{n}\n-r {n + 1}.txt" for n in range(50)}
    needs = read({"requirements.txt": "-r 0.txt", **chain})
    assert len(needs.requirements) == MAX_INCLUDE_DEPTH
    assert "deep" in needs.warnings[0]


def test_a_conda_file_under_any_name(read, required, stated):
    files = {
        "paper.yaml": "dependencies:\n- python=3.10\n- pytorch::pytorch=1.12.1=py3.10_cuda11.6_0\n"
        "- pytorch-scatter\n- ffmpeg\n- scipy=1.9\n- pip:\n  - lpips\n  - submodules/knn\n",
        ".gitmodules": '[submodule "k"]\n\tpath = submodules/knn\n',
    }
    assert stated(files) == {"python": "==3.10.*", "torch": "==1.12.1", "cuda": "==11.6.*"}
    assert required(files) == {"torch-scatter": "", "scipy": "==1.9.*", "lpips": ""}
    assert [p.name for p in read(files).conda_packages] == ["ffmpeg"]
    assert [p.path for p in read(files).local_packages] == ["submodules/knn"]


def test_a_file_pasted_from_a_web_page(stated):
    pasted = "```yaml\ndependencies:\xa0\n\xa0\xa0- python=3.9\n```"
    assert stated({"environment.yml": pasted}) == {"python": "==3.9.*"}


def test_an_export_from_windows_keeps_only_python_packages(read):
    packages = "vs2015_runtime=14.2=h5e5_2 xxhash=0.8.2=hcfcfb64_0 pywin32=305=py39h2_0 six=1.16.0"
    needs = read({"env.yml": "dependencies:\n" + "".join(f"- {p}\n" for p in packages.split())})
    assert {r.name: r.marker for r in needs.requirements} == {
        "pywin32": 'sys_platform == "win32"',
        "six": "",
    }
    assert needs.conda_packages == ()


@pytest.mark.parametrize(
    "files",
    [
        {
            "setup.py": "base = ['torch>=1.8']\nbase.append('rich')\nraise SystemExit\n"
            "setup(python_requires='>=3.7', install_requires=base, "
            "extras_require={'t': ['pytest']})"
        },
        {
            "setup.py": "with open('needs.txt') as f:\n  r = f.read().splitlines()\n"
            "kw = dict(python_requires='>=3.7', install_requires=r)\nsetuptools.setup(**kw)",
            "needs.txt": "torch>=1.8\nrich",
        },
        {"setup.cfg": "[options]\npython_requires = >=3.7\ninstall_requires =\n torch>=1.8\n rich"},
        {
            "pyproject.toml": '[project]\nrequires-python=">=3.7"\n'
            'dependencies=["torch>=1.8","rich"]'
        },
        {"pyproject.toml": '[tool.poetry.dependencies]\npython=">=3.7"\ntorch=">=1.8"\nrich="*"'},
        {
            "PKG-INFO": "Name: a\nRequires-Python: >=3.7\n",
            "a.egg-info/requires.txt": "torch>=1.8\nrich\n\n[test]\npytest\n",
        },
    ],
)
def test_package_metadata(read, required, stated, files):
    assert stated(files) == {"python": ">=3.7", "torch": ">=1.8"}
    assert read(files).stated("python").strength == "enforced"
    assert required(files) == {"rich": ""}


def test_poetry_ranges(required):
    files = {"pyproject.toml": '[tool.poetry.dependencies]\na="^0.11.3"\nb="~1.2.3"\nc="1.2"'}
    assert required(files) == {"a": ">=0.11.3,<0.12.0", "b": ">=1.2.3,<1.3.0", "c": "==1.2"}


def test_a_lock_file_pins_but_does_not_add(required):
    files = {
        "requirements.txt": "rich",
        "requirements-frozen.txt": "rich==13.0\nidna==3.4",
        "requirements-dev.txt": "pytest",
    }
    assert required(files) == {"rich": "==13.0"}


def test_a_dockerfile(stated):
    files = {"Dockerfile": 'ARG T="1.9.0"\nFROM pytorch/pytorch:${T}-cuda11.1-cudnn8-devel'}
    assert stated(files) == {"torch": "==1.9.0", "cuda": "==11.1.*"}


PARSER = """
def parse(name='requirements/runtime.txt'):
    with open(name) as f:
        for line in f:
            yield line.strip()
"""


@pytest.mark.parametrize(
    ("script", "torch", "where"),
    [
        ("V = '2.1.2'\nsetup(install_requires=[f'torch=={V}', 'rich'])", "==2.1.2", "setup.py:3"),
        ("setup(install_requires=['torch==%d.%d.0' % (1, 9), 'rich'])", "==1.9.0", "setup.py:2"),
        (
            "setup(install_requires=open('requirements/runtime.txt').read().splitlines())",
            ">=1.8",
            "requirements/runtime.txt:2",
        ),
        (PARSER + "setup(install_requires=list(parse()))", ">=1.8", "requirements/runtime.txt:2"),
    ],
)
def test_a_setup_script_is_followed(read, script, torch, where):
    files = {
        "setup.py": f"from setuptools import setup\n{script}",
        "requirements/runtime.txt": "rich\ntorch>=1.8",
    }
    needs = read(files)
    assert (needs.stated("torch").spec, str(needs.stated("torch").evidence)) == (torch, where)
    assert [r.name for r in needs.requirements if not r.optional] == ["rich"]


def test_a_pin_of_the_installed_torch_states_nothing(read):
    needs = read(
        {"setup.py": "import torch\nsetup(install_requires=[f'torch=={torch.__version__}'])"}
    )
    assert (needs.statements, needs.uses_torch) == ((), True)


def test_what_a_setup_script_computes_elsewhere_is_named(read):
    needs = read({"setup.py": "import tool\nsetup(install_requires=['rich', *tool.needs()])"})
    assert [r.name for r in needs.requirements] == ["rich"]
    assert needs.warnings == (
        "setup.py:2: part of install_requires is computed, and could not be read: "
        "`install` asks its build backend",
    )


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": "torch==2.1.2#cuda\nrich#logs"},
        {"requirements.txt": "\"torch==2.1.2\",\n'rich'"},
        {"requirements.txt": "- torch==2.1.2\n* `rich`"},
        {"requirements.txt": "1. torch==2.1.2\n2. rich"},
        {"environment.yml": "dependencies:\n  -pytorch=2.1.2\n  - pip:\n    -rich"},
        {"environment.yml": "dependencies:\n  - pytorch: 2.1.2\n  - rich:"},
        {"environment.yml": "dependencies:\n  - pip\npip:\n  - torch==2.1.2\n  - rich"},
    ],
)
def test_slips_keep_their_pins(stated, required, files):
    assert (stated(files), required(files)) == ({"torch": "==2.1.2"}, {"rich": ""})


@pytest.mark.parametrize("line", ["-python=3.10", "- python: 3.10", "- python=3.10"])
def test_python_in_a_conda_file_however_it_is_listed(stated, line):
    assert stated({"environment.yml": f"dependencies:\n  - numpy\n  {line}"}) == {
        "python": "==3.10.*"
    }


def test_an_item_of_a_conda_file_that_is_no_package_is_named(read):
    text = "dependencies:\n- tools: [a]\n- pip:\n  - rich: 13\n  - tqdm"
    needs = read({"environment.yml": text})
    assert [w.split(": ")[0] for w in needs.warnings] == ["environment.yml:2", "environment.yml:4"]


def test_pins_for_different_pythons_keep_their_markers(read):
    lines = 'torch==1.13.1; python_version < "3.11"\ntorch==2.1.2; python_version >= "3.11"'
    needs = read({"requirements.txt": lines})
    assert [(s.spec, s.marker) for s in needs.statements] == [
        ("==1.13.1", 'python_version < "3.11"'),
        ("==2.1.2", 'python_version >= "3.11"'),
    ]
    assert needs.warnings == ()


def test_a_conda_package_keeps_its_channel_and_spelling(read):
    text = "channels: [dglteam, defaults]\ndependencies:\n- kit-cuda11.1\n- bioconda::ffmpeg"
    assert [(p.conda_name, p.channel) for p in read({"env.yml": text}).conda_packages] == [
        ("kit-cuda11.1", "dglteam,defaults"),
        ("ffmpeg", "bioconda"),
    ]


def test_a_git_requirement_stays_editable(read):
    (kit,) = read({"requirements.txt": "-e git+https://h.org/a/kit.git@v1#egg=kit"}).requirements
    assert (kit.url, kit.editable) == ("git+https://h.org/a/kit.git@v1", True)


def test_an_extra_is_required_when_the_user_asks_for_it(make_repo):
    tree = Tree(make_repo({"setup.py": "setup(extras_require={'Dev': ['rich'], 'b': ['tqdm']})"}))
    needs = read_needs(tree, extras=["dev"])[0]
    assert needs.extras == ("b", "dev")
    assert [(r.name, r.optional, r.in_extras) for r in needs.requirements] == [
        ("rich", False, ("dev",)),
        ("tqdm", True, ("b",)),
    ]


def test_a_subprojects_packages_count_only_for_its_own_entries(make_repo):
    files = {
        "requirements.txt": "rich",
        "det/requirements.txt": "lvis\ntorch==1.9.0",
        "det/a.py": "",
    }
    tree = Tree(make_repo(files | {"det/README.md": "## Install\n`pip install mmcv`"}))
    alone, both = read_needs(tree)[0], read_needs(tree, entries=["det/tools/train.py"])[0]
    assert ([r.name for r in alone.requirements], alone.subprojects) == (["rich"], ("det",))
    assert (alone.statements, both.stated("torch").spec) == ((), "==1.9.0")
    assert [r.name for r in both.requirements if not r.optional] == ["rich", "lvis", "mmcv"]


def test_a_package_alone_is_what_it_declares(make_repo):
    script = "setup(name='Kit', install_requires=['rich'], extras_require={'a': ['tqdm']})"
    name, requirements = read_package(
        Tree(make_repo({"setup.py": script, "requirements.txt": "idna"})), "."
    )
    assert (name, [r.name for r in requirements]) == ("kit", ["rich"])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_name_that_is_not_utf_8(make_repo):
    root = make_repo({"requirements.txt": "rich"})
    named = root / os.fsdecode(b"requirements-\xe9.txt")
    named.write_text("torch==2.1.2\ntqdm")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "a"]):
        identity = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
        subprocess.run(["git", "-C", root, *identity, *arguments], check=True, capture_output=True)
    assert [r.name for r in scan(root).needs.requirements] == ["rich"]
    with pytest.raises(InputError, match=r"requirements-\\xe9\.txt.*UTF-8"):
        scan(named)


def test_a_list_of_what_building_needs_is_read_and_its_name_is_no_package(required):
    script = PARSER + "setup(setup_requires=parse('requirements/build.txt'))"
    assert required({"setup.py": script, "requirements/build.txt": "cython<3"}).keys() == {"cython"}


def test_what_a_setup_script_lists_for_one_platform_gets_a_marker(read):
    script = (
        "import os\nsetup(install_requires=['rich', 'colorama' if os.name == 'nt' else 'triton'])"
    )
    assert {r.name: r.marker for r in read({"setup.py": script}).requirements} == {
        "rich": "",
        "triton": 'sys_platform != "win32"',
        "colorama": 'sys_platform == "win32"',
    }
