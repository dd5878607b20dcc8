"""A parser of shell that never fails: docs mix commands with prose, prompts and placeholders."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

from envsolve.model import lazy
from envsolve.scanning.dependencies.findings import MAX_LINE_CHARS, Place
from envsolve.scanning.dependencies.pip import logical_lines

MAX_NESTING = 20
_MAX_QUOTED_LINES = 60
_MAX_LIST_LINES = 500
_OPERATOR = lazy.compile(r";;&?|&&|\|\||[;|)]|&(?!\S)")
_CHOICE = r"[<{\[][\w.-]+(?: ?\| ?[\w.-]+)+[>}\]]"  # <train|test> is no pipeline
_PLAIN = lazy.compile(rf"(?:{_CHOICE}|" r"""[^\s;|&()"'`\\$]|&(?!&|\s|$)|\$(?![({])|\\.?)+""")
_CLOSERS = {"$(": ")", "${": "}", "(": ")", '"': '"', "'": "'", "`": "`"}
_MARK = lazy.compile(r"""\\.|\$[({]|[()}"'`]""")
_LEADING = ("then", "do", "else", "if", "elif", "while", "until", "!", "{")
_PROMPT = lazy.compile(r"^(\([\w.-]+\) *)?([\w@:~/.-]*\$ |>+ )|^\([\w.-]+\) +(?=\w)|^[!%](?=\w)")
_HERE_DOCUMENT = lazy.compile(r"""(?<!<)<<-? ?["'\\]?([A-Za-z_]\w*)""")
_QUOTED = lazy.compile(r"""\"[^"]*"|'[^']*'|<[^<>]*>""")
_NO_FILE = lazy.compile(r">& ?[\d-]$|/dev/\w+$|> ?\$?null?$|\blog\b|>$", re.I)
_REDIRECTION = lazy.compile(r"[\d&]?>>?&?|<<?<?")


class Simple(Struct, eq=False):
    words: list[str]  # with their quotes
    place: Place
    redirections: tuple[str, ...] = ()  # as written: "> out.txt"

    @property
    def text(self) -> str:
        return " ".join([*self.words, *self.redirections])

    @property
    def writes(self) -> bool:
        """Whether its output goes to a file other than a log."""
        joined = (w for w in self.words[1:] if re.search(r">[\w$~./]", _QUOTED.sub("_", w)))
        inside = joined if self.words[:1] in (["echo"], ["printf"], ["cat"]) else ()
        outputs = (text for text in (*self.redirections, *inside) if ">" in text)
        return any(not _NO_FILE.search(text) for text in outputs)


class Chain(Struct, eq=False):
    links: list[tuple[str, list["Node"]]]  # each pipeline, after its operator: "", "&&" or "||"


class Branches(Struct, eq=False):
    """An `if` or a `case`. The test of an `else` is None, and a pattern's starts with `case`."""

    arms: list[tuple["Node | None", "Group"]]


class Loop(Struct, eq=False):
    head: Simple  # from `for` or `while` on
    body: "Group"


class Group(Struct, eq=False):
    nodes: list["Node"]
    subshell: bool = False
    function: str = ""  # the name that it is defined under


Node = Simple | Chain | Branches | Loop | Group


class _Token(NamedTuple):
    text: str
    place: Place
    operator: bool = False


def parse(lines: Iterable[tuple[str, Place]]) -> Group:
    return _Parser([token for line in lines for token in _tokens(*line)]).group()


def words_of(node: Node) -> list[str]:
    """Return the words of a test: a command, or a chain of them."""
    match node:
        case Simple():
            return node.words
        case Chain():
            return [word for _, stages in node.links for word in words_of(Group(stages))]
        case Group():
            return [word for inner in node.nodes for word in words_of(inner)]
    return []


def script_lines(text: str) -> Iterator[tuple[int, str]]:
    """A script's lines, with open quotes and lists joined, and here-documents left out."""
    lines = list(logical_lines(text, "\\^"))
    at = 0
    while at < len(lines):
        number, line = lines[at]
        at += 1
        if len(line) > MAX_LINE_CHARS:
            continue
        opened = re.match(r"""[^#"']*?(["']|(?<==)\()""", line)
        if opened and end_of(line, opened.start(1)) < 0:
            joined = line
            limit = _MAX_LIST_LINES if opened[1] == "(" else _MAX_QUOTED_LINES
            for count, (_, more) in enumerate(lines[at : at + limit], 1):
                joined = f"{joined} {more.partition('#')[0]}"[:MAX_LINE_CHARS]
                end = end_of(joined, opened.start(1)) if _CLOSERS[opened[1]] in more else -1
                is_reopened = opened[1] == "'" and joined.count("'", opened.start(1)) % 2
                if end > 0 and not is_reopened:  # as it is after each `'$NAME'` inside
                    line, at = joined, at + count
                    break
        if not line.startswith("#") and (document := _HERE_DOCUMENT.search(line)):
            while at < len(lines) and lines[at - 1][1] != document[1]:
                at += 1
        yield number, line


def end_of(text: str, start: int) -> int:
    """Where the quote, bracket or substitution that opens at `start` ends; -1 if it does not."""
    expected: list[str] = []
    for mark in _MARK.finditer(text, start):
        inside = expected[-1] if expected else ""
        if mark[0] == inside or (inside == "'" and mark[0] == "\\'"):
            expected.pop()
            if not expected:
                return mark.end()
        elif mark[0] in _CLOSERS and inside != "'" and not (inside == '"' and mark[0] in "('"):
            expected.append(_CLOSERS[mark[0]])
    return -1


