"""READMEs and install guides: their commands, and the versions that their sentences name."""

import re
from typing import Literal

from msgspec.structs import replace

from envsolve.model import lazy
from envsolve.scanning.dependencies import (
    conda,
    cues,
    markup,
    placeholders,
    prose,
    requirement,
    specs,
)
from envsolve.scanning.dependencies.findings import Findings, Form, Place, Subject
from envsolve.scanning.dependencies.layout import folder_of
from envsolve.scanning.dependencies.names import normal
from envsolve.scanning.dependencies.outline import SETUP, Outline
from envsolve.scanning.dependencies.shell.interpreter import Shell

_REQUIRED = lazy.compile(
    r"requir|depend|\bneeds?\b|based on|built (on|with)|compatible|works? with"
)
_BULLET = lazy.compile(r"(?:[-*+>|]|\d+[.)])\s+")
_COMMAND = lazy.compile(
    r"[$>!% ]*(\w+=\S+ )*((pip3?|conda|mamba|mim|cd|git|python3?|bash|sh|export|sudo|torchrun)"
    r" (?![ \d(<>=v≥])|\./\w)|\$ [a-z]"
)
_LINK = lazy.compile(
    r"""(?:\]\(|href=["']|\]: )([^\s()"'#]+)|(?<![\w./-])([\w./-]+\.(?:md|rst))\b"""
)
# In backticks, in quotes, as a link to a script, or a script's name that starts the line.
_IN_A_SENTENCE = lazy.compile(
    r'`+([^`]+)`+|["“]((?:sh|bash|pip3?|python3?|cd) [^"”]+)["”]|\]\(([\w./-]+\.sh)\)'
    r"|^([\w./-]+\.sh)(?=:|$)"
)
_PINNED = lazy.compile(
    r"\binstall ([a-z][\w-]*) ?\(?(?:v|version )?(\d+\.\d[\w.]*\w|\d+\.\d)"
    r"|(?<![\w.-])([a-z][\w-]*)==(\d[\w.]*\w)"
)
_DATED_OR_TASK = lazy.compile(r"\[[ x]\]|\W*20\d\d[-/.]")
_SUBJECT = lazy.compile(r"(py)?torch|python|cuda")
_LISTED = lazy.compile(
    r"([a-z][\w.-]*) ?\(?([<>=~]=? ?\d[\w.]*(?:, ?<=? ?\d[\w.]*)?|(?<= )v?\d+\.[\d.]*\d)?\)?"
)
_SHELL_LANGUAGE = lazy.compile(r"(ba|z)?sh|shell\w*|console|terminal|command\w*|cmd|bat|powershell")
_A_LIST_OF_VERSIONS = 3  # so many in one document are those it supports, not a contradiction


def _block_of(line: markup.DocLine) -> Literal["shell", "plain", "other"]:
    if _SHELL_LANGUAGE.fullmatch(line.language):
        return "shell"
    return "plain" if line.language in ("", "text", "txt", "none", "setup") else "other"


