"""Reading envsolve.json."""

import os
from pathlib import Path

import msgspec
from msgspec.structs import replace

from envsolve.model import migrations, private
from envsolve.model.errors import InputError
from envsolve.model.files import decode
from envsolve.model.plan import Plan

PLAN_FILE = "envsolve.json"


class NewerFormat(InputError):
    """A later release wrote the plan, so it is neither read nor replaced."""


def read(folder: Path) -> Plan:
    """The plan in a written folder, with this machine's logins and paths."""
    path = folder / PLAN_FILE
    private.read(folder)  # if that file is damaged, the error names it and not the plan
    try:
        data = msgspec.json.decode(decode(path.read_bytes()), type=dict)
        if data.get("format", 1) != 1:
            raise NewerFormat(f"{path} has format {data['format']}", "Upgrade envsolve to read it.")
        migrations.tag_builds(data)
        msgspec.convert(data, Plan)  # before its keys are relied on
        plan = migrations.plan(msgspec.convert(private.revealed_plan(data, folder), Plan), data)
    except (msgspec.MsgspecError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: {error}", "Run `envsolve resolve` again.") from error
    plan = replace(plan, repo=os.path.realpath(folder / plan.repo))
    request = plan.request.within(Path(plan.repo), stored=True)
    if request != plan.request:
        plan = replace(plan, request=request, flags=tuple(request.words()))
    return plan
