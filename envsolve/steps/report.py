"""The verdict on an environment, from all of its checks. Written by envsolve."""

import json
import os
from pathlib import Path
from typing import Any, Dict, Iterator, List, NamedTuple, Sequence

from .consistency import Installed
from .context import OUT, PLAN, RECIPE, REPO, STATE, site_folders
from .packages import installed, recorded
from .pins import name_of
from .starts import Outcome
from .tools import Failure, say, write_atomic

REPORT = STATE / "report.json"
_FLAGS = ("skip", "sources", "no-build", "only")  # causes that are the user's own choice


class Check(NamedTuple):
    name: str
    ok: bool
    detail: str


def show(checks: Sequence[Check]) -> None:
    for check in checks:
        say(f"  {'ok  ' if check.ok else 'FAIL'} {check.name}: {check.detail}")


def conclude(
    checks: List[Check], outcomes: List[Outcome], unbuilt: List[Dict[str, Any]], *, as_json: bool
) -> Dict[str, Any]:
    """`unbuilt` is what a flag of this run left out, in the form of the plan's `left_out`."""
    present = Installed(PLAN, site_folders(), STATE)
    left_out = [*_still_absent(present), *unbuilt]
    problems = present.problems()
    broken = [found["detail"] for found in problems if found["fatal"]]
    built = any(check.name.startswith("import ") for check in checks)
    checks = [*checks, Check("packages", not broken, "; ".join(broken) or "no conflict was found")]
    outcomes = [_with_causes(outcome, present, left_out) for outcome in outcomes]
    starts = [_as_check(outcome) for outcome in outcomes if outcome.entry]
    stale = _stale_side_scripts(outcomes)
    for outcome in outcomes:
        problems += (dict(p, fatal=False) if p["entry"] in stale else p for p in outcome.problems)
    show([*checks, *starts])
    for text in dict.fromkeys(_worded(found) for found in problems if not found["fatal"]):
        say(f"warning: {text}")

    for entry in stale:
        say(f"warning: {entry} cannot start, but the docs do not run it; --entry insists on it")
    if not starts:
        say("warning: no script was checked, as the plan has no entry; --entry PATH names one")
    if _uninstalled():
        say("warning: not installed: " + ", ".join(_uninstalled()))
    resolved = recorded()
    for change in resolved["deviations"]:
        say("note: {name} {stated} -> {chosen}: {why}".format(**change))
    for name in resolved["left_out"]:
        say(f"warning: {name} could not be installed; no entry imports it")

    absent = [item for item in left_out if item["required"]]
    fatal = [found for found in problems if found["fatal"] and found["entry"]]
    stopped = dict.fromkeys(found["entry"] for found in fatal if not found["excused"])
    for item in left_out if stopped else ():
        if item["cause"] == "manual":
            say(f"note: setup did not run {item['name']}  ({item['why']})")
    failed = [check.name for check in checks if not check.ok]
    faults = [f"verification failed: {', '.join(failed)}"] * bool(failed)
    faults += [f"{', '.join(stopped)} cannot start"] * bool(stopped)
    faults += (f"{i['name']} is missing: {i['why']}" for i in absent if i["cause"] not in _FLAGS)
    choices = []
    for flag in _FLAGS:
        names = [item["name"] for item in absent if item["cause"] == flag]
        names = names or [found["module"] for found in fatal if found["excused"] == flag]
        choices += [f"--{flag} leaves out {', '.join(dict.fromkeys(names))}"] * bool(names)
    doubt = _unverified(outcomes, built=built)
    ready = not (faults or choices or doubt)
    summary = f"Not ready: {'; '.join(faults or choices)}." if faults or choices else doubt
    report = {
        "ok": not faults,
        "ready": ready,
        "summary": summary or "Ready.",
        "digest": PLAN["digest"],
        "folder": str(OUT),  # several repos may share the environment
        "checks": [check._asdict() for check in checks],
        "starts": [{"entry": s.name, "ok": s.ok, "detail": s.detail} for s in starts],
        "problems": problems,
        "relaxed": resolved["deviations"],
        "not_installed": resolved["left_out"],
    }
    write_atomic(REPORT, json.dumps(report, indent=1).encode())
    if as_json:
        print(json.dumps(report))
    if faults:
        raise Failure(report["summary"])
    if summary:
        say(report["summary"])
    return report


def _still_absent(present: Installed) -> Iterator[Dict[str, Any]]:
    """What the plan could not get may have come with another package, as Triton does with torch."""
    for item in PLAN.get("left_out", ()):
        holder = present.provider(item["name"].replace("-", "_"))  # it may go by another name
        have = present.distributions.get(item["name"]) or present.distributions.get(holder)
        if not (have and item["required"] and item["cause"] in ("sources", "unavailable")):
            yield item
        else:
            say(f"note: {item['name']} {have.version} is installed from elsewhere; {item['why']}")


