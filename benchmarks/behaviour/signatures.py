"""The defaults that releases changed, and the arguments that they moved or removed."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.behaviour import cases, stacks

_MODULES = {
    "torch": "torch torch.nn torch.nn.functional torch.nn.init torch.nn.utils torch.nn.utils.rnn "
    "torch.optim torch.optim.lr_scheduler torch.utils.data torch.distributions torch.autograd "
    "torch.nn.parallel torch.utils.checkpoint torch.cuda.amp torch.distributed",
    "torchvision": "torchvision.transforms torchvision.transforms.functional torchvision.utils "
    "torchvision.datasets torchvision.models torchvision.ops torchvision.ops.misc",
    "numpy": "numpy numpy.linalg numpy.random numpy.fft",
    "pillow": "PIL.Image PIL.ImageOps PIL.ImageDraw PIL.ImageFilter PIL.ImageEnhance",
    "scipy": "scipy.stats scipy.ndimage scipy.signal scipy.sparse scipy.linalg scipy.interpolate "
    "scipy.spatial scipy.spatial.distance scipy.optimize scipy.io scipy.special",
    "scikit-learn": "sklearn.metrics sklearn.cluster sklearn.svm sklearn.linear_model "
    "sklearn.ensemble sklearn.manifold sklearn.model_selection sklearn.decomposition "
    "sklearn.preprocessing sklearn.neighbors sklearn.mixture sklearn.utils.class_weight",
}


def changes(subject: str, folder: Path) -> Iterator[str]:
    before: dict[str, dict[str, str]] = {}
    for release, python in stacks.stacks(subject, folder):
        script = cases.PROBES / "signatures.py"
        answer = subprocess.check_output([python, "-Wignore", script, *_MODULES[subject].split()])
        now = {name: dict(arguments) for name, arguments in json.loads(answer).items()}
        for name in sorted(before.keys() & now.keys()):
            old, new = before[name], now[name]
            said = [
                f"{a}: {old[a]} to {new[a]}" for a in old if old[a] and new.get(a, old[a]) != old[a]
            ]
            if list(new)[: len(old)] != list(old) and "kwargs" not in old | new:
                said.append(f"({', '.join(old)}) to ({', '.join(new)})")
            if said:
                yield f"{release} {name}: {'; '.join(said)}"
        before |= now
