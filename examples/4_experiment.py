"""The lift in conversion and revenue of two arms over a control, in a simulated test."""

import numpy as np
import polars as pl
import polars_bayes as pb

rng = np.random.default_rng(1)
arm = rng.choice(["A", "B", "C"], 60_000)
converted = rng.random(len(arm)) < np.where(arm == "B", 0.11, 0.10)
revenue = converted * rng.gamma(4, 10, len(arm))
users = pl.DataFrame({"arm": arm, "converted": converted, "revenue": revenue})

metrics = ["converted", "revenue"]
arms = pb.posterior_by(users, metrics, by="arm")
readout = pl.concat(
    pb.compare(arms, name, arm="arm", control="A", relative=True).with_columns(metric=pl.lit(name))
    for name in metrics
)
print(readout.select("metric", "arm", "prob_best", "lift", "lift_lower", "lift_upper"))
pb.plot_lift(readout, arm="arm", by="metric").save("lift.png", scale_factor=1.5)
