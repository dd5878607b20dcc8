"""Filling in a template, with the filters that keep text from a repo as text."""

import json
import re
import shlex
from functools import cache
from typing import TYPE_CHECKING

from envsolve import layout
from envsolve.errors import InputError
from envsolve.files import data_dir
from envsolve.output.record import MARK as MARK
from envsolve.plan import Plan

if TYPE_CHECKING:
    import jinja2


def header(plan: Plan) -> str:
    """Two comment lines, for any format in which `#` starts one."""
    named = [f"./{plan.named_file}"] if plan.named_file else []
    command = " ".join(shlex.join(("envsolve", "resolve", *named, *plan.flags)).split())
    return f"# {MARK}; edits here are lost when it is run again:\n#   {command}"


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
    templates.filters.update(sh=shlex.quote, json=json.dumps, identifier=_identifier)
    return templates


def render(name: str, plan: Plan, **values: object) -> bytes:
    template = environment().get_template(f"{name}.j2")
    cuda = plan.toolkit and layout.of(plan.toolkit, plan.platform, plan.python, plan.recipe.conda)
    return template.render(
        cuda=cuda, plan=plan, recipe=plan.recipe, header=header(plan), **values
    ).encode()
