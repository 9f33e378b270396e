"""glmerb as it is used: its data, draws, updates, files and refusals."""

import pickle

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from accuracy_rule import within_rule
from scipy import special
from support import close, run_python, same, values

FORMULA = "y ~ x + f + (1 | g)"
PRIOR = pb.Normal(0, 2)


def binary_rows(levels=12, size=15, spread=0.8, seed=0):
    rng = np.random.default_rng(seed)
    g = rng.permutation(np.repeat(np.arange(levels), size))
    x, f = rng.normal(size=g.size), rng.choice(["a", "b"], g.size)
    log_odds = -0.5 + 0.6 * x + 0.5 * (f == "b") + rng.normal(0, spread, levels)[g]
    return pl.DataFrame({"g": g, "x": x, "f": f, "y": rng.logistic(size=g.size) < log_odds})


def fitted(rows, formula=FORMULA, prior=PRIOR, **options):
    return pb.glmerb(formula, rows, prior, family="binomial", **options)


ROWS = binary_rows()


@pytest.fixture(scope="module")
def fit():
    return fitted(ROWS)


def agree(found, expected):
    within_rule(found.summary(), values(expected.summary()))
    within_rule(found.effects(found.groupings[0]), values(expected.effects("g")))


def described(draws, axis=0):
    ends = np.quantile(draws, [0.025, 0.975], axis=axis)
    return np.stack([draws.mean(axis), draws.std(axis), *ends], axis=-1)


def near_draws(found, draws):
    """Within what 20,000 draws and the accuracy rule allow together."""
    expected = described(draws)
    errors = np.abs(values(found) - expected) / expected[:, 1:2]
    assert (errors < [0.04, 0.04, 0.13, 0.13]).all(), errors


def test_draws_are_joint_and_match_every_summary(fit):
    n = 20_000
    fixed = fit.sample(n, seed=1).to_numpy()
    effects = fit.sample(n, group="g", seed=1)["(Intercept)"].to_numpy().reshape(-1, n).T
    assert len(np.unique(fixed[:, 0])) == n
    near_draws(fit.summary(), fixed)
    near_draws(fit.effects("g"), effects)
    near_draws(fit.effects("g", total=True), effects + fixed[:, :1])
    close(fit.vcov(), np.cov(fixed.T), atol=0.005)

    def rates(is_b):
        design = np.c_[np.ones(ROWS.height), ROWS["x"], np.broadcast_to(is_b, ROWS.height)]
        return special.expit(fixed @ design.T + effects[:, ROWS["g"]])

    near_draws(fit.predict(ROWS.head(10)), rates(ROWS["f"] == "b")[:, :10])
    means = np.c_[rates(0).mean(axis=1), rates(1).mean(axis=1)]
    near_draws(fit.marginal_means(ROWS, "f"), means)
    near_draws(fit.marginal_means(ROWS, "f", control="a").filter(f="b"), np.diff(means))
    simulated = fit.simulate(ROWS.head(10), n, seed=2)
    close(simulated.mean(axis=0), fit.predict(ROWS.head(10))["mean"], atol=0.015)


def test_a_prediction_does_not_depend_on_the_other_rows(fit):
    new = pl.DataFrame({"g": [3, 99, None, 3, 4], "x": [0.0, 0.0, 0.0, None, np.nan], "f": "a"})
    found = fit.predict(new)
    same(found, pl.concat(fit.predict(row) for row in new.iter_slices(1)), rtol=0, atol=0)
    assert found["mean"].is_null().to_list() == [False, False, False, True, False]
    assert found["sd"][1] > found["sd"][0]
    assert np.isnan(found["mean"][4])


def test_a_posterior_column_is_the_effect(fit):
    column = fit.posterior("(Intercept)", group="g")
    close(values(column.unnest("posterior")), values(fit.effects("g")))
    assert pb.rank(column, "posterior")["rank"].mean() == pytest.approx(6.5, abs=0.01)


def test_update_adds_rows_and_levels(fit):
    is_first = (pl.col("g") > 3) & (pl.col("x") > -0.5)
    first, later = ROWS.filter(is_first), ROWS.filter(~is_first)
    earlier = fitted(first)
    agree(earlier.update(later), fit)
    agree(earlier.merge(fitted(later)), fit)
    counted = pl.concat([first.with_columns(c=0.5), later.with_columns(c=1.0)])
    agree(earlier.update(later, discount=0.5), fitted(counted, counts="c"))


