"""Where pip, uv, conda or setuptools give a line a meaning that is easy to miss."""

import pytest


def readme(*commands):
    return {"README.md": "# Demo\n## Install\n```\n" + "\n".join(commands) + "\n```\n"}


@pytest.mark.parametrize(
    "command",
    [
        "pip install --root-user-action ignore rich --exists-action w",
        "pip install rich --extra-index https://h.org/simple",
        "uv pip install --link-mode copy --prerelease allow -P tqdm rich",
        "micromamba -y install --channel-priority strict -cconda-forge rich",
        "pip install -Urmore.txt",
        "uv pip install --requirements more.txt",
    ],
)
def test_an_options_value_is_no_package(read, command):
    needs = read(readme(command) | {"more.txt": "rich"})
    assert [(r.name, r.optional) for r in needs.requirements] == [("rich", False)]
    assert needs.conda_packages == ()
    assert [i.url for i in needs.indexes] == ["https://h.org/simple"] * ("h.org" in command)


def test_uvs_torch_backend_names_a_cuda(stated):
    assert stated(readme("uv pip install torch --torch-backend cu126")) == {"cuda": "==12.6.*"}


def test_a_commands_constraints_limit_and_what_they_include_is_installed(read):
    files = {"limits.txt": "idna<3\n-r more.txt", "more.txt": "tqdm"}
    needs = read(readme("pip install -c limits.txt rich") | files)
    assert [(c.name, c.spec) for c in needs.constraints] == [("idna", "<3")]
    assert {r.name for r in needs.requirements if not r.optional} == {"rich", "tqdm"}


def test_a_list_that_also_serves_as_constraints_is_still_installed(required):
    files = readme("pip install -c requirements.txt tqdm") | {"requirements.txt": "rich<13"}
    assert required(files) == {"rich": "<13", "tqdm": ""}


EXTRAS = {"all": ["demo[Train_GPU]"], "train-gpu": ["rich"], "plot": ["tqdm"], "dev": ["black"]}
LINES = "".join(f"{name} = {values}\n" for name, values in EXTRAS.items())
CFG = "".join(f"{name} = {values[0]}\n" for name, values in EXTRAS.items())


@pytest.mark.parametrize(
    "package",
    [
        {"setup.py": f"more = {EXTRAS}\nsetup(name='demo', extras_require=more)"},
        {"setup.py": "", "setup.cfg": f"[metadata]\nname = demo\n[options.extras_require]\n{CFG}"},
        {"pyproject.toml": f"[project]\nname = 'demo'\n[project.optional-dependencies]\n{LINES}"},
    ],
)
@pytest.mark.parametrize(
    ("asking", "expected"),
    [
        (readme('pip install -e ".[all,dev]"'), {"rich"}),
        (readme("pip install -e.[plot]"), {"tqdm"}),
        ({"requirements.txt": "-e .[plot, train_gpu]"}, {"rich", "tqdm"}),
        (readme("# optional", "pip install .[all]"), set()),
        (readme("pip install demo", "pip install demo[all]"), set()),
    ],
)
def test_the_extras_that_are_asked_for_are_required(required, package, asking, expected):
    assert required(package | asking).keys() == expected


def test_an_extra_that_is_only_a_marker_is_required_where_that_holds(read):
    script = """setup(extras_require={':python_version<"3.8"': ['rich']})"""
    (rich,) = read({"setup.py": script}).requirements
    assert (rich.marker, rich.optional) == ('python_version < "3.8"', False)


@pytest.mark.parametrize(
    "options",
    [
        "install_requires = rich; tqdm",
        "install-requires = file: a.txt, b.txt",
        "install_requires = rich; python_version > '3'\nsetup_requires = tqdm>=4; wheel",
    ],
)
def test_the_lists_of_setup_cfg(required, options):
    files = {"setup.cfg": f"[options]\n{options}", "a.txt": "rich", "b.txt": "tqdm"}
    assert required(files) == {"rich": "", "tqdm": ""}


def test_uvs_sources_say_where_a_package_comes_from(read):
    project = """[project]
dependencies = ["My_Kit>=1; os_name == 'posix'", "ops", "rich"]
[tool.uv]
constraint-dependencies = ["idna<3"]
[tool.uv.sources]
my-kit = { git = "https://h.org/a/b", tag = "v1", subdirectory = "kit" }
ops = [{ path = "native" }]
rich = { index = "ours" }
"""
    needs = read({"pyproject.toml": project, "native/setup.py": ""})
    assert [(r.name, r.url, r.marker) for r in needs.requirements] == [
        ("my-kit", "git+https://h.org/a/b@v1#subdirectory=kit", 'os_name == "posix"'),
        ("rich", "", ""),
    ]
    assert [p.path for p in needs.local_packages] == ["native"]
    assert [(c.name, c.spec) for c in needs.constraints] == [("idna", "<3")]


def test_a_caret_keeps_its_prerelease(required):
    files = {"pyproject.toml": '[tool.poetry.dependencies]\nrich = "^1.2.0rc1"'}
    assert required(files) == {"rich": ">=1.2.0rc1,<2.0.0"}


def test_a_torch_for_another_system_does_not_count(stated):
    lines = "torch==1.7.0; os_name == 'nt'\ntorch==1.9.0; os_name != 'nt'"
    assert stated({"requirements.txt": lines}) == {"torch": "==1.9.0"}


@pytest.mark.parametrize(
    ("line", "spec"),
    [
        ("scipy=1.9", "==1.9.*"),
        ("scipy 1.9", "==1.9"),
        ("scipy=1.9=py38_0", "==1.9"),
        ("scipy 1.9.* py38*", "==1.9.*"),
        ("scipy[version='>=1.9,<2', build=py38*]", ">=1.9,<2"),
        ("sel(linux): scipy>=1.9", ">=1.9"),
        ("sel(osx): scipy", None),
    ],
)
def test_condas_match_specs(required, line, spec):
    assert required({"environment.yml": f"dependencies:\n- {line}"}).get("scipy") == spec
