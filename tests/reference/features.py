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


def polynomial(degree, low, high):
    c = np.array(list(itertools.product(range(degree + 1), repeat=np.size(low))))
    return lambda obs: np.prod(scaled(obs, low, high) ** c, axis=1)


def rbf(bins, low, high):
    bins = np.broadcast_to(bins, np.size(low))
    centres = np.array(list(itertools.product(*[(np.arange(n) + 0.5) / n for n in bins])))
    return lambda obs: np.exp(-0.5 * np.sum(((scaled(obs, low, high) - centres) * bins) ** 2, 1))


def aggregate(bins, low, high):
    bins = np.broadcast_to(bins, np.size(low))

    def features(obs):
        x = np.zeros(bins)
        x[tuple(np.minimum(scaled(obs, low, high) * bins, bins - 1).astype(int))] = 1
        return x.ravel()

    return features
