"""What the processes of one run tell the conductor: a file with a line of JSON for each event."""

import json
import os
from typing import Any, Dict, List, NamedTuple, Optional, Set

VARIABLE = "ENVSOLVE_TRIAL"  # the folder of the journal and the settings
STAGES = ("imports", "arguments", "data", "forward", "step", "end")
_loads = json.JSONDecoder().decode  # `json.loads` gets a hook


def _path(folder: str) -> str:
    return os.path.join(folder, "journal")


def write(folder: str, event: str, **fields: Any) -> None:
    handle = os.open(_path(folder), os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(handle, json.dumps([event, fields], default=str).encode() + b"\n")
    os.close(handle)


def size(folder: str) -> int:
    return os.stat(_path(folder)).st_size


def cut(folder: str, length: int) -> None:
    """Forget all that came after that many bytes."""
    with open(_path(folder), "ab") as file:
        file.truncate(length)


class Guess(NamedTuple):
    options: List[Any]
    chosen: Any


class Stop(NamedTuple):
    """Why a run is over."""

    kind: str  # done, ended, error, exit, crash, not-finite, time or memory
    problem: Dict[str, Any]  # a `faults.Problem`
    is_sure: bool = False  # no stand-in can cause it
    wants: str = ""  # what the machine lacks, if that is the cause
    lines: List[int] = []  # noqa: RUF012  # of the repo's frames, the outermost first
    sites: List[List[str]] = []  # noqa: RUF012  # see `sites.to_leave`


class Record:
    """One run, as its journal tells it."""

    def __init__(self, folder: str) -> None:
        self.stage = 0
        self.stand_ins: Dict[str, str] = {}  # each in words, with its kind
        self.guesses: Dict[str, Guess] = {}  # the one that was last needed comes last
        self.absent: List[str] = []
        self.made: List[str] = []
        self.saved: Dict[str, bool] = {}  # each file, and whether it is all that the script saves
        self.marks: Set[str] = set()
        self.steps = 0
        self.seconds = 0.0
        self.processes: List[int] = []
        self.rewind: Dict[str, int] = {}
        self.exit: Optional[Stop] = None
        self.stop: Optional[Stop] = None
        with open(_path(folder), "rb") as file:
            for line in file:
                if line.endswith(b"\n") and not self.stop:
                    self._take(*_loads(line.decode()))

    def _take(self, event: str, fields: Dict[str, Any]) -> None:
        if event == "reached":
            self.stage = max(self.stage, STAGES.index(fields["stage"]))
        elif event == "stand-in":
            self.stand_ins[fields["text"]] = fields["kind"]
        elif event == "guess":
            self.guesses.pop(fields["name"], None)
            self.guesses[fields["name"]] = Guess(fields["options"], fields["chosen"])
        elif event in ("absent", "made"):
            getattr(self, event).append(fields["path"])
        elif event == "saved":
            self.saved[fields["path"]] = fields["is_whole"]
        elif event == "mark":
            (self.marks.add if fields["on"] else self.marks.discard)(fields["name"])
        elif event == "step":
            self.steps += 1
        elif event == "process":
            self.processes.append(fields["pid"])
        elif event == "rewind":
            self.rewind = {**fields, "made": len(self.made), "processes": len(self.processes)}
        elif event in ("exit", "stop"):
            setattr(self, event, Stop(**fields))

    def has_reached(self, stage: str) -> bool:
        return self.stage >= STAGES.index(stage)

    def lacking(self) -> List[str]:
        """The paths that the script looked for, and did not then make."""
        made = [path + os.sep for path in (*self.made, *self.saved)]
        return [path for path in self.absent if not any(m.startswith(path + os.sep) for m in made)]
