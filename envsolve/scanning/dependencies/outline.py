"""Where a reader is in a document, and what the headings, lists and remarks above it say."""

import re
from typing import NamedTuple

from msgspec.structs import replace

from envsolve.model import lazy
from envsolve.scanning.dependencies import cues, markup, prose
from envsolve.scanning.dependencies.findings import Findings, Place

SETUP = lazy.compile(
    r"install|require|depend|set[ -]?up|environment|prerequi|\bbuild|compil|\benvs?\b"
    r"|安装|环境|依赖"
)
_START = lazy.compile(r"get(ting)? started|quick ?start")  # its subsections are about anything
_DATA = lazy.compile(r"\bdata|download|pre-?process|convert|export|weights|checkpoints")
_PREPARATION = lazy.compile(
    r"^\W*(\d\W*)*data ?(sets?)?\W*$"
    r"|prepar|download|process|convert|export|generat|weights|checkpoints"
)
_TASK = lazy.compile(r"\brun|train|test|eval|infer|demo")
_USAGE = lazy.compile(rf"{_TASK.pattern}|usage|example|start")
_ELSEWHERE = lazy.compile(
    r"\b(news|updates?|change ?log|history|to-?do|roadmap|faq|trouble ?shoot\w*|known issues"
    r"|citation|acknowledg\w+|contribut\w+)\b"
)
_NEWS = lazy.compile(r"\b(news|updates)\b")
_RESULTS = lazy.compile(r"\b(results?|benchmarks?)\b")
_OF_ONE_COMMAND = lazy.compile(r"\W*(or\W*$|or \w+ (pip|conda)|.{0,40}\b(cuda|torch) ?[<>=]*\d)")
_OPTIONAL_STEP = lazy.compile(r"(compile|build|install) .*\(optional\)\W*")
_WRAPPED = 60  # a shorter line was ended on purpose
_FROM_SOURCE = lazy.compile(r"source|clone|build|compil")


class Remark(NamedTuple):
    """A heading, an item, a sentence or a comment, and what it says of the commands under it."""

    depth: int = 0
    text: str = ""
    optional: bool = False
    alternative: bool = False  # another way to do what an earlier part did
    platform: cues.Platform = ""


