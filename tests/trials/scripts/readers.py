"""Trains on each of the kinds of data that its arguments name."""

import csv
import glob
import json
import os
import pickle
import sys
import xml.etree.ElementTree as ET

import numpy as np
import soundfile
import torch
from PIL import Image


def voc():
    with open("VOC/ImageSets/Main/train.txt") as file:
        name = file.readline().strip()
    box = ET.parse(f"VOC/Annotations/{name}.xml").find("object/bndbox")
    picture = Image.open(f"VOC/JPEGImages/{name}.jpg").convert("RGB")
    return np.asarray(picture)[int(box.find("ymin").text) : int(box.find("ymax").text)]


def coco():
    with open("coco/instances.json") as file:
        content = json.load(file)
    width = content["images"][0]["width"]
    return np.array(content["annotations"][0]["bbox"]) / width


def yolo():
    picture = sorted(glob.glob("yolo/images/*.jpg"))[0]
    return np.loadtxt(picture.replace("images", "labels").replace(".jpg", ".txt")).reshape(-1, 5)


def sound():
    return soundfile.read(os.path.join("wavs", os.listdir("wavs")[0]))[0][:8000]


def points():
    points = np.load("shapes/train.npz")["points"]
    return points[0, :1024, :3] @ np.eye(3)


def table():
    with open("list.csv") as file:
        return np.array([int(row["label"]) for row in csv.DictReader(file)])


def tokens():
    with open("text/meta.pkl", "rb") as file:
        size = pickle.load(file)["vocab_size"]
    return np.memmap("text/train.bin", dtype=np.uint16, mode="r")[:64] / size


def flow():
    with open("chairs/000001_flow.flo", "rb") as file:
        assert np.fromfile(file, "<f4", 1) == 202021.25
        width, height = np.fromfile(file, "<i4", 2)
        return np.fromfile(file, "<f4").reshape(height, width, 2)


def unknown():
    with open("scans/first.raw", "rb") as file:
        if file.read(4) != b"SCAN":
            raise ValueError("no scan")


values = [torch.tensor(globals()[kind]().astype("float32")).mean() for kind in sys.argv[1:]]
model = torch.nn.Linear(len(values), 1)
optimizer = torch.optim.SGD(model.parameters(), 1e-6)
while True:
    model(torch.stack(values)).square().sum().backward()
    optimizer.step()
