"""Filling in a template, with the filters that keep text from a repo as text."""

import json
import re
import shlex
from functools import cache
from typing import TYPE_CHECKING

from msgspec.structs import replace

from envsolve.kb import layout
from envsolve.model import private
from envsolve.model.errors import InputError
from envsolve.model.files import data_dir
from envsolve.model.plan import Plan, Recipe
from envsolve.output.record import MARK as MARK

if TYPE_CHECKING:
    import jinja2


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


def _identifier(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise InputError(f"{name!r} cannot be the name of a variable", "Rename it in the repo.")
    return name


@cache
def environment() -> "jinja2.Environment":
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
    templates.filters.update(sh=_shell_word, json=json.dumps, identifier=_identifier)
    return templates


def render(name: str, plan: Plan, **values: object) -> bytes:
    template = environment().get_template(f"{name}.j2")
    cuda = plan.toolkit and layout.of(plan.toolkit, plan.platform, plan.python, plan.recipe.conda)
    return template.render(
        cuda=cuda, plan=plan, recipe=_with_tool_paths(plan), header=header(plan), **values
    ).encode()
