"""How long do students sleep? A prior, 22 nights of data, and the posterior."""

import polars_bayes as pb

study = {"mean": 7, "sd": 1.5, "sigma": 1.8, "y_bar": 6.1, "n": 22}
print(pb.summarize_normal_normal(**study))
pb.plot_normal_normal(**study).save("sleep.png", scale_factor=1.5)
