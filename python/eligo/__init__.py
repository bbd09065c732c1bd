"""Policy-gradient reinforcement learning as the textbook states it, on a fast C++ core."""

from eligo import book as book
from eligo.features import Constant, Features, Fourier, Identity, OneHot, Table, Tiles
from eligo.functions import GaussianPolicy, SoftmaxPolicy, ValueFunction
from eligo.history import History
from eligo.learner import DivergenceWarning, Learner
from eligo.online import ActorCritic, Reinforce
from eligo.schedule import Schedule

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
]