class Outline:
    def __init__(
        self, found: Findings, place: Place, *, guide: bool, main: bool, aside: bool
    ) -> None:
        """Start at the top. With `aside`, commands outside an install section are optional."""
        self._found, self._place = found, place
        self._guide, self._main, self._aside = guide, main, aside
        optional = place.optional or aside
        self.section: Place | None = replace(place, installing=guide, optional=optional)
        self.title = ""
        self.reports = False  # whether the section is one of results, whose versions are history
        self.lead = Remark()  # the sentence that introduces the present list or block
        self._comment = Remark()  # the comment above the present command
        self._label = Remark()  # a line that only names a platform holds up to the next block
        self._step_optional = False  # an item names a step so, and its commands are yet to come
        self._unfinished = (-1, "")  # a line whose sentence goes on in the next, with its number
        self._headings: list[Remark] = []
        self._folds: list[Remark] = []  # the open folded parts, which may hold any heading
        self._items: list[Remark] = []  # those that the present line is indented under
        self._name: str | None = None  # the document's title
        self._chapter: str | None = None  # the one with the first section on installing
        self._before_options = found.installs

    def _remark(self, depth: int, text: str, *, optional: bool, label: bool = False) -> Remark:
        """Read one remark. A later option is an alternative if an earlier one installs anything."""
        number, installs = cues.option_number(text), self._found.installs
        if number == 1:
            self._before_options = installs
        is_later = number > 1 and installs > self._before_options
        alternative = is_later and not _FROM_SOURCE.search(text)
        platform = cues.platform_addressed(text.rpartition(". ")[2], label=label)
        if not platform and ":" in text:
            platform = cues.platform_addressed(text.partition(":")[0])
        optional = optional or cues.is_for_one_gpu(text, label=label)
        return Remark(depth, text, optional, alternative, platform)

    def enter(self, line: markup.DocLine) -> None:
        """Start the section of that heading."""
        own = prose.plain(line.text)[:200]
        # A README's title may hold any word.
        is_title = self._main and not self._headings and line.heading == 1 and not SETUP.match(own)
        self.title = "" if is_title else own
        folded = line.heading == markup.FOLDED
        optional = cues.is_side_section(self.title) or (folded and cues.says_optional(own))
        self._headings = [heading for heading in self._headings if heading.depth < line.heading]
        if SETUP.search(own) or _USAGE.search(own):  # news on top does not hold all that follows
            self._headings = [h for h in self._headings if h.depth > 1 or not _NEWS.search(h.text)]
        self._headings.append(self._remark(line.heading, self.title, optional=optional, label=True))
        if folded:
            self._folds = [*self._folds, self._headings[-1]] if own else self._folds[:-1]
        elif line.heading <= 2:  # one may never be closed
            self._folds = []
        self._items = []
        self.lead = self._comment = self._label = Remark()
        named = [heading.text for heading in self._headings if heading.text]
        if self._name is None:
            self._name = own if line.heading == 1 else ""
        is_under_title = named[:1] == [self._name] and not SETUP.search(self._name)
        chapters = named[1:] if is_under_title else named
        titles, chapter = " ".join(named), "".join(chapters[:1])
        own = own or "".join(named[-1:])
        self.reports = bool(_RESULTS.search(titles)) and not re.search("install|requir", own)
        about_setup = self._guide or SETUP.search(titles or own) or _START.search(own)
        installing = bool(about_setup) and not self.reports
        if installing and self._chapter is None:
            self._chapter = chapter
        # What one model or tool of the repo needs besides is told in that one's own chapter.
        general = chapter == self._chapter or SETUP.search(chapter) or _START.search(chapter)
        required = installing and (general or not self._found.installs)
        preparing = (installing or _DATA.search(titles)) and not _USAGE.search(own)
        if _TASK.search(" ".join(named[-2:-1])) and not any(map(_PREPARATION.search, named)):
            preparing = False  # as in "Linux environment" or "On real data" under "Inference"
        section = replace(
            self._place,
            installing=installing,
            usage=self._place.usage and not preparing,
            optional=self._place.optional or (self._aside and not required),
        )
        self.section = None if _ELSEWHERE.search(titles) else section

    def dedent(self, indent: int) -> None:
        self._items = [item for item in self._items if item.depth < indent]

    def comment(self, text: str, *, runs_on: bool) -> None:
        """Note a comment or an empty line in a block. It `runs_on` from the line before."""
        remark = self._remark(0, text, optional=cues.says_optional(text))
        if not (runs_on and text) or remark.optional or remark.alternative or remark.platform:
            self._comment = remark

    def command(self, place: Place, text: str, *, consumes: bool) -> Place:
        """Return the place of a line of code with the comment `text` at its end."""
        beside = self._remark(0, text, optional="optional" in text or text.startswith("only "))
        if cues.tells_what_to_do(text):  # "on macOS, add quotes" is no reason to pass it over
            beside = beside._replace(platform="")
        here = self._within(place, self.lead, self._comment, beside)
        self._label, self._step_optional = Remark(), False
        if consumes and _OF_ONE_COMMAND.match(self._comment.text):
            self._comment = Remark()
        return here

    def sentence(self, place: Place, line: markup.DocLine, text: str, *, item: bool) -> Place:
        """Return the place of a line of prose, which then introduces what follows."""
        number, begun = self._unfinished
        goes_on = number == line.number - 1 and not (item or line.heading)
        if goes_on:
            text = f"{begun} {text}"
        is_wrapped = (
            not line.heading and (goes_on or len(line.text) > _WRAPPED) and text[-1:] not in ".:!?|"
        )
        self._unfinished = (
            (line.number, text.rpartition(". ")[2][-300:]) if is_wrapped else (-1, "")
        )
        if item or line.heading:
            self._step_optional = item and bool(_OPTIONAL_STEP.fullmatch(text))
        whole = "optional" in text[:30] or self._step_optional
        remark = (
            Remark(text=text) if line.heading else self._remark(line.indent, text, optional=whole)
        )
        own = remark._replace(optional=cues.says_optional(text, of_itself=True))
        here = self._within(place, own)
        self._comment = Remark()
        if remark.platform and not item and len(text.split()) <= 3:
            self._label = remark
        remark = remark._replace(platform=remark.platform or self._label.platform)
        if item:
            self._items.append(remark)
        if not (item and prose.says_tested(self.lead.text)):
            last = text.rpartition(". ")[2]
            optional = whole or cues.says_optional(last) or cues.is_for_one_gpu(last)
            only_remarks = last.endswith(".") and not cues.introduces(last, line.text)
            platform = self._label.platform if only_remarks else remark.platform
            self.lead = remark._replace(optional=optional, platform=platform)
        return here

    def _within(self, place: Place, *nearer: Remark) -> Place:
        remarks = (*self._folds, *self._headings, *self._items, *nearer)
        said = [remark.text for remark in remarks if remark.optional]
        ways = list(map(cues.offers_other_way, said))
        optional, alternative = place.optional or bool(ways), any(r.alternative for r in remarks)
        place = replace(
            place,
            optional=optional or alternative,
            called_optional=alternative or not all(map(cues.is_condition, said)),
            other_way=all(ways) and (bool(ways) or alternative),
            alternative=alternative and not optional,
            purpose=any(cues.names_purpose(remark.text) for remark in nearer),
            names_linux=any(r.platform == "linux" and cues.names_linux(r.text) for r in remarks),
        )
        platforms = {place.platform, *(remark.platform for remark in remarks)}
        if "other" in platforms:
            return replace(place, platform="other")
        return replace(place, platform="windows") if "windows" in platforms else place
