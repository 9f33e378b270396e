"""Bayesian posteriors for a million groups at the cost of a `group_by`."""

from polars_bayes._native import __version__
from polars_bayes.compat.bayesrules import (
    summarize_beta_binomial,
    summarize_gamma_poisson,
    summarize_normal_normal,
)
from polars_bayes.compat.glmbayes import dGamma, dIndependent_Normal_Gamma, dNormal, dNormal_Gamma
from polars_bayes.compat.prior_setup import PriorSetup, prior_setup
from polars_bayes.decisions.arms import compare
from polars_bayes.decisions.ranks import rank
from polars_bayes.decisions.sampling import sample
from polars_bayes.decisions.screening import discoveries
from polars_bayes.expressions.posteriors import posterior, posterior_from_stats
from polars_bayes.expressions.queries import prob_above, prob_below, quantile
from polars_bayes.expressions.regression import coefficients
from polars_bayes.expressions.running import running_posterior, surprise
from polars_bayes.formula import FormulaError
from polars_bayes.models.arrays import rglmb, rlmb
from polars_bayes.models.cluster import lmb_dask
from polars_bayes.models.generalised import glmerb
from polars_bayes.models.glm import glmb
from polars_bayes.models.grouped import posterior_by
from polars_bayes.models.linear import lmb
from polars_bayes.models.multilevel import lmerb
from polars_bayes.models.pooling.learning import learn_prior
from polars_bayes.plots.fits import plot_coefficients, plot_groups, plot_prior_posterior
from polars_bayes.plots.lift import plot_lift
from polars_bayes.plots.lines import plot_fit
from polars_bayes.plots.posteriors import plot_arms, plot_caterpillar, plot_shrinkage
from polars_bayes.plots.predictive import plot_predictive_check
from polars_bayes.plots.updates import plot_beta_binomial, plot_gamma_poisson, plot_normal_normal
from polars_bayes.priors.base import Prior
from polars_bayes.priors.kinds import (
    Beta,
    Flat,
    Gamma,
    IndependentNormalGamma,
    KnownCoefficients,
    Normal,
    NormalGamma,
)
from polars_bayes.results.comparison import compare_fits
from polars_bayes.results.glm.fit import GlmFit
from polars_bayes.results.linear.fit import Fit
from polars_bayes.results.loading import load
from polars_bayes.results.multilevel.fit import MultilevelFit
from polars_bayes.results.multilevel.generalised import GeneralisedMultilevelFit

__all__ = [
    "Beta",
    "Fit",
    "Flat",
    "FormulaError",
    "Gamma",
    "GeneralisedMultilevelFit",
    "GlmFit",
    "IndependentNormalGamma",
    "KnownCoefficients",
    "MultilevelFit",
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
    "discoveries",
    "glmb",
    "glmerb",
    "learn_prior",
    "lmb",
    "lmb_dask",
    "lmerb",
    "load",
    "plot_arms",
    "plot_beta_binomial",
    "plot_caterpillar",
    "plot_coefficients",
    "plot_fit",
    "plot_gamma_poisson",
    "plot_groups",
    "plot_lift",
    "plot_normal_normal",
    "plot_predictive_check",
    "plot_prior_posterior",
    "plot_shrinkage",
    "posterior",
    "posterior_by",
    "posterior_from_stats",
    "prior_setup",
    "prob_above",
    "prob_below",
    "quantile",
    "rank",
    "rglmb",
    "rlmb",
    "running_posterior",
    "sample",
    "summarize_beta_binomial",
    "summarize_gamma_poisson",
    "summarize_normal_normal",
    "surprise",
]
