"""A seed gives the draws that it always has. A change to these belongs in the changelog."""

import json

import polars as pl
import polars_bayes as pb
import pytest
from support import DATA, close, dataset, design

CARS = dataset("mtcars").with_columns(
    engine=pl.when(vs=0).then(pl.lit("v")), rear=pl.col("drat").round()
)
REGRESSION_PRIORS = {
    "Flat": pb.Flat(),
    "Normal": pb.Normal([30, 0], 10, sigma=3),
    "NormalGamma": pb.NormalGamma([30, 0], 0.1, shape=2, rate=9),
    "IndependentNormalGamma": pb.IndependentNormalGamma([30, 0], 10, shape=2, rate=9),
    "KnownCoefficients": pb.KnownCoefficients([37, -5], shape=2, rate=9),
}
COLUMN_PRIORS = {
    "Normal": pb.Normal(0, 1, sigma=1),
    "t": pb.Flat(),
    "Beta": pb.Beta(1, 1),
    "Gamma": pb.Gamma(1, 1),
}

#: More than one random stream's worth.
DRAWS = 1100


def of_fit(prior, by):
    fit = pb.lmb("mpg ~ wt", CARS, prior, by=by)
    return fit.sample(DRAWS, seed=7).drop(fit.by).to_numpy()


def of_column(prior):
    posteriors = CARS.group_by("engine").agg(pb.posterior("am", prior))
    return pb.sample(posteriors, "am", DRAWS, by="engine", seed=7)["am"].to_numpy()


def samplers():
    x, y = design(CARS, "wt"), CARS["mpg"].to_numpy()
    for name, prior in REGRESSION_PRIORS.items():
        yield f"sample, {name}", lambda prior=prior: of_fit(prior, None)
        yield f"rlmb, {name}", lambda prior=prior: pb.rlmb(x, y, prior, DRAWS, seed=7)
        yield (
            f"simulate, {name}",
            lambda prior=prior: pb.lmb("mpg ~ wt", CARS, prior, by="am").simulate(CARS, 9, seed=7),
        )
    for by in ("cyl", "engine", "rear", ["am", "engine"]):
        yield f"sample by {by}", lambda by=by: of_fit(REGRESSION_PRIORS["NormalGamma"], by)
    for name, prior in COLUMN_PRIORS.items():
        yield f"a column, {name}", lambda prior=prior: of_column(prior)


def pinned_part(draws):
    """The first two, the last two, and a sum that depends on them all."""
    flat = draws.ravel()
    return [*flat[:2].tolist(), *flat[-2:].tolist(), float(abs(flat).sum())]


SAMPLERS = dict(samplers())


@pytest.mark.parametrize("name", SAMPLERS)
def test_seeded_draws_do_not_move(name):
    expected = json.loads((DATA / "pinned_draws.json").read_text())[name]
    close(pinned_part(SAMPLERS[name]()), expected, rtol=1e-10)
