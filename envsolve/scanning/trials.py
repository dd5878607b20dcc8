"""The commands that a trial runs: the docs' first for training and for evaluation, and the tests
of the repo's own kernels."""

import fnmatch
import re
import shlex
from collections.abc import Iterator, Sequence

from envsolve.model import lazy
from envsolve.model.plan import Plan
from envsolve.model.project import Command, Start
from envsolve.model.trials import Role, TrialCommand
from envsolve.probe.arguments import STAND_IN
from envsolve.scanning.dependencies.layout import folder_of, is_under
from envsolve.scanning.reach import entries
from envsolve.scanning.tree import Tree

_MOST_TRAINING = 2
_MOST_TESTS = 4
_TRAINS = lazy.compile(r"(?i)train|fine_?tune")
_CALLS_TRAINING = lazy.compile(r"(?i)train(?!ed)|fine_?tune|\.fit\(|\.backward\(|LightningCLI")
_NAMED_TRAIN = lazy.compile(r"(train|main)\w*\.py")
_EVALUATES = lazy.compile(r"(?i)eval|test|(^|_)val")
_SHOWS = lazy.compile(
    r"(?i)demo|infer|predict|sampl|gen(erate|_)|render|vis|app|export|detect\.|prep|speed|bench|flops|example"
    r"|cache|extract"
)
_ONLY_EVALUATES = lazy.compile(
    r"(?i)(^| )-e($| -)"
    r"|(^| )--(eval|evaluate|test|(eval|test|render)[-_]only|only[-_](eval|test))(=true)?"
    r"($| (?!0|false))|(mode|phase|stage|task)[ =](test|eval|val)|is_training[ =]0"
    r"|^(?!.*do_train).*--do_(eval|test|predict)|^(test|eval|evaluate|validate|predict)( |$)"
    r"|^(?!.*train).*(^|[ =/_.-])(test|eval|infer(ence)?)([/_.-]\S*)?\.(ya?ml|gin|toml)($| )"
)
_IMPORTS = lazy.compile(r"(?m)^(?:import|from) (torch|tensorflow|jax)\b")
_OTHER_MODE = lazy.compile(r"(?i)--(mode|phase)[ =](?!\w*(train|fit|tun))")
_GOES_ON = lazy.compile(r"--(resume|ckpt|checkpoint|continue)")
_LAUNCHER = lazy.compile(r"torch\.distributed\.(launch|run)|\b(torchrun|deepspeed)\s")
_PLACEHOLDER = lazy.compile(
    r"<[^>]*>|\$?\{[^}]*\}|\$\w+|^\[[A-Za-z#][^],]*\]$|^\([A-Za-z][^),]*\)$"
    r"|(?<![^/])(path_to_)?your_\w*(config|cfg)\w*$|(?<![^/])path_to_\w*(config|cfg)\w*$"
    r"|^[A-Z_]*(PATH|DIR|ROOT|CKPT|FILE|YOUR)[A-Z_]*$"
)
_OF_CONFIGURATION = lazy.compile(r"(?i)conf|cfg|yaml|^--?(c|opt|base)$")
_CONFIGURATION = lazy.compile(
    r"(?i)(.*/)?(conf\w*|cfgs?|options|exps?)/.*\.(ya?ml|json|py|txt|gin)"
)
_SHARED = lazy.compile(r"(?i)__init__|base|default|common|include|test|eval|data(set)?s?/")
_TEST_NAME = lazy.compile(r"(?i)(.*/)?((unit_?)?test\w*|\w+_test|\w*grad_?check\w*)\.py")
_CHECKS = lazy.compile(r"unittest|pytest|gradcheck|allclose|assert_close|assert")


def commands(plan: Plan, tree: Tree, documented: Sequence[Command]) -> list[TrialCommand]:
    starts = [s for s in plan.recipe.starts if s.entry in plan.entries and s.entry.endswith(".py")]
    # A repo may have its code twice, and then PyTorch's is what a plan is first made for.
    starts = [s for s in starts if not _is_of_another(s, starts, tree)]
    found = [command for start in starts for command in _of_entry(start, tree, documented)]
    by_role = {role: [c for c in found if c.role == role] for role in ("train", "evaluate", "any")}
    chosen = sorted(by_role["train"], key=lambda one: not _NAMED_TRAIN.search(one.text))
    chosen = chosen[:_MOST_TRAINING]
    others = by_role["evaluate"][:1] if chosen else (by_role["evaluate"] + by_role["any"])[:2]
    return [*chosen, *others, *list(_tests(plan, tree))[:_MOST_TESTS]]


def _is_of_another(start: Start, starts: Sequence[Start], tree: Tree) -> bool:
    """Whether it uses another framework, in a folder apart from a script that trains in PyTorch."""
    used = _IMPORTS.findall(tree.text(start.entry))
    if not used or "torch" in used:
        return False
    return any(
        "torch" in _IMPORTS.findall(tree.text(other.entry))
        and _role(other.entry, (), tree) == "train"
        for other in starts
        if folder_of(other.entry) != folder_of(start.entry)
    )


