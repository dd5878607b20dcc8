"""Plans and refusals, held against a plain restatement of the design's rules."""

import itertools
import operator
import re
from datetime import date

from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envsolve import NoSolution
from envsolve.solver.order import Order
from envsolve.solver.rules import RULES
from envsolve.solver.search import Search
from envsolve.solver.space import Candidate, Problem
from tests.solver.support import facts, machine, options, project, solve


def sometimes(*values):
    return st.sampled_from([""] * len(values) + list(values))


machines = st.builds(
    lambda sms, **fields: machine(*sms, **fields),
    st.lists(st.sampled_from([52, 61, 70, 75, 80, 86, 89, 90, 100, 120]), min_size=1, max_size=2),
    platform=st.sampled_from(["linux-64", "linux-64", "win-64", "linux-aarch64"]),
    driver=sometimes("470.57.02", "535.104.05", "581.10"),
    glibc=sometimes("2.17", "2.31", "2.41"),
)
repos = st.builds(
    project,
    torch=sometimes("==1.7.1", "==1.12.*", ">=1.8,<2", "==2.1.2", ">=2.6"),
    python=sometimes("==3.7.*", ">=3.10"),
    cuda=sometimes("==10.2.*", "==11.3.*", "==12.4.*"),
    date=st.none() | st.dates(date(2019, 1, 1), date(2026, 12, 1)),
)
flags = st.fixed_dictionaries(
    {
        "torch": sometimes("1.10", "2.1", "<2.6", ">=2.9"),
        "python": sometimes("3.8", "3.12"),
        "cuda": sometimes("11.8", "12.1", "13.0"),
        "sources": st.sampled_from([None, None, "pypi,conda-forge", "pytorch,pypi,conda-forge"]),
        "prefer": st.sampled_from(["faithful", "latest"]),
    }
)


