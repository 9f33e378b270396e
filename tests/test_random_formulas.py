"""Random formulas with factors, against a model matrix that has a column for every cell."""

import itertools

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from support import close

FACTORS = {"a": "a", "b": "b", "c": "factor(c)", "d": "C(d, Sum)", "e": "I(e > 0)"}
SPELLINGS = FACTORS | {"x": "x", "z": "z"}
ROWS = 400


def random_table(rng, *, has_empty_cell):
    table = pl.DataFrame(
        {
            "a": rng.choice(["p", "q", "r"], ROWS),
            "b": rng.random(ROWS) < 0.5,
            "c": rng.choice([4, 6, 8], ROWS),
            "d": rng.choice(["u", "v", "w"], ROWS),
            **{name: rng.normal(size=ROWS) for name in "exzy"},
        }
    )
    return table.remove(a="q", c=8) if has_empty_cell else table


def columns_of(table, term):
    """The term's numbers, once for each combination of its factors' levels."""
    table = table.with_columns(pl.col("e") > 0)
    product = np.prod([np.ones(table.height), *(table[x] for x in term if x not in FACTORS)], 0)
    factors = [table[name].to_numpy() for name in term if name in FACTORS]
    for cell in itertools.product(*map(np.unique, factors)):
        inside = np.all([own == level for own, level in zip(factors, cell, strict=True)], 0)
        yield product * inside


def is_hierarchical(terms):
    """Whether R's coding loses nothing.

    R gives a factor contrasts if the term without it lies in any earlier term, even one with more
    numbers in it, which does not span it.
    """
    for index, term in enumerate(terms):
        for factor in set(term) & set(FACTORS):
            margin = set(term) - {factor}
            holders = [set(own) for own in terms[:index] if margin <= set(own)]
            if margin and holders and all(own - margin - set(FACTORS) for own in holders):
                return False
    return True


def random_terms(rng):
    while True:
        sizes = np.sort(rng.integers(1, 4, rng.integers(1, 5)))
        drawn = (tuple(sorted(rng.choice(list(SPELLINGS), size, replace=False))) for size in sizes)
        if is_hierarchical(terms := list(dict.fromkeys(drawn))):
            return terms


@pytest.mark.parametrize("has_intercept", [True, False])
@pytest.mark.parametrize("seed", range(100))
def test_fitted_values_and_rank(seed, has_intercept):
    rng = np.random.default_rng(seed)
    table, terms = random_table(rng, has_empty_cell=seed % 3 == 0), random_terms(rng)
    written = [":".join(SPELLINGS[name] for name in term) for term in terms]
    formula = f"y ~ {int(has_intercept)} + {' + '.join(written)}"
    columns = [column for term in terms for column in columns_of(table, term)]
    matrix = np.column_stack([np.ones(table.height)] * has_intercept + columns)
    solution, _, rank, _ = np.linalg.lstsq(matrix, table["y"].to_numpy(), rcond=1e-10)

    fit = pb.lmb(formula, table)
    close(fit.predict(table)["mean"], matrix @ solution, atol=1e-9)
    close(fit.influence(table)["leverage"].sum(), rank)
