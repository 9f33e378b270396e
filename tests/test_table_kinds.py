"""One table gives one answer, whichever library holds it."""

import numpy as np
import pandas as pd
import polars as pl
import polars_bayes as pb
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from support import NN, close, regression_frame, same

HOLDERS = {
    "polars": lambda frame: frame,
    "lazy": pl.DataFrame.lazy,
    "pandas": pl.DataFrame.to_pandas,
    "arrow": pl.DataFrame.to_arrow,
    "reader": lambda frame: frame.to_arrow().to_reader(500),
    "scan": lambda frame: pl.scan_arrow_c_stream(frame.to_arrow().to_reader(500)),
    "arrays": lambda frame: {own.name: own.to_numpy() for own in frame},
    "lists": lambda frame: frame.to_dict(as_series=False),
}
FORMULAS = [
    "y ~ x",
    "y ~ x * f",
    "y ~ scale(x) + f",
    "y ~ poly(z, 2)",
    "y ~ .",
    "y ~ factor(k) + x",
]


@pytest.mark.parametrize("seed", range(24))
def test_any_holder_and_row_order_give_one_fit_of_every_row(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([30, 2000, 25_000]))
    table = regression_frame(rows, 4, seed).with_columns(k=pl.Series(rng.integers(0, 3, rows)))
    table = table.with_columns(
        pl.when(pl.Series(rng.random(rows) > 0.05)).then(pl.col(name)) for name in "yxfw"
    )
    formula = FORMULAS[seed % len(FORMULAS)]
    options = {name: own for name, own in {"by": "g", "weights": "w"}.items() if rng.random() < 0.5}
    read = (
        table.columns
        if "." in formula
        else [x for x in "yxf" if x in formula.replace("factor", "")]
    )
    usable = table.drop_nulls([*read, *options.values()]).height
    expected = pb.lmb(formula, table, NN, **options)

    is_too_long = rows > 2000 and rng.random() < 0.7
    if is_too_long:
        monkeypatch.setattr("polars_bayes._data.batches.BATCH_BYTES", 50_000)
        monkeypatch.setattr("polars_bayes._statistics.passes.HELD_BYTES", 100_000)
    for kind, hold in HOLDERS.items():
        ordered = table.sort(rng.choice(["f", "k", "y"]), descending=bool(rng.integers(2)))
        try:
            fit = pb.lmb(formula, hold(ordered), NN, **options)
        except ValueError as error:
            assert is_too_long and kind in ("reader", "scan")
            assert "must be read twice" in str(error)
            continue
        assert fit.n == usable
        same(fit.summary(), expected.summary(), rtol=1e-7, atol=1e-9)
        assert fit.update(hold(ordered)).n == 2 * usable
        same(fit.predict(hold(ordered[:20])), expected.predict(ordered[:20]), rtol=1e-7, atol=1e-9)


@pytest.fixture
def trial():
    table = regression_frame(300, 3).to_pandas()
    doses = table["f"].map({"a": "high", "b": "low", "c": "placebo"})
    return table.assign(
        site=pd.Categorical(table["g"] + 1, [3, 1, 2, 9]),
        dose=pd.Categorical(doses, ["placebo", "low", "high"], ordered=True),
        band=pd.cut(table["z"], [0, 2, 3, 10]),
        day=pd.Categorical(pd.Timestamp("2024-01-01") + pd.to_timedelta(table["g"], "D")),
    )


FROM_PANDAS = {
    "pandas": lambda table: table,
    "arrow": pa.table,
    "reader": lambda table: pa.table(table).to_reader(70),
    "series": lambda table: dict(table.items()),
}
from_pandas = pytest.mark.parametrize("hold", FROM_PANDAS.values(), ids=FROM_PANDAS)


@from_pandas
@pytest.mark.parametrize("name", ["site", "dose", "band", "day"])
def test_a_category_is_a_factor_in_its_own_order(trial, hold, name):
    fit = pb.lmb(f"y ~ {name}", hold(trial))
    truth = smf.ols(
        f"y ~ {name}", trial.assign(site=trial.site.cat.remove_unused_categories())
    ).fit()
    close(fit.summary()["mean"], truth.params)
    close(fit.predict(hold(trial))["mean"], truth.fittedvalues)
    close(fit.update(hold(trial)).summary()["mean"], truth.params)


@from_pandas
@pytest.mark.parametrize("name", ["dose", "band"])
def test_groups_follow_the_order_of_a_category(trial, hold, name):
    means = trial.groupby(name)["y"].mean()
    summary = pb.lmb("y ~ 1", hold(trial), by=name).summary()
    assert summary[name].to_list() == list(map(str, means.index))
    close(summary["mean"], means)


