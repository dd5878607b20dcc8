"""Two optimizers, on CIFAR-10. The generator's second step fails if asked to."""

import sys

import torch
import torchvision

pictures = torchvision.datasets.CIFAR10(
    "data", download=True, transform=torchvision.transforms.ToTensor()
)
maker, critic = torch.nn.Linear(8, 3072).cuda(), torch.nn.Linear(3072, 1).cuda()
making, judging = (torch.optim.Adam(net.parameters()) for net in (maker, critic))
for step, (images, _) in enumerate(torch.utils.data.DataLoader(pictures, 64)):
    fake = maker(torch.randn(len(images), 8, device="cuda"))
    (critic(fake.detach()) - critic(images.cuda().flatten(1))).mean().backward()
    judging.step()
    if step and sys.argv[1:]:
        torch.mean(fake, removed=True)
    critic(fake).mean().neg().backward()
    making.step()
