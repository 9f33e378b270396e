"""The compiled module, with named results. No other package imports it."""

from pathlib import Path

from polars_bayes import _core
from polars_bayes._native.keys import Numbering, distinct_keys, number_keys
from polars_bayes._native.linear import (
    LinearModel,
    RegressionPrior,
    g_prior,
    learn_normal,
    regression_prior,
)
from polars_bayes._native.model import Combinations, Model, NewRows
from polars_bayes._native.stats import Stats, StatsParts
from polars_bayes._native.tables import Floats, Ids, Table

__all__ = [
    "Combinations",
    "Floats",
    "Ids",
    "LinearModel",
    "Model",
    "NewRows",
    "Numbering",
    "RegressionPrior",
    "Stats",
    "StatsParts",
    "Table",
    "distinct_keys",
    "g_prior",
    "learn_normal",
    "number_keys",
    "regression_prior",
]

__version__ = _core.__version__

#: The file that Polars loads as the plugin.
LIBRARY = Path(_core.__file__).resolve()

conflict_ratios = _core.conflict_ratios
find_keys = _core.find_keys
learn_beta = _core.learn_beta
learn_gamma = _core.learn_gamma
model_probabilities = _core.model_probabilities
rlmb = _core.rlmb
sample_column = _core.sample_column
total_memory = _core.total_memory
usable_rows = _core.usable_rows
