"""Fits saved in format 3. Run as a script under a release that writes it, this saves them."""

from pathlib import Path

import polars_bayes as pb
from format_2 import rows

FOLDER = Path(__file__).parent / "data" / "format_3"

FITS = {
    "responses": lambda: pb.lmb("cbind(mpg, qsec) ~ ns(wt, 2)", rows(), by="am"),
    "glmb": lambda: pb.glmb("carb ~ wt + engine", rows(), family="poisson", by="am"),
    "lmerb": lambda: pb.lmerb("mpg ~ hp + (wt | cyl) + (1 | gear)", rows(), noise="engine"),
    "glmerb": lambda: pb.glmerb("am ~ wt + (1 | carb)", rows(), family="binomial", spread=0.5),
}

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, fitted in FITS.items():
        fitted().save(FOLDER / f"{name}.parquet")