def _of_entry(start: Start, tree: Tree, documented: Sequence[Command]) -> Iterator[TrialCommand]:
    """For each role, the command that leaves the least to guess."""
    if entries.prepares(start.entry) or "submitit" in start.entry:
        return
    ways = []
    for command in documented:
        is_its = command.kind == "run" and command.path == start.entry
        words = entries.to_pass(command.arguments) if is_its else None
        if words is not None:
            unknown = sum(bool(_PLACEHOLDER.search(word)) or word == "..." for word in words)
            goes_on = bool(_GOES_ON.search(" ".join(words)))
            is_aside = bool(_OTHER_MODE.search(" ".join(words)))
            ways.append(((is_aside, command.optional, goes_on, unknown), words, command))
    roles = set()
    for _, words, command in sorted(ways, key=lambda way: way[0]):
        role = _role(start.entry, words, tree)
        if role not in roles:
            roles.add(role)
            yield _command(start, tree, role, words, command)
    role = _role(start.entry, (), tree)
    if role not in roles and not (start.side and role != "train"):
        yield _command(start, tree, role, (), None)


def _role(entry: str, words: Sequence[str], tree: Tree) -> Role:
    name = entry.rpartition("/")[2]
    if _ONLY_EVALUATES.search(" ".join(words)):
        return "evaluate"
    if _TRAINS.search(name):
        return "train"
    if _EVALUATES.search(name):
        return "evaluate"
    return (
        "train" if not _SHOWS.search(name) and _CALLS_TRAINING.search(tree.text(entry)) else "any"
    )


def _command(
    start: Start, tree: Tree, role: Role, written: Sequence[str], command: Command | None
) -> TrialCommand:
    folder, module = (command.folder, command.module) if command else (start.folder, start.module)
    words = ["python"]
    if launcher := _LAUNCHER.search(command.text if command else ""):
        is_old = launcher[1] == "launch" or launcher[2] == "deepspeed"
        words += ["-m", f"torch.distributed.{'launch' if is_old else 'run'}", "--nproc_per_node=1"]
        if command and is_old and re.search("--use[-_]env", command.text):
            words.append("--use_env")
    script = start.entry.removeprefix(f"{folder}/")
    if not is_under(start.entry, folder):
        script = "../" * (folder.count("/") + 1) + start.entry
    words += ["-m", module] if module else [script]
    if command and command.program and "__main__" not in start.entry + tree.text(start.entry):
        words = [command.program]  # `python -m` would import it, and call nothing
    shown = list(words)
    for word in (word for word in written if word != "..."):
        words.append(_filled(word, words[-1], folder, tree, start.entry))
        shown.append(word if STAND_IN in words[-1] else words[-1])
    env = command.env if command else start.env
    text = shlex.join(shown).replace("{repo}/", "")
    text = text if folder == "." else f"cd {shlex.quote(folder)} && {text}"
    path = ":".join(f"{{repo}}/{each}" for each in start.python_path)
    env = tuple((dict(env) | {"PYTHONPATH": path}).items())
    return TrialCommand(words=tuple(words), text=text, role=role, folder=folder, env=env)


def _filled(word: str, before: str, folder: str, tree: Tree, entry: str) -> str:
    """A configuration must be one of the repo's. Any other placeholder becomes a path."""
    name, sign, value = word.partition("=") if re.match(r"[\w.-]+=", word) else ("", "", word)
    # As yacs takes its options: `OUTPUT_DIR out`.
    is_key = not (name or before.startswith("-") or before.endswith(".py")) and value.isupper()
    if (
        "{repo}" in value
        or not _PLACEHOLDER.search(value)
        or (is_key and value.isidentifier() and STAND_IN not in before)
    ):
        return word
    top = "" if folder == "." else f"{folder}/"
    files = [path.removeprefix(top) for path in tree.files if path.startswith(top)]
    pattern = _PLACEHOLDER.sub("*", value).removeprefix("./")
    if _OF_CONFIGURATION.search(name or before) or _OF_CONFIGURATION.search(value):
        fitting = [p for p in fnmatch.filter(files, pattern) if _CONFIGURATION.fullmatch(p)]
        if fitting:
            chosen = min(fitting, key=lambda path: bool(_SHARED.search(path)))
            first, _, rest = chosen.partition("/")
            adds_folder = re.search(rf"""['"]{re.escape(first)}/?['"{{]""", tree.text(entry))
            return name + sign + (rest if adds_folder and "/" not in value else chosen)
    plain = _PLACEHOLDER.sub(lambda found: re.sub(r"\W+", "_", found[0]).strip("_"), value)
    return f"{name}{sign}{STAND_IN}/{plain.lstrip('/')}"


def _tests(plan: Plan, tree: Tree) -> Iterator[TrialCommand]:
    """Those beside a build that check something, and take neither options nor data."""
    paths = [build.path for build in plan.builds if build.required]
    folders = {folder_of(path) if path in tree else path for path in paths}
    for path in filter(_TEST_NAME.fullmatch, tree.python_files) if folders else ():
        home = re.sub(r"(^|/)tests?$", "", folder_of(path)) or "."
        text = tree.text(path)
        is_test = _CHECKS.search(text) and "cuda" in text.lower()
        if home in folders and is_test and not re.search("argparse|DataLoader", text):
            by_pytest = "__main__" not in text and re.search(r"def test", text)
            runner = ("-m", "pytest", "-x") if by_pytest else ()
            words = ("python", *runner, path.removeprefix(f"{home}/"))
            shown = shlex.join(("python", *runner, path))
            yield TrialCommand(words=words, text=shown, role="test", folder=home)
