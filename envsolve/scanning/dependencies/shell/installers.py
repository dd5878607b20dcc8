"""What pip, conda, `setup.py` and `git clone` would install."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

from msgspec.structs import replace

from envsolve.model import lazy
from envsolve.scanning.dependencies import conda, metadata, pip, requirement
from envsolve.scanning.dependencies.findings import GitClone
from envsolve.scanning.dependencies.names import normal
from envsolve.scanning.dependencies.placeholders import sifted
from envsolve.scanning.dependencies.shell.folders import PLACEHOLDER, relative
from envsolve.scanning.dependencies.shell.invocation import Invocation, split
from envsolve.scanning.dependencies.shell.state import portable

# Options that say how to fetch, where to install or how to talk. Setup has its own way for each.
_INDIFFERENT = lazy.compile(
    r"-[UIvqynp]+|-{1,2}|--(upgrade|user|verbose|quiet|yes|no-cache(-dir)?|cache-dir|system|name"
    r"|force(-reinstall)?|reinstall|ignore-installed|no-build-isolation|(no-)?use-pep517|no-input"
    r"|disable-pip-version-check|(default-)?timeout|retries|trusted-host|proxy|progress-bar|python"
    r"|prefer-binary|no-warn-[\w-]+|root-user-action|break-system-packages|no-index|prefix|solver"
    r"|override-channels|(strict-)?channel-priority|prune|use-(feature|deprecated)|index-strategy)"
)
_LIST = lazy.compile(r"[^:]*\.(txt|ya?ml)|requirements?", re.I)
_FOR_SETUP_PY = ("--global-option", "--install-option", "--build-option")
_OWN_VERB = lazy.compile(r"(?!(install|develop|build(_ext|_py)?|bdist_wheel|clean)$)[a-z_]+")
# The options of setuptools' own commands, which say where to install and not what to build.
_NOT_A_SWITCH = lazy.compile(
    r"--(user|inplace|force|prefix|record|home|verbose|no-deps|parallel)\b"
)


@contextmanager
def _installed_with(call: Invocation, options: list[str], pages: list[str]) -> Iterator[None]:
    """Give each package that is recorded meanwhile the variables, setup.py options and pages."""
    packages, env = call.state.found.packages, call.state.environment(call.place)
    before = len(packages)
    yield
    for at, mention in enumerate(packages[before:], before):
        how = replace(mention.requirement, env=env, options=(*options,), find_links=(*pages,))
        packages[at] = replace(mention, requirement=how)


def pip_install(call: Invocation, words: list[str]) -> None:
    found, place = call.state.found, call.place
    options, arguments, in_sentence = split(words)
    call.settled = True
    if any(flag in pip.INDEX_OPTIONS and "rocm" in value for flag, value in options):
        return
    # A page of the repo's own wheels says nothing about building it.
    prebuilt = bool(arguments) and all(normal(target) in found.own for target in arguments)
    pages, switches, folders, ignored = [], [], [], []
    for flag, value in options:
        if flag in pip.INDEX_OPTIONS:
            option = pip.INDEX_OPTIONS[flag]
            url = None if prebuilt else requirement.add_index(found, option, value, place)
            if url and option == "--find-links":
                pages.append(url)
            elif not (url or prebuilt or "torch" in value.lower()):  # the plan picks such a page
                ignored.append(flag)
        elif flag in ("-r", "--requirement", "--requirements"):
            _name_list(call, value)
        elif flag in ("-c", "--constraint", "--constraints") and (file := call.find_file(value)):
            pip.read_constraints(found, replace(place, file=file.path, found="declared"))
        elif flag == "--torch-backend":
            found.imply_cuda(value, place)
        elif flag in ("-e", "--editable"):
            folders.append(value)
        elif flag in _FOR_SETUP_PY:
            switches += value.split()
        elif flag.startswith(("-C", "--config-setting")) and value.startswith(_FOR_SETUP_PY):
            switches += value.partition("=")[2].split()
        elif not _INDIFFERENT.fullmatch(flag):
            ignored.append(flag)
    ignored += [switch.partition("=")[0] for switch in switches if not portable(switch)]
    switches = list(filter(None, map(portable, switches)))
    editable = sifted(found, folders, in_sentence=False)
    lists = [word for word in arguments if _LIST.fullmatch(word)]  # its -r was forgotten
    plain = sifted(found, [w for w in arguments if w not in lists], in_sentence=in_sentence)
    skipped = found.skipped
    with _installed_with(call, switches, pages):
        for written in lists:
            _name_list(call, written)
        for target in (*editable.kept, *plain.kept):
            _install(call, target.rstrip(","), target in editable.kept, switches)
    found.count_install(place)
    only_a_remark = bool(words) and not (options or arguments)
    unclear = editable.unclear or plain.unclear or only_a_remark
    _leave_the_rest(call, unclear or found.skipped > skipped, ignored)


def sync(call: Invocation, extras: list[str]) -> None:
    """Record `uv sync` or `poetry install`."""
    found, written = call.state.found, f".[{','.join(extras)}]" if extras else "."
    local = call.state.folders.find(".", found.layout.is_project)
    if not (local and ("--no-root" in call.words or metadata.is_only_a_list(found, local.path))):
        pip_install(call, ["-e", written])
        return
    call.settled = True
    found.select_extras(local.path, written, call.place)
    found.count_install(call.place)
    if not call.place.optional:
        found.synced.append(local.path)


def _leave_the_rest(call: Invocation, unclear: bool, ignored: list[str]) -> None:
    """List an install command that setup carries out only in part."""
    if unclear:
        call.leave("placeholder")
    elif ignored:
        call.leave("options", arguments=dict.fromkeys(ignored))


def _install(call: Invocation, target: str, editable: bool, switches: list[str]) -> None:
    found, place, folders = call.state.found, call.place, call.state.folders
    written = re.sub(r"\[.*|[<>=]=.*", "", target)
    remote = "://" in target or "@" in target
    is_path = not remote and (editable or bool(re.search(r"^[.$]|[/\\]", written)))
    may_be_folder = is_path or (found.layout.submodules and not remote)
    local = folders.find(written, found.layout.is_project) if may_be_folder else None
    before, wheel = len(found.locals), written.endswith(".whl")
    if local and (is_path or local.path in found.layout.submodules):
        found.install_folder(local.path, place, editable=editable)
        found.select_extras(local.path, target, place)
    elif not (is_path and not wheel and from_clone(call, written, editable)):
        # `pip install -e causal_conv1d` names one of the repo's packages, not its folder.
        by_name = not remote and "/" not in written and normal(written) in found.own
        recorded = len(found.packages), len(found.claims), len(found.locals)
        base = relative(folders.cwd) or "."
        requirement.add(found, target, place, base, editable=editable and not by_name)
        lost = recorded == (len(found.packages), len(found.claims), len(found.locals))
        if lost and (is_path or remote or wheel) and not folders.clone_at(written):
            call.leave("placeholder" if PLACEHOLDER.search(written) else "outside")
    folder = local.folder if local else "."
    for package, _ in found.locals[before:]:
        call.add("pip", package.path, folder, switches, editable=editable)


def from_clone(call: Invocation, written: str, editable: bool) -> bool:
    """Record the package in that folder of a clone. False if the folder is in none."""
    if not (inside := call.state.folders.clone_at(written)):
        return False
    found, (clone, folder) = call.state.found, inside
    clone.used = True
    if not clone.url:
        call.leave("outside")
        return True
    call.settled = True
    found.withdraw(clone.step, *clone.checkouts)
    made = call.state.folders.exact(written) in call.state.folders.made  # a build folder
    fragment = f"#subdirectory={folder}" if folder and not made else ""
    url = f"git+{clone.url}@{clone.ref}{fragment}" if clone.ref else f"git+{clone.url}{fragment}"
    requirement.add(found, url, call.place, editable=editable)
    found.count_install(call.place)
    return True


def setup_script(call: Invocation, written: str, arguments: list[str]) -> None:
    """Record `python setup.py install`, or a script of another name that builds something."""
    found = call.state.found
    editable = "install" not in arguments and "bdist_wheel" not in arguments
    script = call.find_build_file(written)
    if script is None:
        switches = (a for a in arguments if a.startswith("--") and not _NOT_A_SWITCH.match(a))
        with _installed_with(call, list(filter(None, map(portable, switches))), []):
            if not from_clone(call, posixpath.dirname(written) or ".", "develop" in arguments):
                call.leave("outside")
        return
    kept = filter(None, map(portable, arguments))
    call.add("script", script.path, script.folder, kept)
    lost = [a for a in arguments if not (portable(a) or _NOT_A_SWITCH.match(a))]
    ignored = [word.partition("=")[0] for word in lost if word.startswith("-")]
    verbs = (word for before, word in pairwise(["", *arguments]) if not before.startswith("-"))
    _leave_the_rest(call, False, [*ignored, *filter(_OWN_VERB.fullmatch, verbs)])
    folder, _, name = script.path.rpartition("/")
    if name == "setup.py" and {"install", "develop", "--inplace", "bdist_wheel"} & set(arguments):
        found.install_folder(folder or ".", call.place, editable=editable)
        found.select_extras(folder or ".", "", call.place)


def conda_install(call: Invocation, words: list[str]) -> None:
    found = call.state.found
    options, arguments, in_sentence = split(words)
    call.settled = True
    channels = [value for flag, value in options if flag in ("-c", "--channel")]
    for channel in channels:
        conda.add_channel(found, channel, call.place)
    ignored = []
    for flag, value in options:
        if flag in ("-f", "--file"):
            _name_list(call, value)
        elif flag not in ("-c", "--channel") and not _INDIFFERENT.fullmatch(flag):
            ignored.append(flag)
    if "cpuonly" in arguments:
        return
    packages, skipped = sifted(found, arguments, in_sentence=in_sentence), found.skipped
    for package in packages.kept:
        conda.add(found, package, call.place, channels=channels)
    found.count_install(call.place)
    _leave_the_rest(call, packages.unclear or found.skipped > skipped, ignored)


def _name_list(call: Invocation, written: str) -> None:
    inside = call.state.folders.clone_at(written)
    file = call.find_file(written)
    if not file and inside and inside[0].used:  # the docs went back to the repo without a word
        file = call.find_file(f"/{written}")
    if file:
        call.state.found.mentioned.append((file.path, call.place))
    elif inside or "://" in written:
        call.leave("outside")
    else:
        call.leave("missing")


def git(call: Invocation, words: list[str]) -> None:
    folders, where = call.state.folders, "."
    if words[:1] == ["-C"] and words[1:]:
        where, words = words[1], words[2:]
    match words:
        case ["clone", *rest]:
            _clone(call, rest)
        case ["submodule", "update" | "init" | "sync", *rest] if "--remote" not in rest:
            call.settled = True  # setup fetches those that are needed, and names the others
        case ["lfs", "pull" | "clone" | "fetch", *_]:
            call.leave("download")
        case ["checkout" | "switch" | "reset", *rest]:
            refs = [word for word in rest if not word.startswith("-")]
            refs = refs[-1:] if {"-b", "-c"} & set(rest[:1]) else refs[:1]
            inside = folders.clone_at(where)
            if inside and refs and "--" not in rest and re.fullmatch(r"\w[\w./+-]*", refs[0]):
                inside[0].ref = re.sub(r"^(refs/)?tags/|^origin/", "", refs[0])
                if step := call.leave("unknown" if inside[0].maybe_own else "outside"):
                    inside[0].checkouts.append(step)
        case ["apply" | "am" | "cherry-pick", *_]:
            call.leave("unknown")


def _clone(call: Invocation, words: list[str]) -> None:
    found, folders, layout = call.state.found, call.state.folders, call.state.found.layout
    options, arguments, _ = split(words)
    call.settled = True
    if not arguments:
        return
    url = arguments[0].rstrip("/")
    name = re.split("[/:]", url)[-1].removesuffix(".git")
    target = arguments[1] if arguments[1:] else name
    inside = relative(folders.exact(target))
    is_project = inside and inside != name and layout.is_project(inside)
    if (is_project or inside in layout.submodules) and inside not in layout.without_url:
        return  # the repo holds it already
    ref = next((value for flag, value in options if flag in ("-b", "--branch")), "")
    is_other_branch = ref not in ("", "main", "master")  # setup takes the repo as it finds it
    if found.is_named(name) or not re.match(r"\w[\w+]*://|git@", url):
        folders.own_clone, found.knows_its_url = posixpath.basename(target.rstrip("/")), True
        if is_other_branch:
            call.leave("unknown")
        return
    # Instructions start by cloning their own repo, whatever its folder is called here.
    first = not (found.knows_its_url or folders.clones or found.locals or call.state.script != "$0")
    first &= inside not in layout.without_url
    maybe_own = first and not found.is_package(url) and "/" not in (inside or "")
    clone = GitClone(url, ref, maybe_own)
    # One that follows other steps is listed until a command goes into it.
    if clone.maybe_own and is_other_branch:
        clone.checkouts += filter(None, [call.leave("unknown")])
    elif not clone.maybe_own or found.installs:
        clone.step = call.leave("outside")
    clone.path = inside if inside and inside != "." else ""
    found.clones.append(clone)
    folders.add_clone(target, clone)