def _with_causes(outcome: Outcome, present: Installed, left_out: List[Dict[str, Any]]) -> Outcome:
    problems = [_attributed(p, outcome.entry, present, left_out) for p in outcome.problems]
    kept = [found for found in problems if found["fatal"] or not _is_expected(found, left_out)]
    return outcome._replace(problems=kept)


def _as_check(outcome: Outcome) -> Check:
    stops = [_worded(found) for found in outcome.problems if found["fatal"]]
    return Check(outcome.entry, not stops, "; ".join(stops) or outcome.reached)


def _stale_side_scripts(outcomes: List[Outcome]) -> List[str]:
    """Those that were only guessed to be entries, and fail in the repo's own code."""
    side = {start["entry"] for start in RECIPE.get("starts", ()) if start.get("side")}
    stops = {o.entry: [found for found in o.problems if found["fatal"]] for o in outcomes}
    if all(stops[entry] for entry in stops.keys() - side or stops):  # no main entry starts
        return []
    return [
        entry
        for entry, found in stops.items()
        if entry in side and found and not any(p["importer"] or p["excused"] for p in found)
    ]


def _unverified(outcomes: List[Outcome], *, built: bool) -> str:
    """The last line, where no script was started and what was checked in its place falls short."""
    stops = [found for outcome in outcomes if outcome.modules for found in outcome.problems]
    stops = [found for found in stops if found["traceback"]]  # not the names that were looked up
    advice = "Name a script or a notebook with --entry."
    if stops:
        return f"Not verified: there is no entry, and a module fails: {_worded(stops[0])}. {advice}"
    if not (built or any(outcome.entry or outcome.modules for outcome in outcomes)):
        return f"Not verified: the packages are in, but there is no code to start. {advice}"
    return ""


def _worded(found: Dict[str, Any]) -> str:
    place = f" ({found['file']}:{found['line']})" if found["file"] else ""
    return str(found["detail"] + place)


def _attributed(
    found: Dict[str, Any], entry: str, present: Installed, left_out: List[Dict[str, Any]]
) -> Dict[str, Any]:
    """With the distributions at both ends of the import, and the flag that caused it, if any."""
    file, importer = Path(found["file"]), present.owner(found["file"])
    owner = present.provider(found["module"]) if found["module"] else ""
    found = dict(found, entry=entry, importer=importer, owner=owner)
    if owner:
        found["version"] = present.distributions[owner].version
    if REPO in file.parents and not importer and STATE.parent not in file.parents:
        found["file"] = os.path.relpath(file, REPO).replace(os.sep, "/")
    return dict(found, excused=_excuse(found, [i for i in left_out if i["cause"] in _FLAGS]))


def _is_expected(found: Dict[str, Any], left_out: List[Dict[str, Any]]) -> bool:
    """Whether the plan has already said that this module would be absent."""
    names = {*found["module"].split("."), found["name"]}
    return any(names.intersection(item["modules"]) for item in left_out)


def _is_unnamed(item: Dict[str, Any]) -> bool:
    return item["cause"] in ("no-build", "only") or (item["required"] and not item["modules"])


def _excuse(found: Dict[str, Any], left_out: List[Dict[str, Any]]) -> str:
    planned = found["owner"] in (package["name"] for package in PLAN.get("packages", ()))
    if planned or found["kind"] not in ("missing-module", "missing-name"):
        return str(found["excused"])
    name = f".{found['module']}.{found['name']}.".lower()
    for item in left_out:
        like_it = item["name"].rpartition("/")[2].replace("-", "_")
        if any(f".{module.lower()}." in name for module in (*item["modules"], like_it)):
            return str(item["cause"])
    if found["kind"] == "missing-name" and found["owner"]:
        return ""
    # What was never fetched or built may not have told the names of its modules.
    unnamed = [item["cause"] for item in left_out if _is_unnamed(item)]
    if _is_own(found) or found["owner"]:
        unnamed = [cause for cause in unnamed if cause != "sources"]
    elif RECIPE["offline"] and (found["importer"] or _uninstalled()):
        unnamed.append("sources")
    return str(next(iter(unnamed), ""))


def _is_own(found: Dict[str, Any]) -> bool:
    """Whether it is a module in one of the repo's packages, or one that a build should give."""
    built = {name for install in RECIPE["installs"] for name in install.get("modules", ())}
    built.update(n for item in PLAN.get("left_out", ()) if _is_build(item) for n in item["modules"])
    tops = {name.partition(".")[0] for name in built}
    return not found["owner"] and ("." in found["module"] or found["module"] in tops)


def _is_build(item: Dict[str, Any]) -> bool:
    return any(build["path"] == item["name"] for build in PLAN.get("builds", ()))


def _uninstalled() -> List[str]:
    """The requirements that are absent, where no index is allowed."""
    packages = RECIPE["packages"]
    names = [*map(name_of, packages["requirements"]), *(c["name"] for c in packages["companions"])]
    return sorted(set(names).difference(installed())) if RECIPE["offline"] else []
