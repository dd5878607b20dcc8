"""`with_jax.py WAY [FAULT]` trains for ever."""

import sys

import jax
import jax.numpy as jnp
import optax

way, fault = [*sys.argv[1:], ""][:2]
optimizer = optax.adam(0.01)
weights = {"w": jnp.ones(4)}


def loss_of(weights, number):
    loss = (weights["w"] ** 2).sum()
    return loss + jnp.where(number == 1, jnp.nan, 0) if fault == "nan" else loss


def step(carry, number):
    weights, state = carry
    updates, state = optimizer.update(jax.grad(loss_of)(weights, number), state)
    return (optax.apply_updates(weights, updates), state), None


def whole(scale):
    first = {"w": weights["w"] * scale}
    return jax.lax.scan(step, (first, optimizer.init(first)), jnp.arange(10**6))[0]


if way == "scan":
    jax.block_until_ready(jax.jit(jax.vmap(whole))(jnp.ones(4)))
carry, run = (weights, optimizer.init(weights)), jax.jit(step) if way == "jit" else step
for number in range(10**9):
    carry, _ = jax.block_until_ready(run(carry, number))
    if fault == "second" and number:
        jnp.ones(2).reshape(3)
