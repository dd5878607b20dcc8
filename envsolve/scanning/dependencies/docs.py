"""READMEs and install guides: their commands, and the versions that their sentences name."""

import re
from typing import NamedTuple

from msgspec.structs import replace

from envsolve.scanning.dependencies import cues, markup, prose, requirement, specs
from envsolve.scanning.dependencies.findings import Findings, Form, Place, Subject
from envsolve.scanning.dependencies.layout import folder_of
from envsolve.scanning.dependencies.names import normal
from envsolve.scanning.dependencies.shell import Shell

_SETUP = re.compile(
    r"install|require|depend|set[ -]?up|environment|prerequi|\bbuild|compil|\benvs?\b"
    r"|安装|环境|依赖"
)
_START = re.compile(r"get(ting)? started|quick ?start")  # its subsections are about anything
_DATA = re.compile(r"\bdata|download|pre-?process|convert|export|weights|checkpoints")
_USAGE = re.compile(r"usage|\brun|train|test|eval|infer|demo|example|start")
_ELSEWHERE = re.compile(
    r"\b(news|updates?|change ?log|history|to-?do|roadmap|faq|troubleshoot\w*|known issues"
    r"|citation|acknowledg\w+|contribut\w+)\b"
)
_RESULTS = re.compile(r"\b(results?|benchmarks?)\b")
_FROM_SOURCE = re.compile(r"source|clone|build|compil")
_REQUIRED = re.compile(r"requir|depend|\bneeds?\b|based on|built (on|with)|compatible|works? with")
_BULLET = re.compile(r"(?:[-*+>|]|\d+[.)])\s+")
_COMMAND = re.compile(
    r"[$>!% ]*(\w+=\S+ )*((pip3?|conda|mamba|mim|cd|git|python3?|bash|sh|export|sudo|torchrun)"
    r" (?![ \d(<>=v≥])|\./\w)"
)
_LINK = re.compile(r"""(?:\]\(|href=["']|\]: )([^\s()"'#]+)|([\w./-]+\.(?:md|rst))\b""")
_DATED_OR_TASK = re.compile(r"\[[ x]\]|\W*20\d\d[-/.]")
_SUBJECT = re.compile(r"(py)?torch|python|cuda")
_LISTED = re.compile(
    r"([a-z][\w.-]*) ?\(?([<>=~]=? ?\d[\w.]*(?:, ?<=? ?\d[\w.]*)?|(?<= )v?\d+\.[\d.]*\d)?\)?"
)
_A_LIST_OF_VERSIONS = 3  # so many in one document are those it supports, not a contradiction


class _Scope(NamedTuple):
    """A heading, an item of a list or a sentence, and what it says of the commands under it."""

    depth: int = 0
    text: str = ""
    optional: bool = False
    platform: cues.Platform = ""


