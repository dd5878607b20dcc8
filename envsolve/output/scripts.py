"""Filling in the templates of scripts and images, with filters that keep a repo's text as text."""

import codecs
import json
import posixpath
import re
import shlex
from functools import cache
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from msgspec.structs import replace

from envsolve.kb import Knowledge
from envsolve.model import private, runner
from envsolve.model.errors import InputError
from envsolve.model.files import data_dir
from envsolve.model.plan import Plan, Recipe
from envsolve.model.target import conda_compilers
from envsolve.model.versions import parse
from envsolve.output import ignores
from envsolve.output.record import MARK

if TYPE_CHECKING:
    import jinja2

# All that entering may change: leaving restores these, and the bare Python is given them.
_VARIABLES = """
PATH PYTHONHOME PYTHONPATH PYTHONNOUSERSITE VIRTUAL_ENV CONDA_PREFIX PIP_CONSTRAINT UV_CONSTRAINT
CC CXX LDSHARED LDCXXSHARED CONDA_BUILD_SYSROOT CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CMAKE_ARGS CPATH
LIBRARY_PATH LD_LIBRARY_PATH TORCH_EXTENSIONS_DIR MAX_JOBS CUDA_HOME CUDA_PATH CUDACXX CUDAHOSTCXX
CUDAToolkit_ROOT PYTORCH_NVCC NVCC_CCBIN NVCC_PREPEND_FLAGS NVCC_APPEND_FLAGS CUDA_ROOT
CUDA_INC_PATH INCLUDE LIB MSSdk VSLANG CMAKE_GENERATOR
""".split()  # noqa: SIM905


def files(plan: Plan, repo: Path, out: Path, kb: Knowledge) -> dict[str, bytes]:
    """Return the scripts and image definitions of a plan, given as `out` stores it."""
    inside = PurePosixPath(out.relative_to(repo).as_posix()) if out.is_relative_to(repo) else None
    values = _values(plan, kb) | {"outside": inside is None}
    folder = inside or PurePosixPath(".envsolve")
    if plan.platform == "win-64":
        found = _for_windows(plan, folder, kb, values)
    else:
        found = _for_linux(plan, folder, ignores.image_rules(repo, inside), values)
    return found | ignores.dockerignore(repo, inside)


def _values(plan: Plan, kb: Knowledge) -> dict[str, object]:
    """Return what the templates of both platforms are told."""
    recipe = plan.recipe
    return {
        "plan": plan,
        "recipe": _with_tool_paths(plan),
        "header": header(plan),
        "cuda": plan.toolkit and kb.layout(plan.toolkit, plan.platform, plan.python, recipe.conda),
        "runner": runner,
        "libraries": [name + spec for name, spec in runner.LIBRARIES.items()],
        "toolchain": plan.toolchain_line(),
        "identity": plan.identity(),
        "builds": bool(recipe.installs or recipe.jit or recipe.jit_files),
        "variables": dict.fromkeys((*_VARIABLES, *plan.env)),
        "python_path": [posixpath.normpath(f"{plan.repo}/{path}") for path in recipe.python_path],
    }


def _for_linux(
    plan: Plan, folder: PurePosixPath, image_rules: list[str], shared: dict[str, object]
) -> dict[str, bytes]:
    recipe = plan.recipe
    conda = recipe.manager == "conda"
    tests = ignores.find_tests(image_rules)
    values = shared | {
        "compilers": conda_compilers(plan.platform),
        "base_image": "condaforge/miniforge3:25.3.1-0" if conda else f"python:{plan.python}",
        "uses_system": bool(recipe.system_python or recipe.system_cuda or recipe.system_cxx),
        "old_python": not conda and parse(plan.python).release < runner.OLDEST_PYTHON,
        "inside": f"/repo/{folder}",
        "folder": _apptainer_word(str(folder)),
        "repo_tests": [f"-regex {_apptainer_word(regex)} {action} -o" for regex, action in tests],
        "plan_names": " -o ".join(f"-name {_apptainer_word(name)}" for name in ignores.FOR_SETUP),
    }
    names = ("setup.sh", "env.sh", "Dockerfile", "apptainer.def")
    return {name: _render(name, values) for name in names}


def _for_windows(
    plan: Plan, folder: PurePosixPath, kb: Knowledge, shared: dict[str, object]
) -> dict[str, bytes]:
    values = shared | {
        "release": kb.compiler("msvc", plan.toolchain.msvc or "0"),
        "spans": [{"first": first, "stop": stop} for first, stop in plan.recipe.msvc_spans],
        "mark": MARK,
    }
    found = {}
    # Without the byte order mark, Windows PowerShell reads a script in the system's code page.
    for name in ("setup.ps1", "env.ps1"):
        found[name] = codecs.BOM_UTF8 + _render(name, values)
    for name in ("setup.bat", "env.bat"):
        found[name] = _render(name, values).replace(b"\n", b"\r\n")
    return found | {"Dockerfile": _render("windows/Dockerfile", values | {"inside": str(folder)})}


def _apptainer_word(text: str) -> str:
    """A shell word in which Apptainer finds no `{{ ARGUMENT }}` and no `%section`."""
    return re.sub(r"[{\n]", r"\g<0>''", shlex.quote(text))


def header(plan: Plan) -> str:
    """Two comment lines, for any format in which `#` starts one."""
    named = [f"./{plan.named_file}"] if plan.named_file else []
    command = " ".join(shlex.join(("envsolve", "resolve", *named, *plan.flags)).split())
    return f"# {MARK}; edits here are lost when it is run again:\n#   {command}"


class ToolPath(str):
    """The path of an installed tool in the user's home or in the repo, as a stored plan has it."""

    at_home: bool
    rest: str  # the way on from the home folder, or else from the written folder


def _with_tool_paths(plan: Plan) -> Recipe:
    tools = {}
    for key in private.TOOLS:
        tool = ToolPath(getattr(plan.recipe, key))
        if tool.startswith((private.HOME, private.ROOT)):
            tool.at_home = tool.startswith(private.HOME)
            tool.rest = tool.removeprefix(private.HOME).replace(private.ROOT, f"/{plan.repo}", 1)
            tools[key] = tool
    return replace(plan.recipe, **tools)


def _shell_word(text: str) -> str:
    if isinstance(text, ToolPath):
        start = "$HOME" if text.at_home else "$_envsolve_out"
        return f'"{start}"{shlex.quote(text.rest)}'
    return shlex.quote(text)


def powershell_string(text: str) -> str:
    """A PowerShell string that expands nothing. PowerShell takes curly quotes for quotes too."""
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", text) + "'"


def _powershell_word(text: str) -> str:
    """As `powershell_string`, but the path of a tool starts at a folder that the script knows."""
    if isinstance(text, ToolPath):
        start = "$HOME" if text.at_home else "$PSScriptRoot"
        return f"({start} + {powershell_string(text.rest)})"
    return powershell_string(text)


def _identifier(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise InputError(f"{name!r} cannot be the name of a variable", "Rename it in the repo.")
    return name


@cache
def _templates() -> "jinja2.Environment":
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(data_dir("templates")),
        bytecode_cache=jinja2.FileSystemBytecodeCache(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
        comment_start_string="{##",  # bash has `${#name}`
        comment_end_string="##}",
    )
    templates.filters.update(
        sh=_shell_word, ps=_powershell_word, json=json.dumps, identifier=_identifier
    )
    return templates


def _render(name: str, values: dict[str, object]) -> bytes:
    return _templates().get_template(f"{name}.j2").render(values).encode()
