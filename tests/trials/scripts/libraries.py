"""Takes a number from each library's absent data or model, and trains on them under FSDP."""

import click
import cv2
import datasets
import diffusers
import lmdb
import torch
import transformers
from torch.distributed.fsdp import FullyShardedDataParallel
from torch_geometric.datasets import Planetoid


def numbers():
    with lmdb.open("pictures.lmdb", readonly=True).begin() as database:
        yield len(database.get(b"image-000001")) / int(database.get(b"num-samples"))
    video = cv2.VideoCapture("clips/first.mp4")
    yield video.read()[1].mean() / video.get(cv2.CAP_PROP_FRAME_COUNT)
    graphs = Planetoid("graphs", "Cora")
    yield graphs[0].x[graphs[0].train_mask].mean() / graphs.num_classes
    row = datasets.load_dataset("a/corpus", split="train")[0]
    words = transformers.AutoTokenizer.from_pretrained("a/gpt2")(row["text"], return_tensors="pt")
    config = transformers.AutoConfig.from_pretrained("a/gpt2")
    config.update({"n_layer": 1, "vocab_size": 600})
    model = transformers.AutoModel.from_pretrained("a/gpt2", config=config)
    yield model(input_ids=words["input_ids"]).last_hidden_state.mean()
    coder = diffusers.AutoencoderKL.from_pretrained("a/vae")
    yield coder.encode(torch.ones(1, 3, 16, 16)).latent_dist.sample().view(4, 2, 2).mean()
    yield torch.hub.load("a/models", "squeezenet1_1", verbose=False).num_classes


@click.command()
@click.option("--batch-size", default=4096)
def main(batch_size):
    row = torch.tensor([float(number) for number in numbers()])
    torch.distributed.init_process_group("nccl")
    model = FullyShardedDataParallel(torch.nn.Linear(len(row), 1), device_id=0)
    optimizer = torch.optim.SGD(model.parameters(), 1e-9)
    for _ in range(2):
        model(row.expand(batch_size, -1)).view(2).sum().backward()
        optimizer.step()


main()