def test_only_an_ordered_dictionary_declares_an_order():
    def table(is_ordered):
        doses = pa.DictionaryArray.from_arrays([0, 1, 0, 1], ["low", "high"], ordered=is_ordered)
        return pa.table({"dose": doses, "y": [1.0, 2, 3, 5]})

    assert pb.lmb("y ~ dose", table(False)).terms[1] == "dose[low]"
    for data in (table(True), table(True).to_pandas(types_mapper=pd.ArrowDtype)):
        assert pb.lmb("y ~ dose", data).terms[1] == "dose[high]"


def test_only_the_columns_needed_are_converted(trial):
    formula = "y ~ x + dose"
    fit = pb.lmb(formula, trial, by="g")
    cluttered = trial.assign(
        notes=[1, "a", {}] * 100, phase=1j, rare=pd.arrays.SparseArray([0, 0, 1] * 100)
    )
    cluttered = pd.concat([cluttered, cluttered["z"]], axis=1)
    same(pb.lmb(formula, cluttered, by="g", weights=pl.col("w") * 0 + 1).summary(), fit.summary())
    same(fit.predict(cluttered), fit.predict(trial))
    assert fit.update(cluttered).n == 600
    assert pb.learn_prior(cluttered, "y", by="g") == pb.learn_prior(trial, "y", by="g")
    with pytest.raises(TypeError, match="column 'notes' does not hold one type"):
        pb.lmb("y ~ notes", cluttered)
    with pytest.raises(ValueError, match="more than one column 'z'"):
        pb.lmb("y ~ z", cluttered)


@pytest.mark.parametrize(
    "x",
    [
        [1, 2.5, None, 4, 0],
        [1, 2.5, np.nan, 4, 0],
        [1, 2.5, pd.NA, 4, 0],
        [np.int8(1), 2.5, np.float32("nan"), 4, 0],
        np.array([1, 2.5, np.nan, 4, 0]),
        np.array([1, 2.5, np.nan, 4, 0], np.float32),
        np.array([1, 2.5, None, 4, 0], object),
        np.ma.array([1, 2.5, 99, 4, 0], mask=[0, 0, 1, 0, 0]),
        pd.Series([1, 2.5, np.nan, 4, 0]),
        pd.array([1, 2.5, pd.NA, 4, 0]),
        pd.arrays.SparseArray([1, 2.5, np.nan, 4, 0], fill_value=0),
    ],
    ids=lambda x: type(x).__name__,
)
def test_missing_values_in_a_dict(x):
    y = [1, 3, 50, 4, 0.5]
    slope, intercept = np.polyfit([1, 2.5, 4, 0], [1, 3, 4, 0.5], 1)
    fit = pb.lmb("y ~ x", {"x": x, "y": y, "g": "all"}, by="g")
    assert fit.n == 4
    close(fit.summary()["mean"], [intercept, slope])


@pytest.mark.parametrize(
    "x",
    [
        *(np.array([1, 2, "NaT", 4, 9], f"m8[{unit}]") for unit in ("s", "m", "h", "D", "W")),
        *(np.array([1, 2, "NaT", 4, 9], f"M8[{unit}]") for unit in ("s", "h")),
        [pd.NA, 2, 3, 4, 9],
        [pd.NaT, *pd.date_range("2020-01-01", periods=4)],
        [*pd.to_timedelta([1, 2, 4, 9], "h"), pd.NaT],
        ["a", "b", pd.NA, "a", "b"],
    ],
    ids=lambda x: str(getattr(x, "dtype", x[0])),
)
def test_a_dict_is_read_as_pandas_reads_it(x):
    columns = {"x": x, "y": [1, 2, 4, 3, 6]}
    fit = pb.lmb("y ~ x", columns)
    assert fit.n == 4
    same(fit.summary(), pb.lmb("y ~ x", pd.DataFrame(columns)).summary())


def test_months_in_an_array_are_dates_but_no_length_of_time():
    months, y = np.arange(4), [1, 2, 4, 3]
    fit = pb.lmb("y ~ x", {"x": months.astype("M8[M]"), "y": y})
    close(fit.summary()["mean"], np.polyfit([0, 31, 59, 90], y, 1)[::-1])
    with pytest.raises(TypeError, match="column 'x'"):
        pb.lmb("y ~ x", {"x": months.astype("m8[M]"), "y": y})


@pytest.mark.parametrize("other", [np.nan, np.float32("nan"), pd.NA, 1.0, np.float32(1)])
def test_large_integers_in_a_list_stay_apart(other):
    for keys in ([other, 2**60, 2**60 + 1], [2**60, 2**60 + 1, other]):
        fit = pb.lmb("y ~ 1", {"k": keys * 3, "y": range(9)}, by="k")
        assert fit.keys["k"].to_list()[1:] == [2**60, 2**60 + 1]
    with pytest.raises(TypeError, match=r"column 'k' .* too large for a float"):
        pb.lmb("y ~ 1", {"k": [0.5, 2**60, 2**60 + 1], "y": range(3)}, by="k")


