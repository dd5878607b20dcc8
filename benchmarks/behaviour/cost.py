"""What restored behaviour adds to a training step: the two run in turn, in one process."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.behaviour import cases, checking

_RELEASES = ("1.1.0", "1.4.0", "1.7.1", "1.13.1")
_STEPS = {"cpu": "70", "cuda": "400"}


def measure(python: Path, device: str) -> Iterator[str]:
    for release in _RELEASES:
        with tempfile.TemporaryDirectory() as scratch:
            repo, site = Path(scratch, "repo"), Path(scratch, "site-packages")
            repo.mkdir()
            shutil.copy(cases.PROBES / "training_steps.py", repo / "train.py")
            (repo / "requirements.txt").write_text(f"torch=={release}")
            checking.restore(repo, site)
            start = f"import runpy, site; site.addsitedir({str(site)!r}); "
            start += "runpy.run_path('train.py', run_name='__main__')"
            command = [str(python), "-c", start, device, _STEPS[device]]
            found = json.loads(subprocess.check_output(command, cwd=repo))
        for model, (seconds, ratio) in found.items():
            yield f"torch {release}, {model}: {seconds * 1000:.1f} ms a step, {ratio - 1:+.1%}"
