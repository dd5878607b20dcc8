"""Finding the declarations in torch's headers that no look-up in a translation unit can find.

C++ finds declarations by name. So once a name is used, every declaration of it that may be seen
from there stays, overloads and specialisations too, and the names in those are used in their turn.
"""

import re
from collections import defaultdict
from typing import DefaultDict, Dict, FrozenSet, Iterable, List, NamedTuple, Sequence, Tuple

from .declarations import WORD, Code, Declaration

Spaces = FrozenSet[str]  # the names of namespaces
# A name, and the namespaces that must be searched for it. Besides a plain one: `f(` is called,
# `.f` is taken from an object, `class C` stays, and `in a b` says that a type of a::b does.
_Needs = Sequence[Tuple[str, Spaces]]

_ANY: Spaces = frozenset()
# As if a namespace, which only the source and the headers that are `apart` search. The rest of
# torch merely points to the classes there.
_APART: Spaces = frozenset(["<apart>"])
_USE = re.compile(r"(\.|->|::|)([A-Za-z_]\w*(?:\s*::\s*[A-Za-z_]\w*)*)(?=\s*([(<]|))")
_NAMESPACE = re.compile(r"namespace\b([\w\s:=]*)")
_IMPLIED = " begin() end() get() std::tuple_size std::tuple_element"  # by loops and bindings
_SUBJECT = re.compile(r"<\s*([\w:]+)\s*[<,>](?!.*>\s*::)", re.S)
# An operand to which nothing converts: a reference that is not const, or a deduced type.
_EXACT = re.compile(r"[(,]\s*(?:[\w:]*?(\w+)\s*&(?!&)|[\w\s:]*?(\w+)<_[\w\s,]*>(?!\s*::))")


class Stretch(NamedTuple):
    """A part of the text that is torch's."""

    start: int
    end: int
    is_hollow: bool = False  # its functions are to lose their bodies
    is_apart: bool = False  # it is of a part of torch that the source does not name
    names: Sequence[str] = ()  # all that it declares, if that is known without splitting it


class _Item(NamedTuple):
    declaration: Declaration
    scope: Spaces
    stretch: Stretch
    is_member: bool = False


def _inside(spaces: Spaces) -> str:
    return " ".join(("in", *sorted(spaces)))


def _spaces_named(text: str) -> Spaces:
    return frozenset(WORD.findall(" ".join(_NAMESPACE.findall(text))))


