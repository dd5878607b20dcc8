import ast

import pytest

from envsolve.scanning.dialects import parse_any_dialect

LAST = "setup(name='a')"


@pytest.mark.parametrize(
    "start",
    [
        "type Pins = list[str]",
        "def first[T](items: list[T]) -> T:\n    return items[0]",
        "try:\n    pass\nexcept A, B:\n    pass",
        "print 'building'\nif x:\n    print 'more'",
        "pins = [\n    t'{a}',\n    'b',\n]",
    ],
)
def test_the_rest_of_a_script_keeps_its_lines(start):
    last = parse_any_dialect(f"{start}\n{LAST}").body[-1]
    assert (ast.unparse(last), last.lineno) == (LAST, start.count("\n") + 2)


def test_an_f_string_may_reuse_its_quotes():
    module = parse_any_dialect('pin = f"torch=={V["torch"]}"')
    assert ast.dump(module) == ast.dump(ast.parse("pin = f\"torch=={V['torch']}\""))


def test_what_is_no_python_gives_none():
    assert parse_any_dialect("a\0b") is None