class DocumentReader:
    """Reads one document from top to bottom.

    A `guide` is about installing throughout. Of the others, only a `main` one (a README) installs
    anything outside its sections on installing.
    """

    def __init__(self, found: Findings, place: Place, *, guide: bool, main: bool) -> None:
        self.links: list[tuple[str, Place]] = []
        self._found, self._place = found, place
        self._main = main
        self._lines = list(markup.lines(found.tree.text(place.file)))
        has_setup = any(line.heading and SETUP.search(line.text.lower()) for line in self._lines)
        aside = not guide and (has_setup or not main)
        self._outline = Outline(found, place, guide=guide, main=main, aside=aside)
        home = "." if re.match(r"docs?/", place.file) else folder_of(place.file)
        self._shell = Shell(found, home if main else ".", home)
        self._block: list[tuple[str, Place]] = []
        self._listed: list[tuple[str, str, Place]] = []  # packages in a list, with their versions
        self._versions: dict[tuple[Subject, Form, str], list[tuple[Place, prose.NamedVersion]]] = {}

    def read(self) -> None:
        start = len(self._found.packages)
        for line in self._lines:
            if line.heading:
                self._run_block()
                self._outline.enter(line)
                if line.heading < markup.FOLDED:
                    self._shell.state.folders.new_section()
            if self._outline.section:
                self._read_line(line, self._outline.section.at(line.number))
        self._run_block()
        self._add_listed(start)
        self._state_versions()

    def _read_line(self, line: markup.DocLine, place: Place) -> None:
        outline, bullet = self._outline, _BULLET.match(line.text)
        body = line.text[bullet.end() :] if bullet else line.text
        text, lead = prose.plain(body), outline.lead.text
        is_command = bool(_COMMAND.match(body))
        indented = line.indent >= 4 and not bullet and re.fullmatch(r"[^`]*[^`.:]", body)
        if line.source:
            outline.dedent(line.indent)
        if line.code or is_command or indented:
            here = self._read_code(body, text, replace(place, block=_block_of(line)))
        else:
            self._run_block()
            here = outline.sentence(place, line, text, item=bool(bullet))
            for match in _IN_A_SENTENCE.finditer(body):
                command = "".join(match.groups(""))
                if cues.advises_against(prose.plain(body[: match.start()])):
                    continue
                if " " in command or not self._shell.state.folders.suggest(command):
                    self._shell.run([(command, here)])
        self.links += [(a or b, here) for a, b in _LINK.findall(line.source)]
        if here.platform == "other" or outline.reports or not (place.installing or self._main):
            return
        in_table = body.strip("| ").count("|") > 1
        listed = place.installing and (_SUBJECT.match(text) or re.match("#.*tested", text))
        if is_command or in_table:
            return
        item = bool(bullet) or line.code
        if (listed or not line.code) and not _DATED_OR_TASK.match(body):
            words = re.split(r"\b(?:pip3?|conda) (?:install|create)", text)[0]
            tested = item and prose.says_tested(f"{lead} {outline.title}")
            where = replace(here, optional=self._place.optional)
            self._read_versions(line, words, where, item=item, tested=tested)
        if place.installing and not (line.code and "://" in body):
            self._read_packages(text, here, item=item, prose_too=not line.code)

    def _read_code(self, body: str, text: str, place: Place) -> Place:
        if (not body or body.startswith("#")) and not _COMMAND.match(text.lstrip("# ")):
            runs_on = bool(self._block) and self._block[-1][0].startswith("#")
            self._outline.comment(text.lstrip("# "), runs_on=runs_on)
        remark = "".join(re.split(r" [#(]", body, maxsplit=1)[1:])
        acts = bool(body) and not body.startswith(("#", "cd "))
        here = self._outline.command(place, prose.plain(remark), consumes=acts)
        self._block.append((body, here))
        return here

    def _run_block(self) -> None:
        if self._block:
            self._shell.run(self._block)
        self._block = []

    def _read_packages(self, text: str, place: Place, *, item: bool, prose_too: bool) -> None:
        """Note the packages of an item that only names well-known ones, or a sentence's pins."""
        parts = re.split(r", (?=[a-z])| and ", re.sub(r" \([a-z][^()]*\)$", "", text[:200]))
        items = [match for part in parts if (match := _LISTED.fullmatch(part))]
        named = [(m[1], m[2] or "") for m in items] if item and len(items) == len(parts) else []
        if prose_too and not named and not prose.denies(text) and "pip" not in text:
            named = [(a or c, f"=={d}" if c else b) for a, b, c, d in _PINNED.findall(text)]
        names = self._found.names
        for written, version in named:
            name = normal(written)
            name = names.from_conda.get(name) or (version and names.from_git.get(name)) or name
            pinned = item and version.startswith("==") and not _SUBJECT.match(name)
            if names.has_role(name, "tool") and prose_too and not place.platform:
                conda.add(self._found, name, place)
            elif names.knows(name) or (pinned and placeholders.is_vouched_for(self._found, name)):
                spec = specs.loose(version) if "opencv" not in name else ""
                self._listed.append((name, spec, place))

    def _add_listed(self, start: int) -> None:
        """Record the noted packages, as optional where the commands call them so."""
        told = (mention.requirement for mention in self._found.packages[start:])
        optional = {package.name for package in told if package.optional}
        for name, spec, place in self._listed:
            here = replace(place, optional=place.optional or name in optional)
            requirement.add(self._found, name + spec, here)

    def _read_versions(
        self, line: markup.DocLine, text: str, place: Place, *, item: bool, tested: bool
    ) -> None:
        starts = _SUBJECT.match(text) and (item or len(text) < 60)
        first_heading = line.heading and line.number <= 3
        cued = prose.says_tested(text) or _REQUIRED.search(text)
        if not (place.installing or tested or starts or first_heading or cued):
            return
        for mention in prose.mentions(text, tested):
            self._found.imply_cuda(mention.local, place)
            if mention.versions:
                key = (mention.name, mention.form, place.platform)
                self._versions.setdefault(key, []).append((place, mention))
            else:
                self._found.state(mention.name, mention.spec, place, mention.form)

    def _state_versions(self) -> None:
        for (name, form, _), mentions in self._versions.items():
            versions = [version for _, mention in mentions for version in mention.versions]
            if form == Form.TESTED or len(set(versions)) >= _A_LIST_OF_VERSIONS:
                self._found.state(name, specs.any_of(versions), mentions[0][0], Form.TESTED)
            else:
                for place, mention in mentions:
                    self._found.state(name, mention.spec, place, form)
