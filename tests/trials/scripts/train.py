"""A classifier as papers have them. `--fault` plants one."""

import argparse
import os

import torch
from torchvision import datasets, transforms

if "ENVSOLVE_SETUP" in os.environ and "ENVSOLVE_TRIAL" in os.environ:
    raise SystemExit("a trial must have the variables of the user's run")
parser = argparse.ArgumentParser()
parser.add_argument("--data", required=True)
parser.add_argument("--batch-size", type=int, default=256)
parser.add_argument("--resume", default="")
parser.add_argument("--fault", default="")
args = parser.parse_args()

crop = transforms.Compose([transforms.RandomResizedCrop(16), transforms.ToTensor()])
pictures = datasets.ImageFolder(os.path.join(args.data, "train"), crop)
loader = torch.utils.data.DataLoader(pictures, args.batch_size, shuffle=True, num_workers=8)
layers = torch.nn.Conv2d(3, 4, 3), torch.nn.Flatten(), torch.nn.Linear(784, 10)
model = torch.nn.DataParallel(torch.nn.Sequential(*layers)).cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
if args.resume:
    state = torch.load(args.resume)
    (model.module if args.fault == "reload" else model).load_state_dict(state["model"])
total = 0
for _ in range(100_000):
    for images, labels in loader:
        loss = torch.nn.functional.cross_entropy(model(images.cuda()), labels.to("cuda:0"))
        if args.fault == "second" and total:
            loss = loss.view(2)
        if args.fault == "nan" and total:
            loss = loss * float("nan")
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.item()
    os.makedirs("runs", exist_ok=True)
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, "runs/last.pt")
