"""What the records do not show: torchvision 0.2.1, spawned workers, and NumPy beside compiling."""

import os
import subprocess

from benchmarks.behaviour.checking import restore

BEFORE_THE_RECORDS = """import os, pickle, numpy, torch
from torchvision import datasets, models, transforms

class Cifar(datasets.CIFAR10):
    train_list = test_list = [["batch", None]]
    def _check_integrity(self): return True
    def _load_meta(self): pass

os.makedirs(Cifar.base_folder, exist_ok=True)
with open(Cifar.base_folder + "/batch", "wb") as file:
    pickle.dump({"data": numpy.zeros((10000, 3072), "uint8"), "labels": [2] * 10000}, file)
data = Cifar(".", train=False)
data.test_data, data.test_labels = data.test_data[:2], [7, 8]
grey, colour = torch.ones(1, 1, 1), torch.ones(3, 1, 1)
transforms.Normalize([0.5] * 3, [0.25] * 3)(grey)
transforms.Normalize([0.5], [0.25])(colour)
pooled = models.ResNet(models.resnet.BasicBlock, [1, 1, 1, 1]).avgpool(torch.ones(1, 1, 8, 8))
print(len(data), data[1][1], grey.item(), colour.view(-1).tolist(), pooled.numel())
"""
IN_A_WORKER = """import random, numpy as np, torch
from PIL import Image
from torchvision import transforms as T

class Pairs(torch.utils.data.Dataset):
    def __init__(self):
        self.random = T.Compose([T.RandomCrop(4), T.RandomHorizontalFlip(), T.RandomRotation(90)])
        self.jitter = T.ColorJitter.get_params((0.5, 1.5), None, None, None)
        self.array, self.greater, self.total = np.array, np.maximum, sum
    def __len__(self): return 1
    def __getitem__(self, seed):
        picture, seen = Image.fromarray(np.arange(250, dtype="uint8").reshape(10, 25)), set()
        for _ in range(9):
            random.seed(seed)
            seen.add(self.random(self.jitter(picture)).tobytes())
        pixels = np.array([200, 100], "uint8")
        wide = self.greater(pixels, 300)[0]
        return len(seen), len(self.array([[1], [2, 3]])), int(wide), int(self.total(pixels))

def step(x): return sum([x * 2, x / 4 - 1])

if __name__ == "__main__":
    loader = torch.utils.data.DataLoader(Pairs(), num_workers=1, multiprocessing_context="spawn")
    compiled = torch.compile(step, backend="eager", fullgraph=True)
    print([int(n) for n in next(iter(loader))], compiled(torch.ones(1)).item())
"""


def printed(python, folder, script, *requirements):
    repo, site = folder / "repo", folder / "site-packages"
    repo.mkdir()
    (repo / "train.py").write_text(script)
    (repo / "requirements.txt").write_text("\n".join(requirements))
    restore(repo, site)
    (folder / "sitecustomize.py").write_text(f"import site; site.addsitedir({str(site)!r})")
    env = os.environ | {"PYTHONPATH": str(folder)}
    return subprocess.check_output([python, "train.py"], cwd=repo, env=env, text=True).strip()


def test_what_torchvision_0_2_1_gave(torch_python, tmp_path):
    found = printed(
        torch_python, tmp_path, BEFORE_THE_RECORDS, "torch==1.0.0", "torchvision==0.2.1"
    )
    assert found == "2 8 2.0 [2.0, 1.0, 1.0] 4"


def test_transforms_and_functions_stay_old_in_a_spawned_worker(torch_python, tmp_path):
    found = printed(torch_python, tmp_path, IN_A_WORKER, "torch==1.4.0", "numpy==1.17.4")
    assert found == "[1, 2, 300, 300] 1.25"
