"""`with_tensorflow.py WAY [FAULT]` trains for ever."""

import sys

import numpy as np
import tensorflow as tf

way, fault = [*sys.argv[1:], ""][:2]
x, y = np.ones((8, 4), "float32"), np.full((8, 1), np.nan if fault == "nan" else 1, "float32")
if way == "session":
    v1 = tf.compat.v1
    v1.disable_eager_execution()
    given = v1.placeholder("float32", (None, 4))
    loss = tf.reduce_mean((given @ v1.get_variable("w", (4, 1)) - y) ** 2)
    train = tf.group(v1.train.AdamOptimizer().minimize(loss))
    with v1.Session() as session:
        session.run(v1.global_variables_initializer())
        while True:
            assert session.run({"train": train}, feed_dict={given: x}) == {"train": None}
model = tf.keras.Sequential([tf.keras.layers.Dense(1)])
optimizer = tf.keras.optimizers.Adam()
if way == "fit":
    model.compile(optimizer, "mse", jit_compile=True)
    model.fit(x, y, epochs=10**6, verbose=0)


def step():
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((model(x) - y) ** 2)
    weights = model.trainable_variables
    optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))


run = tf.function(step) if way == "function" else step
while True:
    run()
