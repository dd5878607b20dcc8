"""Debian's packages, unpacked into a folder without installing them."""

import re
import subprocess
import tempfile
from pathlib import Path


def unpack(suite, packages, root):
    """Fetch them from the machine's own mirror, leaving apt's state alone.

    `suite` is the end of a line in a sources list: `trixie main`.
    """
    targets = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE)"]
    listed = subprocess.check_output(targets, text=True)
    mirror = re.search(r"^(\S+) (bookworm|trixie)$", listed, re.M)
    assert mirror, "this test needs Debian 12 or 13"
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        (work / "lists" / "partial").mkdir(parents=True)
        (work / "sources.list").write_text(f"deb {mirror[1]} {suite}\n")
        apt = [
            *("apt-get", "-qq", f"-oDir::Etc::SourceList={work / 'sources.list'}"),
            *("-oDir::Etc::SourceParts=-", f"-oDir::State::Lists={work / 'lists'}"),
            f"-oDir::Cache={work}",
        ]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "download", *packages], check=True, cwd=work)
        for package in work.glob("*.deb"):
            subprocess.run(["dpkg-deb", "-x", package, root], check=True)