def runs(code, sm):
    return code == sm or (code // 10 == sm // 10 and code < sm and code not in (53, 62, 72, 87))


def inside(version, spec):
    return Version(version) in SpecifierSet(spec)


def torch_is_sound(build, target, asked):
    return (
        build.platform == target.platform
        and build.origin in asked.sources
        and inside(build.version, asked.torch)
        and all(any(runs(code, gpu.sm) for code in build.sms) for gpu in target.gpus)
        and Version(target.glibc or "99") >= Version(build.glibc)
    )


def is_sound(build, python, route, compiler, target, asked):
    kb = facts()
    torch, cuda, version = (
        kb.torches[build.version],
        kb.cudas[route.cuda],
        Version(compiler.version),
    )
    usable = [sm for sm in cuda.sms if f"{sm // 10}.{sm % 10}" in torch.archs]
    field = "driver_windows" if target.platform == "win-64" else "driver_linux"
    drivers = [cuda, kb.cudas[build.cuda], *(kb.architectures[gpu.sm] for gpu in target.gpus)]
    if compiler.name == "gcc":
        bounds = dict(torch.gcc_bounds).get(route.cuda, "")
        most = min(cuda.gcc_max, route.gcc_max or 99)
        accepted = max(cuda.gcc_min, torch.gcc_min) <= version.major <= most
        accepted &= inside(compiler.version, bounds)
    else:
        accepted = cuda.msvc_min <= version.major * 100 + version.minor <= cuda.msvc_max
        accepted &= Version(route.cuda) >= Version(compiler.cuda_min)
    seen = {
        "python": python,
        "torch": build.version,
        "torch_cuda": build.cuda,
        "cuda": route.cuda,
        "torch_origin": build.origin,
        "platform": target.platform,
        "glibc": target.glibc,
        compiler.name: compiler.version,
    }
    breaks = [entry for entry in kb.breaks if not entry.uses]
    label = str(version.major) if compiler.name == "gcc" else compiler.version
    probe = kb.probes.get((build.platform, *build.key[:3], route.cuda, route.origin, label))
    return (
        accepted
        and target.platform in route.platforms
        and target.platform in compiler.platforms
        and route.origin in asked.sources
        and route.cuda.split(".")[0] == build.cuda.split(".")[0]
        and (route.origin != "pypi" or route.cuda == build.cuda)
        and python in build.pythons
        and inside(python, asked.python)
        and inside(python, route.python)
        and inside(route.cuda, asked.cuda)
        and all(any(runs(code, gpu.sm) for code in usable) for gpu in target.gpus)
        and all(Version(target.driver or "999") >= Version(getattr(d, field)) for d in drivers)
        and Version(target.glibc or "99") >= Version(route.glibc)
        and torch.cxx_default <= min(cuda.cxx_max, compiler.cxx_max)
        and not any(b.when.holds(**seen, sm=str(g.sm)) for b in breaks for g in target.gpus)
        and (probe is None or probe.built)
    )


def sound_candidates(target, asked):
    kb = facts()
    compilers = [c for c in kb.compilers if target.platform in c.platforms]
    for build in (b for b in kb.torch_builds if torch_is_sound(b, target, asked)):
        routes = [
            r
            for r in kb.toolkits
            if r.cuda[:2] == build.cuda[:2]
            and target.platform in r.platforms
            and inside(r.cuda, asked.cuda)
        ]
        pythons = [p for p in build.pythons if inside(p, asked.python)]
        for rest in itertools.product(pythons, routes, compilers):
            if is_sound(build, *rest, target, asked):
                yield build, *rest


@settings(max_examples=60)
@given(repos, machines, flags)
def test_every_plan_obeys_every_rule_and_a_refusal_has_no_candidate(repo, target, asked):
    kb, limits = facts(), options(**asked)
    try:
        plan = solve(repo, target, **asked)
    except NoSolution as error:
        assert next(sound_candidates(target, limits), None) is None
        assert error.conflict
        for way in error.ways_out:
            if dropped := re.fullmatch(r"drop --(\w+): that gives Python (\S+),.*", way):
                assert solve(repo, target, **asked | {dropped[1]: ""}).python == dropped[2]
        return
    torch, toolkit = plan.torch, plan.toolkit
    key = torch.version, torch.cuda, torch.source, plan.platform
    (build,) = (b for b in kb.torch_builds if b.key == key)
    (route,) = (
        r
        for r in kb.toolkits
        if (r.cuda, r.origin) == (toolkit.version, toolkit.source) and plan.platform in r.platforms
    )
    (compiler,) = (
        c for c in kb.compilers if c.version in (plan.toolchain.gcc, plan.toolchain.msvc)
    )
    assert torch_is_sound(build, target, limits)
    assert is_sound(build, plan.python, route, compiler, target, limits)
    codes = [int(arch.replace(".", "")) for arch in plan.arch_list]
    assert all(any(runs(code, gpu.sm) for code in codes) for gpu in target.gpus)
    for name, version in (("torch", torch.version), ("python", plan.python)):
        stated = repo.needs.stated(name)
        departs = stated is not None and not inside(version, stated.spec)
        assert departs == any(d.name == name for d in plan.deviations)
    stated = repo.needs.stated("torch")
    if stated and limits.prefer == "faithful" and not inside(torch.version, stated.spec):
        pinned = options(**asked | {"torch": ",".join(filter(None, (limits.torch, stated.spec)))})
        assert next(sound_candidates(target, pinned), None) is None


@settings(max_examples=15)
@given(repos, machines, st.sampled_from([">=1.9,<1.12", ">=2.0,<2.2", ">=2.8,<2.10"]))
def test_pruning_finds_the_best_of_all_candidates(repo, target, torch):
    p = Problem(repo, target, options(torch=torch), facts())
    builds = [b for b in p.builds if inside(b.version, torch)]
    everything = (
        Candidate(build, python, toolkit, compiler)
        for build in builds
        for python in p.pythons
        if python.version in build.pythons
        for toolkit in p.toolkits
        if toolkit.version[:2] == build.cuda[:2]
        for compiler in p.compilers
    )
    rank = Order(p).rank
    ranks = [rank(c) for c in everything if not any(rule.check(p, c) for rule in RULES)]
    best = Search(p).best()
    assert (best and rank(best)) == min(ranks, default=None)


@settings(max_examples=15)
@given(repos, machines, flags)
def test_a_lower_bound_is_one(repo, target, asked):
    p = Problem(repo, target, options(**asked), facts())
    order = Order(p)
    for candidate in (Candidate(build, python) for build in p.builds[::9] for python in p.pythons):
        for bound in (order.build_bound(candidate), order.lower_bound(candidate)):
            assert all(map(operator.le, bound, order.rank(candidate)))
