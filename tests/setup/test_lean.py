"""Lean headers, with the machine's real g++ and a small stand-in for torch's headers."""

import subprocess
import sys

import pytest

from envsolve.probe import launch
from envsolve.probe.shim import caching
from envsolve.probe.shim.settings import HEADERS, WRAPPER
from tests.setup.test_shim import shim

BASE = """
#pragma once
#define LEVEL 2
namespace c10 {
struct Scalar { Scalar(int value) : value(value) {} int value; };
struct Box { int (*call)(int); char tail; int pick(long) { return 1; } int pick(int) { return 2; }
  static int twice(int x) { return 2 * x; } int unusable() { return NOT_DECLARED; } };
enum Colour { red, green };
template <class T> struct Trait { static const int value = 1; };
struct Base { virtual int kind() { return 1; } };
struct Registry { explicit Registry(int n) { count() += n; }
  static int& count() { static int n; return n; } };
int late(Box);
}
namespace at { using namespace c10; }
"""
REST = """
#include <c10/core/Base.h>
#define FROM_A_CUT_HEADER 7
#define CALL(name) at::name##_op()
namespace c10 {
inline int size_of(Scalar) { return 1; }
inline int size_of(const Box&) { return 3; }
inline int operator+(Colour, Colour) { return 40; }
template <> struct Trait<Box> { static const int value = 5; };
template <class T> struct Trait<T*> { static const int value = 6; };
struct Derived : Base { int kind() { return 9; } };
static Registry registered(11);
inline int late(Box) { return 12; }
}
namespace at { inline int pasted_op() { return 8; } inline int shadowed(int) { return 13; } }
namespace torch { using namespace at; inline int unusable() {
#pragma omp parallel
{} return NOT_DECLARED; } }
"""
TORCH = {
    "include/c10/core/Base.h": BASE,
    "include/ATen/ATen.h": f'{REST}constexpr char padding[] = "{"x" * 1_000_000}";\n',
    "include/ATen/core/ivalue.h": "namespace c10 { inline int boxed() { return 14; } }\n",
}
START = "#include <ATen/ATen.h>\n#include <ATen/core/ivalue.h>\n"
# Each would also compile, to another value, if a declaration or a macro were lost.
CASES = {
    "#ifdef FROM_A_CUT_HEADER\n1\n#else\n0\n#endif": 1,
    "CALL(pasted)": 8,
    "size_of(c10::Box())": 3,
    "c10::red + c10::green": 40,
    "c10::Trait<c10::Box>::value": 5,
    "at::Trait<int*>::value": 6,
    "c10::Box().pick(1)": 2,
    "apply(c10::Box::twice)": 6,
    "int(sizeof(c10::Box))": 16,
    "static_cast<c10::Base&&>(c10::Derived()).kind()": 9,
    "c10::Registry::count()": 11,
    "generic(c10::Box())": 12,
    "[] { using namespace torch; return shadowed(1); }()": 13,
}
OWN = """
extern "C" int printf(const char*, ...);
int size_of(...) { return 0; }
int shadowed(long) { return 0; }
int apply(int (*f)(int)) { return f(3); }
template <class T> int generic(T x) { return late(x); }
"""


@pytest.fixture
def compiled(make_repo):
    """Compile expressions by way of the shim, and return the run. Its stdout has their values."""
    root = make_repo(TORCH)
    (root / WRAPPER).write_text(
        f'#!/bin/sh\n[ "$2" = -E ] || exec "$@"\necho ${HEADERS} >> ways\n'
        f'exec {sys.executable} -IS {launch.__file__} shim.lean "$@"\n'
    )
    (root / WRAPPER).chmod(0o755)

    def run(expressions, *flags, **env):
        lines = "".join(f'printf("%d ", (\n{one}\n));\n' for one in expressions)
        (root / "a.cpp").write_text(f"{START}{OWN}int main() {{\n{lines}}}\n")
        (root / "ways").write_text("")
        words = ["-Iinclude", *flags, "-MD", "-c", "a.cpp"]
        done = shim(root, "g++", *words, env=env, wrapper=str(root))
        if not done.returncode:
            subprocess.run(["g++", "a.o"], cwd=root, check=True)
            done.stdout = subprocess.check_output([root / "a.out"], text=True)
        return done, (root / "ways").read_text().split()

    run.root = root
    return run


def test_what_the_source_can_reach_stays_and_the_rest_goes(compiled):
    done, ways = compiled(CASES, "-fopenmp")  # the full headers do not compile, for NOT_DECLARED
    assert ways == ["hollow"], done.stderr
    assert dict(zip(CASES, map(int, done.stdout.split()), strict=True)) == CASES
    assert "include/ATen/core/ivalue.h" in (compiled.root / "a.d").read_text()


def test_a_body_that_is_needed_after_all_is_put_back_and_that_is_remembered(compiled):
    done, ways = compiled(["c10::boxed()"])
    assert (done.stdout, done.stderr, ways) == ("14 ", "", ["hollow", "lean"])
    done, ways = compiled(["c10::boxed() + 1"])
    assert (done.stdout, ways) == ("15 ", ["lean"])


def test_an_error_is_that_of_the_full_headers_and_is_not_remembered(compiled):
    done, ways = compiled(["missing"], "-DNOT_DECLARED=0")
    assert ways == ["hollow", "lean"]
    assert done.stderr.count("was not declared") == 1
    assert not list(caching.folder().glob("*/full"))


def test_the_full_headers_can_be_asked_for(compiled):
    done, ways = compiled(CASES, "-DNOT_DECLARED=0", **{HEADERS: "full"})
    assert (list(map(int, done.stdout.split())), ways) == (list(CASES.values()), [])