class Reader:
    """Reads one document from top to bottom.

    A `guide` is about installing throughout. Of the others, only a `main` one (a README) installs
    anything outside its sections on installing.
    """

    def __init__(self, found: Findings, place: Place, *, guide: bool, main: bool) -> None:
        self.links: list[tuple[str, Place]] = []
        self._found, self._place = found, place
        self._guide, self._main = guide, main
        folder = folder_of(place.file)
        self._shell = Shell(
            found, folder if main else ".", "." if re.match("docs?\\b", folder) else folder
        )
        self._headings: list[_Scope] = []
        self._items: list[_Scope] = []  # those that the present line is indented under
        self._lead = _Scope()  # the sentence that introduces the present list or block
        self._said = _Scope()  # the present sentence
        self._comment = _Scope()  # the comment above the present command
        self._block: list[tuple[str, Place]] = []
        self._listed: list[tuple[str, str, Place]] = []  # packages in a list, with their versions
        self._chapter: str | None = None  # the one in which the first thing is installed
        self._before_options = found.installs
        self._versions: dict[tuple[Subject, Form, str], list[tuple[Place, prose.Mention]]] = {}

    def read(self) -> None:
        lines = list(markup.lines(self._found.tree.text(self._place.file)))
        start = len(self._found.packages)
        has_setup = any(line.heading and _SETUP.search(line.text.lower()) for line in lines)
        aside = not self._guide and (has_setup or not self._main)
        optional = self._place.optional or aside
        section: Place | None = replace(self._place, installing=self._guide, optional=optional)
        for line in lines:
            if line.heading:
                self._run_block()
                section = self._enter(line, aside)
            if section:
                self._read_line(line, section)
        self._run_block()
        self._add_listed(start)
        self._state_versions()

    def _scope(self, depth: int, text: str, *, optional: bool, label: bool = False) -> _Scope:
        """A later option is an alternative, unless the earlier ones install nothing from here."""
        if (number := cues.option_number(text)) == 1:
            self._before_options = self._found.installs
        elif number and self._found.installs > self._before_options:
            optional |= not _FROM_SOURCE.search(text)
        platform = cues.platform_addressed(text.rpartition(". ")[2], label=label)
        platform = platform or cues.platform_addressed(
            text.partition(":")[0] if ":" in text else ""
        )
        return _Scope(depth, text, optional, platform)

    def _enter(self, line: markup.Line, aside: bool) -> Place | None:
        """Start a section. None for one that is not read."""
        own = prose.plain(line.text)[:200]
        # A README's title may hold any word.
        is_title = self._main and not self._headings and line.heading == 1 and not _SETUP.match(own)
        title = "" if is_title else own
        outer = [heading for heading in self._headings if heading.depth < line.heading]
        scope = self._scope(line.heading, title, optional=cues.is_side_section(title), label=True)
        self._headings = [*outer, scope]
        self._items, self._lead, self._comment = [], _Scope(), _Scope()
        self._shell.state.folders.new_section()
        named = [heading.text for heading in self._headings if heading.text]
        titles = " ".join(named)
        if _ELSEWHERE.search(titles):
            return None
        installing = self._guide or bool(_SETUP.search(titles or own) or _START.search(own))
        installing &= not _RESULTS.search(titles)
        # What one model or tool of the repo needs besides is told in that one's own chapter.
        chapter = named[0] if named else ""
        if installing and self._chapter is None:
            self._chapter = chapter
        further = chapter != self._chapter and not (
            _SETUP.search(chapter) or _START.search(chapter)
        )
        optional = (aside and not installing) or (further and aside and self._found.installs > 0)
        preparing = (installing or _DATA.search(titles)) and not _USAGE.search(own)
        usage = self._place.usage and not preparing
        return replace(
            self._place,
            installing=installing,
            usage=usage,
            optional=self._place.optional or optional,
        )

    def _qualified(self, place: Place, *nearer: _Scope) -> Place:
        scopes = (*self._headings, *self._items, *nearer)
        platforms = {place.platform, *(scope.platform for scope in scopes)}
        return replace(
            place,
            optional=place.optional or any(scope.optional for scope in scopes),
            platform="other"
            if "other" in platforms
            else "windows"
            if "windows" in platforms
            else "",
        )

    def _read_line(self, line: markup.Line, section: Place) -> None:
        bullet = None if line.code and line.text[:1] != ">" else _BULLET.match(line.text)
        body = line.text[bullet.end() :] if bullet else line.text
        text, place = prose.plain(body), section.at(line.number)
        is_command = bool(_COMMAND.match(body))
        if line.source:
            self._items = [item for item in self._items if item.depth < line.indent]
        if (
            line.code
            or is_command
            or (
                line.indent >= 4
                and not bullet
                and body
                and "`" not in body
                and body[-1] not in ".:"
            )
        ):
            here = self._read_code(body, text, place)
        else:
            here = self._read_prose(line, body, text, place, item=bool(bullet))
        if here.platform == "other":
            return
        in_table = body.strip("| ").count("|") > 1
        listed = place.installing and (_SUBJECT.match(text) or re.match("#.*tested", text))
        stating = (listed or not line.code) and (place.installing or self._main)
        titles = " ".join(heading.text for heading in self._headings)
        if stating and not (
            is_command or in_table or _DATED_OR_TASK.match(body) or _RESULTS.search(titles)
        ):
            words = re.split(r"\b(?:pip3?|conda) (?:install|create)", text)[0]
            where = replace(here, optional=self._place.optional)
            self._read_versions(line, words, where, item=bool(bullet) or line.code)
        if place.installing and _BULLET.match(line.text):
            self._read_listed(prose.plain(_BULLET.sub("", line.text, 1)), here)
        if not (
            line.code
            or is_command
            or self._block
            or (bullet and prose.says_tested(self._lead.text))
        ):
            self._lead = self._said

    def _read_code(self, body: str, text: str, place: Place) -> Place:
        if not body or body.startswith("#"):
            remark = text.lstrip("# ")
            if not _COMMAND.match(remark):
                scope = self._scope(0, remark, optional=cues.says_optional(remark))
                runs_on = bool(body and self._block) and self._block[-1][0].startswith("#")
                self._comment = self._comment if runs_on and scope[2:] == (False, "") else scope
        remark = prose.plain("".join(re.split(r" [#(]", body, maxsplit=1)[1:]))
        optional = "optional" in remark or remark.startswith("only ")
        beside = self._scope(0, remark, optional=optional) if remark else _Scope()
        here = self._qualified(place, self._lead, self._comment, beside)
        self._block.append((body, here))
        return here

    def _read_prose(
        self, line: markup.Line, body: str, text: str, place: Place, *, item: bool
    ) -> Place:
        self._run_block()
        self._comment = _Scope()
        whole = "optional" in text[:30]
        last = text.rpartition(". ")[2]
        self._said = self._scope(line.indent, text, optional=whole or cues.says_optional(last))
        if line.heading:
            self._said = _Scope(text=text)
        here = self._qualified(
            place, self._said._replace(optional=whole or cues.says_optional(text))
        )
        for command in re.findall(r"`([^`]+)`", body):
            self._shell.run([(command, here)])
        self.links += [(a or b, here) for a, b in _LINK.findall(line.source)]
        if item:
            option = bool(cues.option_number(text)) and self._said.optional
            self._items.append(self._said._replace(optional=whole or option))
        return here

    def _run_block(self) -> None:
        if self._block:
            self._shell.run(self._block)
        self._block = []

    def _read_listed(self, text: str, place: Place) -> None:
        """An item that is only the name of a well-known package, perhaps with a version."""
        if len(text) < 80 and (item := _LISTED.fullmatch(text)):
            name, version = normal(item[1]), item[2] or ""
            name = self._found.names.from_conda.get(name, name)
            if self._found.names.knows(name):
                spec = specs.loose(version) if "opencv" not in name else ""
                self._listed.append((name, spec, place))

    def _add_listed(self, start: int) -> None:
        """A list names all that may be of use. The commands say which of it is optional."""
        told = (mention.requirement for mention in self._found.packages[start:])
        optional = {package.name for package in told if package.optional}
        for name, spec, place in self._listed:
            here = replace(place, optional=place.optional or name in optional)
            requirement.add(self._found, name + spec, here)

    def _read_versions(self, line: markup.Line, text: str, place: Place, *, item: bool) -> None:
        title = self._headings[-1].text if self._headings else ""
        tested = item and prose.says_tested(f"{self._lead.text} {title}")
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
