"""Policy-gradient reinforcement learning as the textbook states it, on a fast C++ core."""

from eligo import _registration
from eligo.features import (
    RBF,
    Aggregate,
    Constant,
    Features,
    Fourier,
    Identity,
    OneHot,
    PerAction,
    Polynomial,
    Table,
    Tiles,
)
from eligo.history import History
from eligo.learner import DivergenceWarning, Learner
from eligo.online import ActorCritic, Reinforce
from eligo.policies import GaussianPolicy, SoftmaxPolicy
from eligo.returns import discounted_returns, gae, lambda_returns, n_step_returns, td_errors
from eligo.schedule import Schedule
from eligo.values import ActionValues, ValueFunction
from eligo.vector import VectorEnv, make_vec

__version__ = "0.1.0"

__all__ = [
    "RBF",
    "ActionValues",
    "ActorCritic",
    "Aggregate",
    "Constant",
    "DivergenceWarning",
    "Features",
    "Fourier",
    "GaussianPolicy",
    "History",
    "Identity",
    "Learner",
    "OneHot",
    "PerAction",
    "Polynomial",
    "Reinforce",
    "Schedule",
    "SoftmaxPolicy",
    "Table",
    "Tiles",
    "ValueFunction",
    "VectorEnv",
    "discounted_returns",
    "gae",
    "lambda_returns",
    "make_vec",
    "n_step_returns",
    "td_errors",
]

_registration.register()
