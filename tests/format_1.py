"""Fits whose formulas were read differently in format 1, and the rows they were fitted to.

Run as a script under a release that writes format 1, this saves each fit with its answers.
"""

import json
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import polars_bayes as pb

FOLDER = Path(__file__).parent / "data" / "format_1"
FORMULAS = {
    "idle_power": "y ~ x^2 + z + z**2",
    "relevel_number": "y ~ relevel(factor(gear), 3) + relevel(factor(cyl), ref = 8)",
    "no_intercept": "y ~ 0 + x:factor(cyl) + x:f",
    "numbers_as_text": "y ~ marked + commas",
    "float32": "y ~ factor(dose, ref = 0.5) + factor(price)",
    "times": "y ~ factor(day) + factor(at) + factor(zoned) + factor(clock)",
    "level_named_sum": "y ~ C(word, Sum) + C(f, Treatment(reference = 'c')) + factor(b, TRUE)",
    "comparisons": "y ~ I(x > 0):z + I(z > -99):x + b",
    "narrow_comparisons": "y ~ I(dose > 0.1):x + I(dose == 0.5):z",
    "bases": "y ~ poly(x, 3) + scale(z):f + I(pi * T) + offset(x / 2)",
    "dot": "y ~ (. - marked - commas - day - at - zoned - clock - word - price - pi - T)",
}


def rows():
    index = pl.int_range(60, eager=True)
    wave = index.to_numpy() + 1.0

    def cycle(values, run, dtype=None):
        return pl.Series(values, dtype=dtype).gather(index // run % len(values))

    moments = [datetime(2024, 3, 1) + timedelta(hours=hours) for hours in (0, 12.5, 24)]
    return pl.DataFrame(
        {
            "y": np.sin(wave**2),
            "x": np.cos(3 * wave),
            "z": np.sin(7 * wave),
            "pi": wave / 10,
            "T": np.cos(wave),
            "f": cycle(["a", "b", "c"], 1),
            "b": cycle([False, True], 7),
            "gear": cycle([3, 4, 5], 2),
            "cyl": cycle([4.0, 6.0, 8.0], 5),
            "marked": cycle(["1", "2.5", "NA"], 1),
            "commas": cycle(["1,5", "2,5"], 4),
            "word": cycle(["Mean", "Sum"], 4),
            "dose": cycle([0.1, 0.5, 2.0], 1, pl.Float32),
            "price": cycle([Decimal("0.10"), Decimal("2.00")], 4),
            "day": cycle([date(2024, 1, 1), date(2024, 1, 2)], 1),
            "at": cycle(moments, 2),
            "zoned": cycle(moments, 5).dt.replace_time_zone("Europe/Paris"),
            "clock": cycle(moments, 7).dt.time(),
        }
    )


def answers(fit):
    return {
        "terms": fit.terms,
        "predicted": fit.predict(rows()[:8])["mean"].to_list(),
        "updated": fit.update(rows()[40:]).summary()["mean"].to_list(),
    }


def ranked_rows():
    return rows().with_columns(pl.col("f").cast(pl.Enum(["b", "a", "c"])))


if __name__ == "__main__":
    pb.lmb("y ~ x", rows()[:0], pb.Normal(0, 1, sigma=1)).save(FOLDER / "empty.parquet")
    pb.lmb('y ~ I(f >= "b")', ranked_rows()).save(FOLDER / "enum_as_text.parquet")
    for name, formula in FORMULAS.items():
        fit = pb.lmb(formula, rows()[:40], pb.NormalGamma(0, 0.1, shape=2, rate=1))
        fit.save(FOLDER / f"{name}.parquet")
        (FOLDER / f"{name}.json").write_text(json.dumps(answers(fit)) + "\n")
