"""Exact Bayesian posteriors for a million groups at the cost of a `group_by`."""

from polars_bayes._checks import compare_fits
from polars_bayes._core import __version__
from polars_bayes.aggregation import coefficients
from polars_bayes.cluster import lmb_dask
from polars_bayes.decisions import compare, sample
from polars_bayes.expressions import (
    posterior,
    posterior_from_stats,
    prob_above,
    prob_below,
    quantile,
)
from polars_bayes.fit import Fit, load
from polars_bayes.fitting import lmb, rlmb
from polars_bayes.formula import FormulaError
from polars_bayes.glmbayes import (
    PriorSetup,
    dGamma,
    dIndependent_Normal_Gamma,
    dNormal,
    dNormal_Gamma,
    prior_setup,
)
from polars_bayes.plots import (
    plot_arms,
    plot_beta_binomial,
    plot_coefficients,
    plot_gamma_poisson,
    plot_groups,
    plot_normal_normal,
    plot_predictive_check,
    plot_prior_posterior,
    plot_shrinkage,
)
from polars_bayes.pooling import learn_prior
from polars_bayes.priors import (
    Beta,
    Flat,
    Gamma,
    IndependentNormalGamma,
    KnownCoefficients,
    Normal,
    NormalGamma,
    Prior,
)
from polars_bayes.summaries import (
    summarize_beta_binomial,
    summarize_gamma_poisson,
    summarize_normal_normal,
)

__all__ = [
    "Beta",
    "Fit",
    "Flat",
    "FormulaError",
    "Gamma",
    "IndependentNormalGamma",
    "KnownCoefficients",
    "Normal",
    "NormalGamma",
    "Prior",
    "PriorSetup",
    "__version__",
    "coefficients",
    "compare",
    "compare_fits",
    "dGamma",
    "dIndependent_Normal_Gamma",
    "dNormal",
    "dNormal_Gamma",
    "learn_prior",
    "lmb",
    "lmb_dask",
    "load",
    "plot_arms",
    "plot_beta_binomial",
    "plot_coefficients",
    "plot_gamma_poisson",
    "plot_groups",
    "plot_normal_normal",
    "plot_predictive_check",
    "plot_prior_posterior",
    "plot_shrinkage",
    "posterior",
    "posterior_from_stats",
    "prior_setup",
    "prob_above",
    "prob_below",
    "quantile",
    "rlmb",
    "sample",
    "summarize_beta_binomial",
    "summarize_gamma_poisson",
    "summarize_normal_normal",
]