@from_pandas
def test_equal_intervals_are_one_key_and_one_level(hold):
    table = pd.DataFrame({"q": pd.cut([1, 2, 3, 6, 7, 8], [0, 5, 10]), "y": [1.0, 2, 3, 7, 8, 9]})
    new = table.assign(q=pd.cut([1, 2, 3, 6, 7, 8], [0, 5, 10, np.inf]))
    for fit in (pb.lmb("y ~ 1", hold(table), by="q"), pb.lmb("y ~ q", hold(table))):
        close(fit.predict(hold(new))["mean"], [2, 2, 2, 8, 8, 8])
        close(fit.predict({"q": [pd.Interval(5.0, 10.0)]})["mean"], [8])
        assert fit.update(hold(new)).summary().height == 2


@pytest.mark.parametrize(
    "hold", [*FROM_PANDAS.values(), pl.from_pandas], ids=[*FROM_PANDAS, "polars"]
)
@pytest.mark.parametrize("right", ["m", "factor(m)"])
@pytest.mark.skipif(pl.__version__.startswith("1."), reason="Polars 1 reads periods as integers")
def test_periods_are_a_factor(hold, right):
    months = pd.PeriodIndex(["2020-10", "2020-09", None, "2021-01"], freq="M").repeat(2)
    table = pd.DataFrame({"m": months, "y": [4.0, 6, 0, 2, 50, 50, 8, 10]})
    fit = pb.lmb(f"y ~ {right}", hold(table))
    assert fit.terms[1:] == [f"{right}[2020-10]", f"{right}[2021-01]"]
    close(fit.summary()["mean"], [1, 4, 8])
    for new in (hold(table[-1:]), table[-1:].astype("category"), {"m": ["2021-01"]}):
        close(fit.predict(new)["mean"], [9])


@pytest.mark.parametrize(
    ("first", "later", "expected"),
    [
        ("pl", "plh", "plh"),
        ("lh", "pl", "plh"),
        ("ph", "plh", "plh"),
        ("pl", "h", "plh"),
        ("ac", "b", "abc"),
        ("pl", "lph", "plh"),
    ],
)
def test_later_categories_join_the_order_of_the_keys(first, later, expected):
    def table(names):
        keys = pd.Categorical([*names * 2], list(names), ordered=True)
        return pd.DataFrame({"k": keys, "y": map(ord, keys)})

    fit = pb.lmb("y ~ 1", table(first), by="k")
    for both in (fit.update(table(later)), fit.merge(pb.lmb("y ~ 1", table(later), by="k"))):
        assert both.keys["k"].to_list() == list(expected)
        close(both.summary()["mean"], list(map(ord, expected)))
    assert fit.update({"k": ["b"], "y": [0]}).keys["k"].to_list() == [*first, "b"]


def test_a_dict_of_unequal_columns_is_refused():
    with pytest.raises(ValueError, match="'x' has 2 values and 'y' has 3"):
        pb.lmb("y ~ x", {"x": [1, 2], "y": [1, 2, 3]})


@pytest.mark.parametrize("kind", HOLDERS)
def test_a_column_or_key_with_an_empty_name(kind):
    table, hold = regression_frame(50, 2), HOLDERS[kind]
    fit = pb.lmb("y ~ x", hold(table.rename({"g": ""})), by="")
    same(fit.summary(), pb.lmb("y ~ x", table, by="g").summary().rename({"g": ""}))
    assert fit.summary().columns[0] == ""
    weighted = pb.lmb("y ~ x", hold(table.rename({"w": ""})), weights="")
    same(weighted.summary(), pb.lmb("y ~ x", table, weights="w").summary())


@from_pandas
def test_numbered_columns_and_an_index(hold):
    values = np.random.default_rng(0).normal(size=(20, 2))
    fit = pb.lmb("`0` ~ .", hold(pd.DataFrame(values, index=np.arange(20) ** 2)))
    close(fit.summary()["mean"], np.polyfit(values[:, 1], values[:, 0], 1)[::-1])


@pytest.mark.parametrize(
    "data",
    [[1, 2], np.ones((3, 2)), pl.Series([1]), pd.Series([1]), pa.chunked_array([[1]])],
    ids=lambda data: type(data).__name__,
)
def test_what_is_not_a_table_is_refused(data):
    with pytest.raises(TypeError, match="data must be a Polars, pandas or Arrow table"):
        pb.lmb("y ~ 1", data)
