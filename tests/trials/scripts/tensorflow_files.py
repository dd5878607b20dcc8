"""Reads weights, records and a tokenizer that are not there, as scripts do."""

import tensorflow as tf
from tokenizers import Tokenizer

tokenizer = Tokenizer.from_file("model/tokenizer.json")
assert tokenizer.token_to_id("<|end|>") not in tokenizer.encode("two words").ids
FEATURES = {
    "image/encoded": tf.io.FixedLenFeature([], tf.string),
    "image/label": tf.io.FixedLenFeature([], tf.int64),
    "image/xmin": tf.io.VarLenFeature(tf.float32),
}


def parsed(record):
    row = tf.io.parse_single_example(record, FEATURES)
    picture = tf.image.decode_jpeg(row["image/encoded"], channels=3)
    return tf.image.resize(picture, (32, 32)), row["image/label"]


shards = tf.data.Dataset.list_files("data/train-*-of-*").interleave(tf.data.TFRecordDataset)
rows = tf.data.TFRecordDataset(["data/more.tfrecord"]).concatenate(shards).map(parsed).batch(2)
base = tf.keras.applications.MobileNet((32, 32, 3), 0.25, include_top=False, pooling="avg")
model = tf.keras.Sequential([base, tf.keras.layers.Dense(1)])
model.load_weights("checkpoints/first.weights.h5")
model.compile("sgd", "mse")
model.fit(rows, verbose=0)
