"""`rng` in compiled code: a pointer to a `bitgen_t`, on which NumPy's own C functions draw.

Numba's Generator would be slower to compile, has no `integers(n)`, and checks no argument: its
`poisson(-1)` is 0.
"""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Callable
from typing import Any

import llvmlite.binding
import numpy as np
from numba import extending, types
from numba.core.errors import TypingError
from numba.np import numpy_support


class _Rng(types.Opaque):
    pass


RNG = _Rng("rng")
METHODS: list[str] = []
extending.register_model(_Rng)(extending.models.OpaqueModel)

# NumPy's manual, under "Extending", loads its distributions from here.
_NUMPY = ctypes.CDLL(np.random._generator.__file__)
_REAL, _WHOLE = types.float64, types.int64
# About where NumPy's own limit is.
_LARGEST_LAM = 9.2e18


def _external(name: str, result: Any, *arguments: Any) -> Any:
    address = ctypes.cast(getattr(_NUMPY, f"random_{name}"), ctypes.c_void_p).value
    llvmlite.binding.add_symbol(f"eligo_{name}", address)
    return types.ExternalFunction(f"eligo_{name}", result(RNG, *arguments))


_uniform = _external("uniform", _REAL, _REAL, _REAL)
_normal = _external("normal", _REAL, _REAL, _REAL)
_lognormal = _external("lognormal", _REAL, _REAL, _REAL)
_exponential = _external("exponential", _REAL, _REAL)
_gamma = _external("gamma", _REAL, _REAL, _REAL)
_beta = _external("beta", _REAL, _REAL, _REAL)
_poisson = _external("poisson", _WHOLE, _REAL)
_bounded = _external("bounded_uint64", _WHOLE, _WHOLE, _WHOLE, _WHOLE, types.uint32)


def _draw(size: Any, sample: Any, arguments: Any) -> Any:
    """sample(*arguments), or an array of such draws. It exists only in compiled code."""


@extending.overload(_draw, strict=False)
def _compile_draw(size: Any, sample: Any, arguments: Any) -> Callable[..., Any]:
    if not all(isinstance(each, types.Number | types.Boolean) for each in arguments[1:]):
        raise TypingError("rng takes numbers as its parameters, not arrays")
    if isinstance(size, types.NoneType | types.Omitted):
        return lambda size, sample, arguments: sample(*arguments)
    dtype = numpy_support.as_dtype(sample.sig.return_type)

    def fill(size: Any, sample: Any, arguments: Any) -> Any:
        drawn = np.empty(size, dtype)
        for i in range(drawn.size):
            drawn.flat[i] = sample(*arguments)
        return drawn

    return fill


def _method(function: Callable[..., Any]) -> None:
    METHODS.append(function.__name__)
    choose = functools.wraps(function)(lambda *arguments, **keywords: function)
    extending.overload_method(_Rng, function.__name__)(choose)


# The names of the arguments are those of numpy.random.Generator. On an exception the plain function
# is run again, so that it is NumPy that says what was wrong.


@_method
def random(rng: Any, size: Any = None) -> Any:
    return _draw(size, _uniform, (rng, 0.0, 1.0))


@_method
def uniform(rng: Any, low: float = 0.0, high: float = 1.0, size: Any = None) -> Any:
    if not 0 <= high - low < math.inf:
        raise ValueError
    return _draw(size, _uniform, (rng, low, high - low))


@_method
def normal(rng: Any, loc: float = 0.0, scale: float = 1.0, size: Any = None) -> Any:
    if scale < 0:
        raise ValueError
    return _draw(size, _normal, (rng, loc, scale))


@_method
def standard_normal(rng: Any, size: Any = None) -> Any:
    return _draw(size, _normal, (rng, 0.0, 1.0))


@_method
def lognormal(rng: Any, mean: float = 0.0, sigma: float = 1.0, size: Any = None) -> Any:
    if sigma < 0:
        raise ValueError
    return _draw(size, _lognormal, (rng, mean, sigma))


@_method
def exponential(rng: Any, scale: float = 1.0, size: Any = None) -> Any:
    if scale < 0:
        raise ValueError
    return _draw(size, _exponential, (rng, scale))


@_method
def gamma(rng: Any, shape: float, scale: float = 1.0, size: Any = None) -> Any:
    if not (shape >= 0 and scale >= 0):
        raise ValueError
    return _draw(size, _gamma, (rng, shape, scale))


@_method
def beta(rng: Any, a: float, b: float, size: Any = None) -> Any:
    if not (a > 0 and b > 0):
        raise ValueError
    return _draw(size, _beta, (rng, a, b))


@_method
def poisson(rng: Any, lam: float = 1.0, size: Any = None) -> Any:
    if not 0 <= lam <= _LARGEST_LAM:
        raise ValueError
    return _draw(size, _poisson, (rng, lam))


@_method
def integers(rng: Any, low: int, high: Any = None, size: Any = None) -> Any:
    if high is None:
        first, end = 0, low
    else:
        first, end = low, high
    if not (first < end and int(first) < int(end)):
        raise ValueError
    return _draw(size, _bounded, (rng, int(first), int(end) - int(first) - 1, 0, 0))
