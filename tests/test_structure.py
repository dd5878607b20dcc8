"""The direction of imports, and what the probe may use."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import envsolve
from envsolve.model import programs
from envsolve.probe.confinement import confined

PACKAGE = Path(envsolve.__file__).parent
# A package may import those before it. The order within a layer holds too, so there is no cycle.
ORDER = """probe model index kb host scanning solver output locking planning setup repair api
packages cli""".split()  # noqa: SIM905
APART = {"host": "scanning", "planning": "setup"}  # the second does not need the first


def imports(path):
    """The full name of everything that a file imports."""
    package = path.relative_to(PACKAGE.parent).parent.parts
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else ()
            base = ".".join(filter(None, (*start, node.module)))
            yield from (f"{base}.{alias.name}" for alias in node.names)


def test_every_module_is_in_one_of_the_packages():
    names = {path.relative_to(PACKAGE).parts[0] for path in PACKAGE.rglob("*.py")}
    assert names == {*ORDER, "__init__.py", "__main__.py"}


@pytest.mark.parametrize("package", ORDER)
def test_imports_run_in_one_direction(package):
    allowed = {*ORDER[: ORDER.index(package) + 1], "__version__"}
    allowed -= {first for first, second in APART.items() if second == package}
    upward = [
        f"{path.relative_to(PACKAGE)} imports {name}"
        for path in (PACKAGE / package).rglob("*.py")
        for name in imports(path)
        if name.startswith("envsolve.") and name.split(".")[1] not in allowed
    ]
    assert upward == []


def test_the_probe_needs_only_the_standard_library_and_the_syntax_of_python_3_6():
    for path in (PACKAGE / "probe").rglob("*.py"):
        tree = ast.parse(path.read_bytes(), feature_version=(3, 6))
        # It goes by another name in an environment, so it imports its own modules relatively.
        full = [n.module for n in ast.walk(tree) if isinstance(n, ast.ImportFrom) and not n.level]
        assert not [name for name in full if name.startswith("envsolve")], path
        if "restored" not in path.parts:  # those wrap the packages whose names they restore
            tops = {name.split(".")[0] for name in imports(path)}
            assert tops - sys.stdlib_module_names <= {"envsolve", "torch"}, path


@pytest.mark.skipif(
    programs.capture(["python3.6", "-V"]).code != 0, reason="needs python3.6 on PATH"
)
def test_the_probe_checks_a_script_on_python_3_6(make_repo, tmp_path):
    repo = make_repo({"train.py": "import os\nopen('made', 'w')\nimport absent\n"})
    start = tmp_path / "answers/0.json"
    start.parent.mkdir()
    start.write_text(
        '{"entry": "train.py", "folder": ".", "module": "", "python_path": [], "later": []}'
    )
    probe = shutil.copytree(PACKAGE / "probe", tmp_path / "probe")
    needing_more = ("inspect_torch", "restored", "trial")
    modules = [path.relative_to(tmp_path).with_suffix("") for path in probe.rglob("*.py")]
    names = [".".join(path.parts) for path in modules if path.parts[1] not in needing_more]
    code = f"import {', '.join(names)}, probe.restored"
    env = dict.fromkeys(("ENVSOLVE_NOTES", "ENVSOLVE_ROOT", "TORCH_EXTENSIONS_DIR"), "absent")
    subprocess.run(["python3.6", "-Bc", code], cwd=tmp_path, env=os.environ | env, check=True)
    command = ["python3.6", probe / "launch.py", "start", repo, 60, start]
    subprocess.run(confined(command, [start.parent], [repo], probe), check=True)
    assert "No module named 'absent'" in start.with_suffix(".answer").read_text()
    assert not (repo / "made").exists()
