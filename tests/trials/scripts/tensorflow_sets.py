"""Reads data sets that are not there, as scripts do."""

import tensorflow as tf
import tensorflow_datasets as tfds

(pictures, labels), _ = tf.keras.datasets.mnist.load_data()
assert (pictures.shape, labels.shape) == ((60000, 28, 28), (60000,))
rows, about = tfds.load("cifar10", split="train[:90%]", as_supervised=True, with_info=True)
assert about.splits["train"].num_examples == len(rows)
picture, label = next(iter(tfds.as_numpy(rows.batch(2))))
assert (picture.shape, label.shape) == ((2, 32, 32, 3), (2,))
encoded = {"image": tfds.decode.SkipDecoding()}
(row,) = tfds.as_numpy(tfds.load("mnist", decoders=encoded)["test"].take(1))
assert row["image"].startswith(b"\xff\xd8")
model = tf.keras.Sequential([tf.keras.layers.Flatten(), tf.keras.layers.Dense(1)])
model.compile("adam", "mse")
model.fit(pictures, labels, verbose=0)
