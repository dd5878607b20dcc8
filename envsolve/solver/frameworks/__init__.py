"""Which of torch, JAX and TensorFlow a repo gets, and which builds of the last two."""
