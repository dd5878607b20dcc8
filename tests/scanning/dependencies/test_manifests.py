"""What a README may add to a manifest, and which of its steps are not meant for this machine."""

import pytest

import envsolve
from envsolve.scanning import scan

MANIFEST = """[build-system]
requires = ["setuptools"]
[project]
name = "paper"
dependencies = ["torch", "transformers>=4.50,<5"]
"""
INSTALL = "```\npip install -e .\n```\n"


@pytest.fixture
def needs(make_repo):
    def read(text, files=()):
        base = {"pyproject.toml": MANIFEST, "train.py": "import torch"}
        readme = {"README.md": f"# Paper\n## Installation\n{text}\n"}
        return scan(make_repo(base | readme | dict(files))).needs

    return read


def added(needs):
    return {r.name for r in needs.requirements if not r.optional} - {"transformers"}


@pytest.mark.parametrize(
    "text",
    [
        "<details><summary>For Ascend NPU users</summary>\n\n#### Step 2\n`pip install rich`",
        "For Hopper GPUs, install the faster kernels.\n```\npip install rich\n```",
        "### RTX 5090\n```\npip install rich\n```",
        "```\ngit clone https://example.org/a/flash-attention\ncd flash-attention/hopper\n"
        "python setup.py install\n```",
        "```\npip install rich  # for the gaussian head\n```",
        "To speed up decoding:\n```\npip install rich\n```",
        "Please do not run `pip install rich`, which breaks the model.",
        "We use our own copy instead of `pip install rich`.",
        "This is not recommended:\n```\npip install rich\n```",
        "On macOS, install this too.\n```\npip install rich\n```",
    ],
)
def test_a_conditional_step_adds_nothing(needs, text):
    assert added(needs(INSTALL + text)) == set()


@pytest.mark.parametrize(
    "text",
    [
        "```\npip install rich\n```",
        "For training, also run:\n```\npip install rich\n```",
        "It was tested on an H100.\n```\npip install rich\n```",
        "For Ampere and Hopper GPUs:\n```\npip install rich\n```",
        "On macOS, MPS was tested with PyTorch 2.3.\n```\npip install rich\n```",
        "```\npip install rich  # on macOS use quotes\n```",
        "Do not use conda. Run `pip install rich`.",
        "<details><summary>For NPU users</summary>\n\n#### Step\nSee above.</details>\n\n"
        "```\npip install rich\n```",
    ],
)
def test_an_unconditional_step_adds_its_package(needs, text):
    assert added(needs(INSTALL + text)) == {"rich"}


def test_a_conditional_step_is_done_for_an_entry_that_needs_it(needs):
    text = INSTALL + "To speed up decoding:\n```\npip install xformers==0.0.28\n```"
    assert added(needs(text, {"train.py": "import xformers"})) == {"xformers"}


def test_a_clone_does_not_replace_the_manifests_range(needs):
    found = needs(INSTALL + "```\npip install git+https://example.org/hf/transformers\n```")
    assert [(r.spec, r.url) for r in found.requirements] == [(">=4.50,<5", "")]
    assert "following >=4.50,<5 (pyproject.toml:5), though README.md:7" in found.warnings[0]


def test_an_optional_index_is_used_only_for_a_package_that_is_needed(needs):
    files = {
        "Dockerfile": "RUN pip install transformers -i https://mirror.example.org/simple",
        "requirements/ascend.txt": "--extra-index-url https://npu.example.org\ntriton-ascend",
        "requirements/fast.txt": "--extra-index-url https://kit.example.org\nkit",
    }
    assert needs(INSTALL, files).indexes == ()
    used = needs(INSTALL, files | {"train.py": "import kit"}).indexes
    assert [index.url for index in used] == ["https://kit.example.org"]


def test_a_list_that_contradicts_the_manifest_counts_only_if_the_docs_name_it(needs):
    files = {"requirements.txt": "transformers==4.30.0\nrich"}
    found = needs(INSTALL, files)
    assert (added(found), found.requirements[0].spec) == (set(), ">=4.50,<5")
    assert found.warnings[0].startswith("requirements.txt is not followed")
    assert added(needs("`pip install -r requirements.txt`", files)) == {"rich"}


def test_a_package_for_apple_is_not_built_and_a_crate_comes_as_its_wheel(needs):
    files = {
        f"{folder}/pyproject.toml": f'[project]\nname = "{folder}"\n'
        for folder in ("paper_mlx", "codec")
    }
    found = needs(INSTALL + "`pip install paper_mlx codec`", files | {"codec/Cargo.toml": ""})
    assert ([p.path for p in found.local_packages], added(found)) == (["."], {"codec"})


@pytest.mark.parametrize(
    ("table", "command", "installed"),
    [
        ("", "uv sync", []),
        ("[tool.uv]\npackage = true", "uv sync", ["."]),
        ("[build-system]", "uv sync", ["."]),
        ("[tool.poetry]\npackage-mode = false", "poetry install", []),
        ("[build-system]", "poetry install --no-root", []),
    ],
)
def test_a_project_that_is_no_package_is_not_installed(needs, table, command, installed):
    manifest = f'[project]\nname = "paper"\ndependencies = ["rich"]\n{table}'
    found = needs(f"```\n{command}\n```", {"pyproject.toml": manifest})
    assert ([p.path for p in found.local_packages], added(found)) == (installed, {"rich"})


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        ("uv sync --extra cpu\nuv sync --extra cu126\nuv sync --extra cu128", {"rich"}),
        ("pip install .\npip install .[cu126]", {"rich"}),
        ("pip install .\npip install .[plots]", set()),
        (r"pip install -e .\[plots\]", {"seaborn"}),
        ("uv sync --group=logs", {"wandb"}),
        ("uv sync --all-extras", {"rich", "tqdm", "seaborn", "wandb"}),
    ],
)
def test_which_extras_are_installed(needs, commands, expected):
    manifest = f"""{MANIFEST}[project.optional-dependencies]
cpu = ["fire"]
cu126 = ["rich"]
cu128 = ["tqdm"]
plots = ["seaborn"]
dev = ["pytest"]
[dependency-groups]
logs = ["wandb"]
"""
    assert added(needs(f"```\n{commands}\n```", {"pyproject.toml": manifest})) == expected


