"""The mean wait between eruptions of Old Faithful: the exact posterior beside 20,000 draws."""

from pathlib import Path

import polars as pl
import polars_bayes as pb

faithful = pl.read_csv(Path(__file__).parents[1] / "tests" / "data" / "faithful.csv")
prior = pb.Normal(72, 15, sigma=faithful["waiting"].std())
print(faithful.select(pb.posterior("waiting", prior)).unnest("waiting"))

fit = pb.lmb("waiting ~ 1", faithful, prior)
print(fit)
draws = fit.sample(20_000, seed=2026)["(Intercept)"]
print(f"20,000 draws: mean {draws.mean():.4f}, sd {draws.std():.4f}")
