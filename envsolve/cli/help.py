"""`--help`: options in groups, examples, and lines that break only between words.

Typer groups options only through rich, which is slow to import. A command's docstring ends with
its examples, and an option names its group in `rich_help_panel`.
"""

import inspect
import itertools
import shutil
from typing import Any

from typer.core import TyperCommand, TyperGroup

from envsolve.cli.common import print_json
from envsolve.setup.terminal import wrapped

_WIDEST = 100
_NAME_COLUMN = 22  # a longer name gets a line to itself

Rows = list[tuple[str, str]]


# Contexts and formatters are click's or typer's own, by typer's version, and it exports neither.
class Command(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        formatter.write(_page(self, ctx, {}))


class Group(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, Rows] = {}
        for name, command in self.commands.items():
            summary = (command.help or "").partition("\n")[0]
            groups.setdefault(_group_of(command) or "Commands", []).append((name, summary))
        formatter.write(_page(self, ctx, groups))

    def invoke(self, ctx: Any) -> Any:
        """Run a command. With --json, a mistake in the command line is a JSON object too."""
        as_json = "--json" in itertools.takewhile(lambda word: word != "--", ctx.args)
        try:
            return super().invoke(ctx)
        except Exception as error:
            if as_json and hasattr(error, "format_message"):
                print_json({"error": error.format_message(), "hint": "See --help."})
            raise


def _group_of(item: object) -> str:
    title = getattr(item, "rich_help_panel", None)
    return title if isinstance(title, str) else ""


def _page(command: Command | Group, ctx: Any, commands: dict[str, Rows]) -> str:
    width = min(shutil.get_terminal_size().columns, _WIDEST)
    usage = " ".join(["Usage:", ctx.command_path, *command.collect_usage_pieces(ctx)])
    about, _, examples = inspect.cleandoc(command.help or "").partition("\n\nExamples:\n")
    blocks = [wrapped(usage, width)]
    blocks += [wrapped(" ".join(text.split()), width, "") for text in about.split("\n\n")]
    blocks.append(f"Examples:\n{examples}")  # not wrapped, so that they can be pasted
    groups = commands | _parameters(command, ctx)
    lengths = [len(name) for rows in groups.values() for name, _ in rows]
    column = max(length for length in lengths if length <= _NAME_COLUMN)
    for title, rows in groups.items():
        lines = [_row(name, text, column, width) for name, text in rows]
        blocks.append("\n".join([f"{title}:", *lines]))
    return "\n\n".join(blocks)


def _parameters(command: Command | Group, ctx: Any) -> dict[str, Rows]:
    groups: dict[str, Rows] = {}
    ungrouped: Rows = []
    for parameter in command.get_params(ctx):
        row = parameter.get_help_record(ctx)
        title = "Arguments" if parameter.param_type_name == "argument" else _group_of(parameter)
        if row and title:
            groups.setdefault(title, []).append(row)
        elif row:
            ungrouped.append(row)
    return groups | {"Options": ungrouped}


def _row(name: str, text: str, column: int, width: int) -> str:
    indent = " " * (column + 4)
    if len(name) > column:
        return f"{wrapped(f'  {name}', width)}\n{wrapped(indent + text, width, indent)}"
    return wrapped(f"  {name:{column}}  {text}", width, indent)
