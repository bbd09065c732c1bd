"""Times each return function beside a Numba loop, a JAX scan and a copy, on one core in float32.

A cell meets its target at twice the fastest peer's speed, at 80% of the speed of a copy that moves
as many bytes into a new array, or at the peer's speed where that takes under 10 µs.
"""

from functools import partial

import baselines
import eligo
import jax
import jax.numpy as jnp
import numba
import numpy as np
from harness import figure, header, main, one_core, row, seconds_per_call

SHAPES = [
    (128, 1),
    (128, 8),
    (128, 64),
    (2048, 1),
    (2048, 64),
    (128, 4096),
    (2048, 4096),
    (10**6, 1),
]
GAMMA, LAM, N = np.float32(0.99), np.float32(0.95), 5
f32 = np.float32


@numba.njit(fastmath=True)
def numba_discounted(rewards, terminated, truncated, gamma):
    out, carry = np.empty_like(rewards), np.zeros(rewards.shape[1], f32)
    for t in range(len(rewards) - 1, -1, -1):
        for i in range(rewards.shape[1]):
            keep = f32(not (terminated[t, i] | truncated[t, i]))
            out[t, i] = carry[i] = rewards[t, i] + gamma * keep * carry[i]
    return out


@numba.njit(fastmath=True)
def numba_td(rewards, values, next_values, terminated, gamma):
    out = np.empty(rewards.size, f32)
    r, v, next_v, ended = rewards.ravel(), values.ravel(), next_values.ravel(), terminated.ravel()
    for i in range(out.size):
        out[i] = r[i] + gamma * f32(not ended[i]) * next_v[i] - v[i]
    return out.reshape(rewards.shape)


@numba.njit(fastmath=True)
def numba_n_step(rewards, next_values, terminated, truncated, n, gamma):
    out, last = np.zeros_like(rewards), len(rewards) - 1
    for t in range(len(rewards)):
        end = min(t + n - 1, last)
        for k in range(end, t - 1, -1):
            for i in range(rewards.shape[1]):
                ahead = next_values[k, i] if truncated[k, i] | (k == end) else out[t, i]
                out[t, i] = rewards[k, i] + gamma * f32(not terminated[k, i]) * ahead
    return out


@numba.njit(fastmath=True)
def numba_lambda(rewards, next_values, terminated, truncated, gamma, lam):
    out, carry = np.empty_like(rewards), next_values[-1].copy()
    for t in range(len(rewards) - 1, -1, -1):
        for i in range(rewards.shape[1]):
            share = lam * f32(not truncated[t, i])
            ahead = (f32(1) - share) * next_values[t, i] + share * carry[i]
            out[t, i] = carry[i] = rewards[t, i] + gamma * f32(not terminated[t, i]) * ahead
    return out


def jax_scan(now, keep):
    def back(carry, terms):
        return (terms[0] + terms[1] * carry,) * 2

    return jax.lax.scan(back, jnp.zeros(now.shape[1]), (now, keep), reverse=True)[1]


def jax_td(r, v, next_v, terminated, truncated):
    return r + GAMMA * ~terminated * next_v - v


def jax_discounted(r, v, next_v, terminated, truncated):
    return jax_scan(r, GAMMA * ~(terminated | truncated))


def jax_n_step(r, v, next_v, terminated, truncated):
    cut, out = truncated.at[-1].set(True), r + GAMMA * ~terminated * next_v
    for _ in range(N - 1):
        out = r + GAMMA * ~terminated * jnp.where(cut, next_v, jnp.roll(out, -1, 0))
    return out


def jax_lambda(r, v, next_v, terminated, truncated):
    share, discount = LAM * ~truncated.at[-1].set(True), GAMMA * ~terminated
    return jax_scan(r + discount * (1 - share) * next_v, discount * share)


def jax_gae(r, v, next_v, terminated, truncated):
    return jax_scan(jax_td(r, v, next_v, terminated, None), GAMMA * LAM * ~(terminated | truncated))


def sides(r, v, next_v, ended, cut):
    """For each function: eligo, Numba, JAX, and the bytes that a step reads and writes."""
    return {
        "discounted_returns": (
            lambda: eligo.discounted_returns(r, gamma=0.99, terminated=ended, truncated=cut),
            lambda: numba_discounted(r, ended, cut, GAMMA),
            jax_discounted,
            10,
        ),
        "td_errors": (
            lambda: eligo.td_errors(r, v, next_v, gamma=0.99, terminated=ended),
            lambda: numba_td(r, v, next_v, ended, GAMMA),
            jax_td,
            17,
        ),
        "n_step_returns": (
            lambda: eligo.n_step_returns(
                r, next_v, n=N, gamma=0.99, terminated=ended, truncated=cut
            ),
            lambda: numba_n_step(r, next_v, ended, cut, N, GAMMA),
            jax_n_step,
            14,
        ),
        "lambda_returns": (
            lambda: eligo.lambda_returns(
                r, next_v, gamma=0.99, lam=0.95, terminated=ended, truncated=cut
            ),
            lambda: numba_lambda(r, next_v, ended, cut, GAMMA, LAM),
            jax_lambda,
            14,
        ),
        "gae": (
            lambda: eligo.gae(r, v, next_v, gamma=0.99, lam=0.95, terminated=ended, truncated=cut),
            lambda: baselines.numba_gae(r, v, next_v, ended, cut, GAMMA, LAM),
            jax_gae,
            18,
        ),
    }


def finished(function, *arrays):
    return function(*arrays).block_until_ready()


@one_core()
def returns(targets, arguments):
    names = ("discounted_returns", "td_errors", "n_step_returns", "lambda_returns", "gae")
    header("Steps × columns", *(f"`{name}`" for name in names))
    margins, rng = [], np.random.default_rng(0)
    for shape in SHAPES:
        arrays = [rng.standard_normal(shape, f32) for _ in range(3)]
        arrays += [rng.random(shape) < 0.01 for _ in range(2)]
        cells = {}
        on_device = [jnp.asarray(array) for array in arrays]
        for name, (ours, loop, scan, size) in sides(*arrays).items():
            scan = partial(finished, jax.jit(scan), *on_device)
            for peer in (loop, scan):
                np.testing.assert_allclose(ours(), peer(), atol=1e-3)
            copy = np.ones(arrays[0].size * size // 2, np.uint8).copy
            own, *peers, copying = map(seconds_per_call, (ours, loop, scan, copy))
            needed = min(peers) if min(peers) < 10e-6 else max(min(peers) / 2, copying / 0.8)
            margins.append(needed / own)
            verdict = "" if own <= needed else ", short"
            cells[name] = f"{figure(own * 1e6)} ({min(peers) / own:.1f}×{verdict})"
        row("{} × {}".format(*shape), *(cells[name] for name in names))
    targets.add("Returns, worst cell against its own target", min(margins), 1)


if __name__ == "__main__":
    main(__doc__, {"returns": returns})