def test_a_saved_fit_is_the_same_fit(tmp_path):
    rows = ROWS.with_columns(pl.col("y").cast(int), t=pl.col("x").abs() + 0.1)
    fit = pb.glmerb("y ~ x + (f || g)", rows, family="poisson", exposure="t", spread=0.5)
    fit.save(tmp_path / "fit.parquet")
    for other in (pb.load(tmp_path / "fit.parquet"), pickle.loads(pickle.dumps(fit))):
        same(other.spreads(), fit.spreads(), rtol=0, atol=0)
        same(other.predict(rows.head(1)), fit.predict(rows.head(1)), rtol=0, atol=0)
        assert repr(other) == repr(fit)


def test_trials_counts_and_rows_are_one_model():
    cells = ROWS.group_by("g", "f", maintain_order=True).agg(s=pl.col("y").sum(), n=pl.len())
    expected = fitted(ROWS, "y ~ f + (1 | g)")
    agree(fitted(cells, "s ~ f + (1 | g)", trials="n"), expected)
    agree(fitted(cells, "cbind(s, n - s) ~ f + (1 | g)"), expected)
    doubled = fitted(pl.concat([ROWS, ROWS]), "y ~ f + (1 | g)", dispersion=2)
    agree(doubled, expected)
    assert doubled.criteria()["log_evidence"][0] is None


def test_data_as_users_hold_it(fit):
    holes = pl.DataFrame({"g": [50, 51], "x": [None, 1.0], "f": "a", "y": [1, None]})
    messy = pl.concat([ROWS, holes.cast(ROWS.schema)]).rename({"g": "^ward .*$", "x": "x 1"})
    for data in (messy.lazy(), messy.to_pandas().astype({"y": float})):
        found = fitted(data, "y ~ `x 1` + f + (1 | `^ward .*$`)")
        assert found.n == ROWS.height
        agree(found, fit)


def test_the_default_prior_ignores_units_and_origins():
    formula, moved = "y ~ x + (x | g)", ROWS.with_columns(x=1e9 + 1e3 * pl.col("x"))
    plain, far = fitted(ROWS, formula, None), fitted(moved, formula, None)
    within_rule(far.predict(moved.head(5)), values(plain.predict(ROWS.head(5))))


def test_levels_with_one_outcome_are_ordinary():
    g = pl.col("g")
    rows = ROWS.with_columns(y=(g == 0) | (pl.col("y") & (g != 1)))
    effects = fitted(rows).effects("g")
    assert effects["mean"].arg_max() == 0
    assert effects["mean"].arg_min() == 1
    nothing = fitted(ROWS.with_columns(y=False), prior=None)
    assert (nothing.predict(ROWS.head(3))["upper"] < 0.05).all()


def test_many_levels_recover_the_truth():
    fit = fitted(binary_rows(levels=4000, size=10), prior=None)
    summary, spread = fit.summary(), fit.spreads().row(0, named=True)
    assert ((summary["mean"] - pl.Series([-0.5, 0.6, 0.5])).abs() < 3 * summary["sd"]).all()
    assert spread["mean"] == pytest.approx(0.8, abs=0.06)
    assert fitted(binary_rows(levels=500, size=20, spread=0)).spreads()["upper"][0] < 0.25


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x", r"no group term.*glmb\(\)"),
        ("y ~ (1 | g) + (1 | f)", r"one grouping.*fixed factor.*\(1 \| g:f\)"),
        ("y ~ (1 | g/f)", r"one grouping.*\(1 \| g:f\)"),
        ("y ~ (poly(x, 3) | g)", "at most 3 terms may vary by 'g', got 4"),
        ("y ~ (1 | one)", "'one' has one level"),
        ("y ~ (one | g)", "'one', which varies by 'g', is 1 in every"),
        ("y ~ log(x) + (1 | g)", r"'log\(x\)' holds NaN"),
        ("y ~ (log(x) | g)", r"'log\(x\)', which varies by 'g', holds NaN"),
        ("y ~ none + (1 | g)", "'none' is all null"),
        ("g ~ (1 | f)", "the response 'g' must be"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(ValueError, match=message):
        fitted(ROWS.with_columns(one=1, none=pl.lit(None, pl.Float64)), formula, None)


def test_results_do_not_depend_on_threads():
    code = (
        "from test_glmerb import *; fit = fitted(binary_rows(levels=100)); "
        "print(fit.effects('g').rows(), fit.sample(9, group='g', seed=1).rows())"
    )
    assert run_python(code, POLARS_MAX_THREADS="1") == run_python(code, POLARS_MAX_THREADS="3")


def test_ctrl_c_stops_a_long_fit():
    code = """
import signal, threading
from test_glmerb import *
rows = binary_rows(levels=5, size=40_000)
threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
try:
    fitted(rows, "y ~ x + f + (x + f | g)")
except KeyboardInterrupt:
    print("stopped")
"""
    assert run_python(code).strip() == "stopped"