def _tokens(line: str, place: Place) -> Iterator[_Token]:
    line = _PROMPT.sub("", line.strip())
    if "install" in line:  # neither a bound nor a placeholder is a redirection
        line = re.sub(r"(?<=\w) ([<>=]=|[<>]) (?=\d)", r"\1", line)
        line = re.sub(r"< ([A-Za-z][\w -]*) >", r"<\1>", line)
    at, first, balanced = 0, True, True
    while at < len(line) and line[at] != "#":
        start = at
        if line[at].isspace():
            at += 1
        elif operator := _OPERATOR.match(line, at):
            at, first = operator.end(), True
            yield _Token(operator[0][:2], place, True)
        elif first and line[at] == "(" and line[at + 1 : at + 2] != "(":
            at += 1
            yield _Token("(", place, True)
        else:
            while at < len(line) and not line[at].isspace() and not _OPERATOR.match(line, at):
                plain = _PLAIN.match(line, at)
                end = plain.end() if plain else end_of(line, at) if balanced else -1
                balanced &= end > 0
                at = max(end, at + 1)
            first = first and line[start:at] in _LEADING
            yield _Token(line[start:at], place)
    yield _Token(";", place, True)


class _Parser:
    def __init__(self, tokens: list[_Token]) -> None:
        self._tokens = tokens
        self._at = self._depth = 0

    def _peek(self, ahead: int = 0) -> str:
        at = self._at + ahead
        return self._tokens[at].text if at < len(self._tokens) else ""

    def _take(self, *texts: str) -> bool:
        taken = self._peek() in texts
        self._at += taken
        return taken

    def _skip_separators(self) -> None:
        while self._take(";", "&"):
            pass

    def _leads_to(self, keyword: str) -> bool:
        """Whether the next statement starts with `keyword`, as it does not after English."""
        ahead = [token.text for token in self._tokens[self._at : self._at + 200]]
        rest = ahead[ahead.index(";") :] if ";" in ahead else []
        return next((text for text in rest if text != ";"), "") == keyword

    def group(self, *ends: str) -> Group:
        """The statements up to one of `ends`, which is left to the caller."""
        nodes: list[Node] = []
        self._depth += 1
        self._skip_separators()
        while self._peek() and self._peek() not in ends:
            before = self._at
            nodes.append(self._chain())
            self._at += self._at == before
            self._skip_separators()
        self._depth -= 1
        return Group(nodes)

    def _closed(self, end: str) -> Group:
        body = self.group(end)
        self._take(end)
        return body

    def _chain(self) -> Node:
        first = [self._command()]
        links = [("", first)]
        while (operator := self._peek()) in ("&&", "||", "|"):
            self._at += 1
            self._skip_separators()
            if self._peek() and operator == "|":
                links[-1][1].append(self._command())
            elif self._peek():
                links.append((operator, [self._command()]))
        return Chain(links) if links[1:] or first[1:] else first[0]

    def _command(self) -> Node:
        word = self._peek()
        if self._depth > MAX_NESTING:
            return self._simple()
        if word == "if" and self._leads_to("then"):
            return self._if()
        if word == "case" and self._peek(2) == "in":
            return self._case()
        if word in ("for", "while", "until") and self._leads_to("do"):
            head = self._simple()
            self.group("do")
            self._take("do")
            return Loop(head, self._closed("done"))
        if self._take("(", "{"):
            return Group(self._closed(")" if word == "(" else "}").nodes, subshell=word == "(")
        if word == "function" or word.endswith("()") or self._peek(1) == "()":
            self._take("function")
            name = self._peek().partition("(")[0]
            self._at += 1
            self._take("()")
            self._skip_separators()
            return Group(self._closed("}").nodes if self._take("{") else [], function=name)
        return self._simple()

    def _simple(self) -> Simple:
        place = self._tokens[self._at].place
        words: list[str] = []
        redirections = []
        while self._peek() and not self._tokens[self._at].operator:
            word = self._peek()
            self._at += 1
            if _REDIRECTION.fullmatch(word) and "[[" not in words[:2]:
                if self._peek() and not self._tokens[self._at].operator:
                    word = f"{word} {self._peek()}"
                    self._at += 1
                redirections.append(word)
            elif re.match(r"[\d&]?>", word):
                redirections.append(word)
            else:
                words.append(word)
        return Simple(words, place, tuple(redirections))

    def _if(self) -> Branches:
        arms: list[tuple[Node | None, Group]] = []
        while self._take("elif" if arms else "if"):
            test = self._closed("then")
            arms.append((test, self.group("elif", "else", "fi")))
        if self._take("else"):
            arms.append((None, self.group("fi")))
        self._take("fi")
        return Branches(arms)

    def _case(self) -> Branches:
        subject = self._peek(1)
        self._at += 3
        arms: list[tuple[Node | None, Group]] = []
        self._skip_separators()
        while self._peek() and not self._take("esac"):
            place, patterns = self._tokens[self._at].place, []
            while self._peek() and not self._take(")", ";"):
                if not self._tokens[self._at].operator:
                    patterns.append(self._peek())
                self._at += 1
            test = None if patterns == ["*"] else Simple(["case", subject, *patterns], place)
            arms.append((test, self.group(";;", "esac")))
            self._take(";;")
            self._skip_separators()
        return Branches(arms)
