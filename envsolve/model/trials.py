"""A command to try, and what came of it."""

from typing import Literal

from envsolve.model.project.needs import Variables
from envsolve.model.values import Value

Reached = Literal["imports", "arguments", "data", "forward", "step", "end"]
# A test is one of an extension's own. It is run only where there is a GPU.
Role = Literal["train", "evaluate", "test", "any"]
UNCONFINED = (
    "a trial needs Linux (on Windows, WSL 2) with user namespaces or Landlock, "
    "so that it changes no file"
)
_FAR = {
    "imports": "gets no further than its imports",
    "arguments": "takes its arguments",
    "data": "reads a batch",
    "forward": "runs its model",
    "step": "trains for two iterations",
    "end": "runs to its end",
}


class TrialCommand(Value, frozen=True, kw_only=True):
    words: tuple[str, ...]
    text: str  # as it is shown
    role: Role = "any"
    folder: str = "."
    env: Variables = ()
    is_typed: bool = False  # by the user, so its words are not corrected


class Comparison(Value, frozen=True, kw_only=True):
    """Two iterations here and on the authors' stack."""

    stack: str = ""  # the authors'
    agrees: bool | None = None  # None if they could not be compared
    file: str = ""  # where they first part
    line: int = 0
    detail: str


class Trial(Value, frozen=True, kw_only=True):
    command: str
    outcome: Literal["passed", "failed", "inconclusive"]
    reached: Reached = "imports"
    device: Literal["cpu", "cuda"] = "cpu"
    stand_ins: tuple[str, ...] = ()
    detail: str = ""
    comparison: Comparison | None = None

    def how_far(self) -> str:
        if self.detail == UNCONFINED:
            return "was not run"
        return f"{_FAR[self.reached]} on the {'CPU' if self.device == 'cpu' else 'GPU'}"

    def __str__(self) -> str:
        sign = {"passed": "ok  ", "failed": "FAIL", "inconclusive": "?   "}[self.outcome]
        lines = [
            f"{sign} {self.command}",
            "; ".join(filter(None, (f"it {self.how_far()}", self.detail))),
        ]
        if self.stand_ins:
            lines.append(f"stand-ins: {'; '.join(self.stand_ins)}")
        if self.comparison:
            lines.append(self.comparison.detail)
        return "\n       ".join(lines)


def short_name(command: str) -> str:
    return next((word for word in command.split() if word.endswith((".py", ".sh"))), command)


def last_line(trials: tuple[Trial, ...]) -> str:
    """Say how far the trial that matters most got."""
    trial = next((one for one in trials if one.outcome == "failed"), trials[0])
    name = short_name(trial.command)
    if trial.outcome == "failed":
        return f"Failed: {name} {trial.how_far()}; {trial.detail}"
    if trial.outcome == "inconclusive":
        return f"Inconclusive: {name} {trial.how_far()}; {trial.detail}"
    return f"Tried: {name} {trial.how_far()}{', with stand-ins' if trial.stand_ins else ''}."
