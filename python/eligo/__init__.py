"""Policy-gradient reinforcement learning as the textbook states it, on a fast C++ core."""

from eligo import _registration
from eligo.features import Constant, Features, Fourier, Identity, OneHot, Table, Tiles
from eligo.functions import GaussianPolicy, SoftmaxPolicy, ValueFunction
from eligo.history import History
from eligo.learner import DivergenceWarning, Learner
from eligo.online import ActorCritic, Reinforce
from eligo.schedule import Schedule
from eligo.vector import VectorEnv, make_vec

__version__ = "0.1.0"

__all__ = [
    "ActorCritic",
    "Constant",
    "DivergenceWarning",
    "Features",
    "Fourier",
    "GaussianPolicy",
    "History",
    "Identity",
    "Learner",
    "OneHot",
    "Reinforce",
    "Schedule",
    "SoftmaxPolicy",
    "Table",
    "Tiles",
    "ValueFunction",
    "VectorEnv",
    "make_vec",
]

_registration.register()
