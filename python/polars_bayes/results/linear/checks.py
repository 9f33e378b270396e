"""Questions about a fit's coefficients, its prior, and its standing among other fits."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_bayes import _core
from polars_bayes._base.arguments import label, number, probability
from polars_bayes.priors.kinds import Flat
from polars_bayes.priors.matching import core_prior, listed, matched, per_term, require_terms
from polars_bayes.priors.parameters import checked_per_term

if TYPE_CHECKING:
    from polars_bayes.results.linear.fit import Fit

Contrasts: TypeAlias = Mapping[str, float] | Mapping[str, Mapping[str, float]] | npt.ArrayLike


def require_posterior(fit: Fit) -> None:
    """Explains why an ungrouped fit has no answer, if it has none.

    An exact fit has its estimates. So does one with empty cells of factors, for those it can.
    """
    status, index = fit._model.diagnosis()
    terms, specification = fit.terms, fit._specification
    options = specification.options.given()
    if status == "no rows":
        if empty := sorted(fit._groups.null_columns):
            raise ValueError(
                f"column '{empty[0]}' is all null, which leaves no usable rows; drop it from the "
                "model, or fill it"
            )
        raise ValueError(
            f"a flat prior needs more usable rows than the {len(terms)} terms, and the data has "
            "none: it is empty, or every row has a null or a weight or count of zero"
        )
    if status == "too few rows":
        raise ValueError(
            f"a flat prior needs more usable rows than the {len(terms)} terms ({listed(terms)}), "
            f"got {fit._groups.stats.n:g}; use a proper prior"
        )
    if status == "collinear":
        inestimable = {terms[term] for term in fit._model.inestimable_terms()}
        if not inestimable & specification.factor_terms():
            raise ValueError(
                f"the term '{terms[index]}' is collinear with those before it "
                f"({listed(terms[:index])}), so the flat prior has no posterior; "
                "drop it or use a proper prior"
            )
    if status == "not finite":
        raise ValueError(
            f"{' or '.join(_sources_of_column(fit, index))} holds NaN or infinity, "
            "or values too large to square"
        )
    if status == "zero sigma":
        raise ValueError(f"{label(options['sigma'], 'sigma')} must be positive, got 0")
    if status == "not converged":
        raise ValueError(
            f"the integral over the noise did not converge under {fit.prior}; use NormalGamma"
        )


def _sources_of_column(fit: Fit, index: int) -> list[str]:
    """What goes into a column of the statistics, which are the terms and then the response."""
    formula, options = fit._specification.formula, fit._specification.options.given()

    def given(*names: str) -> list[str]:
        return [label(options[name], name) for name in names if name in options]

    if index == len(fit.terms):
        offsets = [f"the offset '{node.spelling()}'" for node in formula.offsets]
        return [f"the response '{formula.response.spelling()}'", *offsets, *given("offset")]
    term = [f"the term '{fit.terms[index]}'"]
    if index > 0:
        return term
    return ([] if formula.intercept else term) + given("weights", "counts", "sigma")


def _contrast_matrix(weights: Any, terms: list[str]) -> tuple[list[str], npt.NDArray[np.float64]]:
    names = None
    if isinstance(weights, Mapping):
        is_named = bool(weights) and all(isinstance(row, Mapping) for row in weights.values())
        rows = list(weights.values()) if is_named else [weights]
        names = list(map(str, weights)) if is_named else None
        for row in rows:
            require_terms(row, terms, "weights")
        weights = [
            [number(row.get(term, 0), f"weights['{term}']") for term in terms] for row in rows
        ]
    matrix = np.array(weights, dtype=np.float64, ndmin=2, order="C")
    if matrix.shape[1:] != (len(terms),) or not np.isfinite(matrix).all():
        raise ValueError(f"weights must be finite, with one for each of the {len(terms)} terms")

    def spelled(row: npt.NDArray[np.float64]) -> str:
        parts = (f"{x:+g}*{term}" for x, term in zip(row, terms, strict=True) if x)
        signed = (f"{part[0]} {part[1:].removeprefix('1*')}" for part in parts)
        return " ".join(signed).removeprefix("+ ") or "0"

    return names or [spelled(row) for row in matrix], matrix


def contrast(fit: Fit, weights: Contrasts, level: float, value: float) -> pl.DataFrame:
    names, matrix = _contrast_matrix(weights, fit.terms)
    if not math.isfinite(number(value, "value")):
        raise ValueError(f"value must be finite, got {value}")
    columns = fit._model.tails((matrix.ravel(), [value] * len(names)), probability(level))
    return fit._term_table(columns[2:] + columns[:2], names)


def tail_probabilities(fit: Fit, value: Any) -> pl.DataFrame:
    terms = fit._specification.terms

    def tails(points: list[float]) -> list[pl.Series]:
        return fit._model.tails((np.eye(len(terms)).ravel(), points))

    points = per_term(checked_per_term(value, "value", positive=False), terms, "value")
    below, above = tails([number(point, "value") for point in points])
    prior_tail = below.clear(len(below))
    if means := matched(fit.prior, terms).get("mean"):
        under, over = tails(means)
        prior_tail = under.zip_with(under < over, over)
    return fit._term_table([below, above, prior_tail.alias("prior_tail")], terms)


def prior_alone(fit: Fit) -> _core.Model:
    """The model with one group and no data."""
    if "mean" not in fit.prior.parameters:
        raise ValueError(f"this needs a proper prior on the coefficients, not {fit.prior}")
    nothing = fit._groups.stats.take(pl.Series([None], dtype=pl.UInt32))
    return _core.Model(nothing, core_prior(fit.prior, fit._specification.terms))


def prior_check(fit: Fit, level: float) -> pl.DataFrame:
    level, stats = probability(level), fit._groups.stats
    flat = _core.Model(stats, core_prior(Flat(), fit._specification.terms))
    repeated = pl.Series(np.tile(np.arange(len(fit.terms), dtype=np.uint32), stats.groups))
    prior = [
        end.gather(repeated).alias(f"prior_{end.name}")
        for end in prior_alone(fit).summary(level)[3:]
    ]
    data = [end.alias(f"data_{end.name}") for end in flat.summary(level)[3:]]
    gap = ((data[0] + data[1]) - (prior[0] + prior[1])).abs()
    ratio = (gap / ((data[1] - data[0]) + (prior[1] - prior[0]))).alias("ratio")
    conflict = (ratio.fill_nan(None) > 1).alias("conflict")
    return fit._term_table([*prior, *data, ratio, conflict], fit.terms)


def compare_fits(fits: Mapping[str, Fit] | Sequence[Fit]) -> pl.DataFrame:
    """Fits of the same rows side by side, best DIC first.

    `probability` is each model's posterior probability at equal prior odds, and is null unless
    every prior is proper. Fits are named by the keys of a mapping, or by their formulas.
    """
    named = (
        list(fits.items()) if isinstance(fits, Mapping) else [(fit.formula, fit) for fit in fits]
    )
    if not named:
        raise ValueError("fits must not be empty")
    first = named[0][1]

    def data_of(fit: Fit) -> tuple[str, pl.Series]:
        return fit._specification.formula.response.spelling(), fit._groups.stats.counts()

    response, counts = data_of(first)
    for name, fit in named[1:]:
        own_response, own_counts = data_of(fit)
        if (
            own_response != response
            or not fit.keys.equals(first.keys)
            or not own_counts.equals(counts)
            or fit._groups.footprint.has_other_rows(first._groups.footprint)
        ):
            raise ValueError(
                f"'{name}' and '{named[0][0]}' differ in their response, groups, number of rows "
                "or which rows they drop, so their criteria cannot be compared; drop the rows "
                "with nulls in any of their columns first"
            )
    table = pl.concat(pl.DataFrame([counts, *fit._model.criteria()]) for _, fit in named)
    shape, dic, evidence = (len(named), len(counts)), table["dic"], table["log_evidence"]
    logs = evidence.to_numpy().reshape(shape)
    with np.errstate(invalid="ignore"):
        odds = np.exp(logs - logs.max(axis=0))
    is_known = evidence.is_not_null().to_numpy().reshape(shape).all(axis=0)
    values = dic.to_numpy().reshape(shape)
    table = table.with_columns(
        delta_dic=dic - pl.Series(np.tile(np.fmin.reduce(values), len(named))),
        probability=pl.when(pl.Series(np.tile(is_known, len(named)))).then(
            pl.Series((odds / odds.sum(axis=0)).ravel())
        ),
    )
    ranks = values.argsort(axis=0, kind="stable").T.astype(np.uint32)
    rows = ranks * np.uint32(len(counts)) + np.arange(len(counts), dtype=np.uint32)[:, None]
    models = pl.Series("model", [str(name) for name, _ in named]).gather(ranks.ravel())
    return first._table([models, *table.rechunk()[rows.ravel()].get_columns()], len(named))
