"""Reading uv's errors. It reports only in prose, and no other module reads that."""

import re
from collections.abc import Iterable

_NAME = r"(?!one of)([a-z\d][\w.-]*(?<![.]))"


class UvError(Exception):
    """What uv said when it failed, and the facts in that."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.text = text
        self.lacks_dates = "missing an upload date" in text

        # A source that could not be built or read, as a requirement line.
        unbuilt = re.search(r"Failed to (?:download and )?build `([^`]+)`", text)
        self.unbuilt = unbuilt[1] if unbuilt else ""
        self.needs_torch = bool(re.search(r"named ['\"]?torch|\btorch<0", text))
        self.needs_module = "No module named" in text
        malformed = re.search(r"Metadata for `(.+?)` \(v(.+?)\) could not be parsed", text)
        self.malformed = "==".join(malformed.groups()) if malformed else ""
        misnamed = re.search(r"name `([\w.-]+)` does not match given name `(.+?)`", text)
        self.real_names = {misnamed[2]: misnamed[1]} if misnamed else {}

        # The packages in its proof that there is no solution; with specs, for the last two.
        proof = "" if unbuilt else text.partition("No solution found")[2].partition("hint:")[0]
        found = re.findall(rf"\b(?:of|on|require) {_NAME}|(?<![\w.,=<>-]){_NAME}[=<>!\[]", proof)
        self.names = sorted({"".join(pair) for pair in found})
        self.dependencies = re.findall(rf"depends? on {_NAME}", proof)
        self.caps = re.findall(r"(?:depends? on|\d and) ([a-z][\w.-]*)([<>=~]\S*[\d*])", proof)
        self.wheelless = re.findall(rf"{_NAME}(==\S+) has no (?:usable )?wheels", proof)
        floors = re.findall(r"does not satisfy Python>=(3\.\d+)", proof)
        self.least_python = min(floors, key=lambda v: int(v[2:]), default="")

    def fails_to_get(self, names: Iterable[str], index: str) -> bool:
        """Tell whether one of these, or the index, could not be had. A wrong hash is not that."""
        failed = re.findall(r"(?:Failed to download `|there is no version of )([\w.-]+)", self.text)
        is_lacking = bool(set(names).intersection(failed) or (index and index in self.text))
        return is_lacking and "Hash mismatch" not in self.text