def test_requirements_that_are_looked_up_in_a_table_are_read(required):
    script = r"""import re
from setuptools import setup
lines = ["rich>=13", "trl[vllm]==0.18.0", "pytest"]
table = {b: a for a, b in (re.findall(r"^(([\w-]+)(?:\[.+\])?(?:[<>=].*)?)$", x)[0] for x in lines)}
setup(name="paper", install_requires=[table["rich"], table["trl"]])
"""
    assert required({"setup.py": script}) == {"rich": ">=13", "trl": "==0.18.0"}


def test_a_package_is_marked_if_its_requirements_cannot_be_read(read):
    script = "import kit, setuptools\nsetuptools.setup(name='a', install_requires=kit.needs())"
    assert read({"setup.py": script}).computed == (".",)


@pytest.mark.parametrize(
    "text",
    [
        "When using the larger models, run `pip install rich`.",
        "### From git (alternative)\n```\npip install rich\n```",
        "That is all that the model needs. To also run the tools, which draw real pictures, add\n"
        "their packages to the same environment:\n```\npip install rich\n```",
        "```\nbash start-cpu.sh\n```",
    ],
)
def test_more_steps_that_are_not_for_everyone(needs, text):
    assert added(needs(INSTALL + text, {"start-cpu.sh": "pip install rich"})) == set()


def test_an_index_for_the_cpu_is_not_used(needs):
    lines = [f"pip install kit -i https://example.org/whl/{end}" for end in ("cu121", "cpu")]
    found = needs("```\n" + "\n".join(lines) + "\n```")
    assert [index.url for index in found.indexes] == ["https://example.org/whl/cu121"]


def test_the_manifest_of_the_package_that_holds_the_entry_is_read(make_repo):
    files = {f"{name}/pyproject.toml": MANIFEST.replace("paper", name) for name in ("core", "big")}
    files["big/pyproject.toml"] = files["big/pyproject.toml"].replace('"torch"', '"rich"')
    files |= {"big/train.py": "", "README.md": "## Usage\n```\npython big/train.py\n```"}
    assert added(scan(make_repo(files)).needs) == {"rich"}


def test_listed_programs_are_asked_of_conda(needs):
    found = needs("- clang>=18\n- ffmpeg\n" + INSTALL)
    assert [(r.name, r.optional) for r in found.conda_packages] == [
        ("clang", False),
        ("ffmpeg", False),
    ]


def test_a_submodule_that_holds_a_dependency_file_is_fetched(make_repo):
    module = '[submodule "kit"]\npath = 3rdparty/kit\nurl = https://example.org/kit'
    files = {".gitmodules": module, "requirements.txt": "-r 3rdparty/kit/requirements.txt"}
    assert [s.needed for s in scan(make_repo(files | {"train.py": ""})).builds.submodules] == [True]


def test_a_dockerfile_that_is_the_only_guide_has_its_preparations_listed(needs):
    docker = "RUN apt-get install -y hmmer && uv sync\nRUN uv run make_tables"
    manifest = MANIFEST + '[project.scripts]\nmake_tables = "tables:main"'
    files = {"Dockerfile": docker, "tables.py": "", "pyproject.toml": manifest}

    def listed(text):
        return [c.reason for c in needs(text, files).commands if c.reason and not c.optional]

    assert listed("### Docker\n`docker run paper`") == ["system", "script"]
    assert listed(INSTALL + "### Docker\n`docker run paper`") == []


def test_neither_an_installer_nor_the_repos_own_nightly_is_a_requirement(needs):
    assert added(needs("```\npip install -U uv paper-nightly\n```")) == set()


def test_a_pinned_item_that_no_table_knows_counts_if_the_code_imports_it(needs):
    found = needs("- FastKit==0.1.1\n- Other==2.0", {"train.py": "import FastKit"})
    assert added(found) == {"fastkit"}


def test_the_manifest_of_an_installed_subfolder_outranks_prose_too(make_repo):
    readme = "## Install\n`pip install ./core`\n\nTo enable plots:\n```\npip install rich\n```"
    files = {"core/pyproject.toml": MANIFEST, "README.md": readme, "train.py": ""}
    assert added(scan(make_repo(files)).needs) == set()


@pytest.mark.parametrize(
    "text", ["We tested it on Python 3.11.", "Python 3.9+\n```\nconda create -n a python=3.11\n```"]
)
def test_the_python_that_the_authors_use_is_preferred_within_the_manifests_range(needs, text):
    files = {"pyproject.toml": MANIFEST + 'requires-python = ">=3.9"'}
    assert needs(text, files).stated("python").spec == "==3.11.*"


def test_a_program_from_conda_is_not_the_module_of_its_name(make_repo):
    listed = "dependencies:\n  - openslide\n  - pip:\n    - openslide-python\n"
    needs = envsolve.scan(make_repo({"env.yml": listed, "main.py": "import openslide\n"})).needs
    assert [r.name for r in needs.requirements] == ["openslide-python"]
    assert [r.name for r in needs.conda_packages] == ["openslide"]
