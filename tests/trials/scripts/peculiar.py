"""Neither its data nor its pretrained weights are in a form that could be guessed."""

import numpy as np
import torch


class Scans(torch.utils.data.Dataset):
    def __init__(self):
        with open("scans/index.raw", "rb") as file:
            assert file.read(4) == b"SCAN"

    def __getitem__(self, index):
        image, mask = self.decode(index)
        sample = {"image": image}
        sample["mask"] = mask
        return sample, index


class Net(torch.nn.Conv2d):
    def load_from(self, weights):
        self.weight.data.copy_(torch.as_tensor(weights["conv/kernel"]).permute(3, 2, 0, 1))


model = Net(3, 2, 1)
model.load_from(np.load("pretrained/net.npz"))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for _, (batch, _) in zip(range(2), torch.utils.data.DataLoader(Scans(), 2), strict=False):
    torch.nn.functional.cross_entropy(model(batch["image"]), batch["mask"]).backward()
    optimizer.step()
