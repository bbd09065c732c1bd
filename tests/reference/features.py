"""Each function gives a function from one observation to its dense features."""

import itertools

import numpy as np


def scaled(obs, low, high):
    low, high = np.asarray(low, float), np.asarray(high, float)
    return np.clip((np.ravel(obs).astype(float) - (low + high) / 2) / (high - low) + 0.5, 0, 1)


def constant():
    return lambda obs: np.ones(1)


def identity():
    return lambda obs: np.append(np.ravel(obs), 1).astype(float)


def table(x, start=0):
    return lambda obs: np.asarray(x, float)[int(obs) - start]


def fourier(order, low, high):
    c = np.array(list(itertools.product(range(order + 1), repeat=np.size(low))))
    return lambda obs: np.cos(np.pi * c @ scaled(obs, low, high))


def tiles(tilings, bins, low, high):
    inputs = np.size(low)
    bins = np.broadcast_to(bins, inputs)

    def features(obs):
        x = np.zeros((tilings, *(bins + 1)))
        for k in range(tilings):
            offset = (2 * np.arange(inputs) + 1) * k % tilings / tilings
            x[(k, *np.floor(scaled(obs, low, high) * bins + offset).astype(int))] = 1
        return x.ravel()

    return features