class Reach:
    """The text that is not torch's is the C++ `library`, or else counts as the source's `own`."""

    def __init__(self, code: Code, stretches: Sequence[Stretch], own: str, library: str) -> None:
        self.unused: Dict[int, int] = {}  # the end for each start
        self.hollow: List[Tuple[int, int]] = []  # the bodies that are to go
        self._code, self._spaces = code, _spaces_named(code.text)
        self._directives: List[Tuple[Spaces, Spaces]] = []  # which namespaces open which
        self._closed: Dict[Spaces, Spaces] = {}
        self._used: Dict[str, Spaces] = {}
        self._due: List[Tuple[_Item, _Needs]] = []
        self._waiting: DefaultDict[str, List[Tuple[_Item, _Needs]]] = defaultdict(list)
        items = [item for stretch in stretches for item in self._items(stretch)]
        named = [item.declaration for item in items if item.declaration.names]
        self._classes = {
            one.names[-1] for one in named if one.kind == "class" and not one.arguments
        }
        for text, scope in ((own + _IMPLIED, _APART), (library, _ANY)):
            self._use(text, scope)
            self._note(_inside(frozenset([space])) for space in _spaces_named(text))
        # A name that the other code has, or that an alias has, may be of another type.
        self._sure = self._classes.difference(
            self._used, (one.names[0] for one in named if one.kind in ("alias", "enum"))
        )
        self._offer(items)
        while self._due:
            self._consider(*self._due.pop())

    def _items(self, stretch: Stretch, scope: Spaces = _ANY) -> Iterable[_Item]:
        if stretch.names:
            whole = Declaration(stretch.start, stretch.end, "unsplit", stretch.names)
            yield _Item(whole, scope, stretch)
            return
        for one in self._code.declarations(stretch.start, stretch.end, members=False):
            if one.kind == "namespace":
                inner = stretch._replace(start=one.body[0], end=one.body[1])
                yield from self._items(inner, scope.union(one.names))
            elif one.kind == "directive":
                opened = _spaces_named(self._code.text[one.start : one.end])
                self._directives.append((frozenset(one.names) or scope, opened))
            elif one.end > one.start + 1:
                yield _Item(one, scope, stretch)

    def _offer(self, items: Iterable[_Item]) -> None:
        for item in items:
            self.unused[item.declaration.start] = item.declaration.end
            self._due += ((item, needs) for needs in self._ways(item))

    def _ways(self, item: _Item) -> List[_Needs]:
        """Return the ways in which it may be found."""
        one, scope = item.declaration, item.scope
        if one.kind == "other":
            return [[]]
        if one.kind in ("enum", "assertion", "unsplit"):
            return [[(name, scope)] for name in one.names]
        *qualifiers, name = one.names
        if item.is_member:
            is_static = "static" in self._code.text[one.start : one.body[0] or one.end]
            return [[(name if is_static else "." + name, _ANY)]]
        owner = self._first_type(qualifiers)
        if owner:  # it defines a member
            return [[(owner, scope), (name, _ANY)]]
        apart = _APART if item.stretch.is_apart else _ANY
        if one.kind == "function":
            operands = _EXACT.findall(one.arguments.partition("operator")[2].partition(")")[0])
            exact = self._staying(first or second for first, second in operands)
            home = _inside(scope.union(qualifiers))
            plain = scope | apart if name == "operator" else scope
            return [[(name, plain), *exact], [(name + "(", apart), (home, _ANY), *exact]]
        found = _SUBJECT.match(one.arguments)
        subject = self._first_type(WORD.findall(found[1] if found else ""))
        is_defined = one.kind == "class" and one.body[1] and not one.arguments
        return [[(name, scope | apart if is_defined else scope), *self._staying([subject])]]

    def _first_type(self, names: Iterable[str]) -> str:
        return next((n for n in names if n in self._classes or n not in self._spaces), "")

    def _staying(self, names: Iterable[str]) -> _Needs:
        return [(f"class {name}", _ANY) for name in names if name in self._sure]

    def _consider(self, item: _Item, needs: _Needs) -> None:
        one = item.declaration
        if self.unused.get(one.start) != one.end:
            return
        for name, spaces in needs:
            if name not in self._used or not spaces <= self._used[name]:
                self._waiting[name].append((item, needs))
                return
        del self.unused[one.start]
        if one.kind == "unsplit":
            self._offer(self._items(Stretch(one.start, one.end)))
        else:
            self._keep(item)

    def _keep(self, item: _Item) -> None:
        one = item.declaration
        scope = item.scope.union(self._spaces.intersection(one.names[:-1]))
        if one.kind == "class":
            self._note([f"class {one.names[-1]}"])
        if one.kind in ("class", "enum", "other") and (one.body[1] or "torch" not in scope):
            self._note([_inside(scope)])
        searched = scope | _APART if item.stretch.is_apart and one.body[1] else scope
        if one.kind != "class" or not one.body[1]:
            self._use(self._text(one, item.stretch), searched)
            return
        parts = [self._code.text[one.start : one.body[0]]]
        for member in self._code.declarations(*one.body, members=True):
            if member.kind == "function" and member.names[0] not in (one.names[-1], "operator"):
                self._offer([_Item(member, scope, item.stretch, is_member=True)])
            else:
                parts.append(self._text(member, item.stretch))
        self._use(" ".join(parts), searched)

    def _text(self, one: Declaration, stretch: Stretch) -> str:
        body = self._code.idle_body(one) if stretch.is_hollow else None
        if body:
            self.hollow.append(body)
        return self._code.text[one.start : body[0] if body else one.end]

    def _use(self, text: str, scope: Spaces) -> None:
        """Note each name in a text, with the namespaces in which it may be looked up."""
        scope = self._opened(scope | _spaces_named(text))
        plain, called, anywhere = {"operator"}, {"operator("}, set()
        for before, name, after in set(_USE.findall(text)):
            if ":" in name:
                words = WORD.findall(name)
                self._note(words, self._opened(scope.union(self._spaces.intersection(words))))
                if before or after or self._first_type(words[:-1]):
                    anywhere.add("." + words[-1])
            elif before == "." or (before, after) == ("->", "("):
                anywhere.update((name, "." + name))
            else:
                plain.add(name)
                if before or after:
                    anywhere.add("." + name)
                    called.add(name + "(")
        self._note(plain, scope)
        self._note(called, scope & _APART)
        self._note(anywhere)

    def _opened(self, spaces: Spaces) -> Spaces:
        """Add what using-directives and aliases make visible through these namespaces."""
        if spaces not in self._closed:
            more = spaces.union(*(gives for needs, gives in self._directives if needs <= spaces))
            self._closed[spaces] = spaces if more == spaces else self._opened(more)
        return self._closed[spaces]

    def _note(self, names: Iterable[str], spaces: Spaces = _ANY) -> None:
        for name in names:
            old = self._used.get(name)
            if old is None or not spaces <= old:
                self._used[name] = spaces | old if old else spaces
                self._due += self._waiting.pop(name, ())
