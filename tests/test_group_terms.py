"""lme4's group terms, and the passes that gather rows for any kind of model."""

import json

import numpy as np
import patsy
import polars as pl
import polars_bayes as pb
import pytest
from polars_bayes._data import batches
from polars_bayes._design.options import Options
from polars_bayes._design.record import specification_from_record, specification_to_record
from polars_bayes._statistics.accumulation import accumulate
from polars_bayes._statistics.gathering import Gatherer
from polars_bayes._statistics.passes import summarised

ONE = "(Intercept)"


class Keeper(Gatherer):
    """Keeps the batches themselves, and counts the rows that it has merged."""

    call = "keep"
    takes_group_terms = takes_cbind = True
    work = 0

    def of(self, specification, batch):
        return [batch]

    def merged(self, specification, parts):
        self.work += sum(map(self.size, parts))
        return [batch for part in parts for batch in part]

    def size(self, part):
        return sum(batch.frame.height for batch in part)

    def discounted(self, part, discount):
        raise NotImplementedError


def frame(rows=60):
    rng = np.random.default_rng(1)
    numbers = {name: rng.normal(size=rows) for name in ("y", "x", "z")}
    keys = {name: rng.integers(4, size=rows) for name in ("a", "b", "my c")}
    return pl.DataFrame({**numbers, **keys, "f": rng.choice(["p", "q", "r"], rows)})


def gathered(formula, data, options=None, **arguments):
    return summarised(Keeper(), formula, data, (), options or Options(), check=id, **arguments)


def dense(spec, columns):
    matrix = np.zeros((len(columns[0]), spec["width"]))
    if spec["intercept"]:
        matrix[:, 0] = 1
    for values, cells, places in spec["terms"]:
        for row in range(len(matrix)):
            if (place := places[0 if cells is None else columns[cells][row]]) is not None:
                matrix[row, place] = 1 if values is None else columns[values][row]
    return matrix


@pytest.mark.parametrize(
    ("right", "fixed", "varying"),
    [
        ("(1 | a)", [ONE], [("a", [ONE])]),
        ("0 + (x | a)", [], [("a", [ONE, "x"])]),
        ("x + (0 + x | factor(a))", [ONE, "x"], [("a", ["x"])]),
        ("(x - 1 | `my c`)", [ONE], [("my c", ["x"])]),
        ("(1 + x || a)", [ONE], [("a", [ONE]), ("a", ["x"])]),
        ("(f || a)", [ONE], [("a", [ONE]), ("a", ["f[q]"]), ("a", ["f[r]"])]),
        ("(1 | a/b/f)", [ONE], [("a", [ONE]), ("a:b", [ONE]), ("a:b:f", [ONE])]),
        ("(1 | a:b) + (0 + x | b:a)", [ONE], [("a:b", [ONE]), ("a:b", ["x"])]),
        (". - f + (1 | a/b) + (x | `my c`)", [ONE, "x", "z"], None),
        ("I(x > 0 | z > 0) + (1 | a)", [ONE, "I(x > 0 | z > 0)[true]"], [("a", [ONE])]),
    ],
)
def test_group_terms_expand_as_in_lme4(right, fixed, varying):
    specification, _ = gathered(f"y ~ {right}", frame())
    assert list(specification.terms) == fixed
    if varying:
        assert [(own.group, list(own.terms)) for own in specification.varying] == varying
    for own in specification.varying:
        assert (own.intercept, ":".join(own.keys)) == (own.terms[0] == ONE, own.group)


@pytest.mark.parametrize("bar", ["|", "||"])
@pytest.mark.parametrize("left", ["x", "0 + f", "f * x", "0 + f:x", "C(f, Sum) + I(x * z)"])
def test_varying_columns_are_those_of_patsy_and_survive_a_record(left, bar):
    df = frame()
    specification, _ = gathered(f"y ~ f + ({left} {bar} a)", df)
    record = json.loads(json.dumps(specification_to_record(specification)))
    restored = specification_from_record(record)
    assert (restored.varying, restored.formula) == (specification.varying, specification.formula)
    (batch,) = accumulate(Keeper(), restored, df).part
    ours = np.hstack([dense(spec, batch.columns) for spec in batch.rows.varying])
    np.testing.assert_allclose(ours, patsy.dmatrix(left, df.to_pandas()))


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("(1 | a) + (x | a)", r"\(Intercept\) varies by a twice"),
        ("(x | a:b) + (0 + x || b:a)", "x varies by a:b twice"),
        ("x | a", "needs its own parentheses"),
        ("x:(1 | a)", "can only be added"),
        ("(0 | a)", "nothing varies"),
        ("(1 | a | b)", "one bar"),
        ("((1 | a) | b)", "inside a group term"),
        ("(1 | log(a))", "groups are given by columns"),
        ("(1 | factor(aa))", "no column 'aa'"),
        ("(y | a)", "cannot be a term"),
        ("(1 | y)", "cannot be a grouping"),
    ],
)
def test_mistakes_in_group_terms_are_named(right, message):
    with pytest.raises(pb.FormulaError, match=message):
        gathered(f"y ~ {right}", frame())


@pytest.mark.parametrize("hole", ["z", "zero trials"])
@pytest.mark.parametrize("is_lazy", [False, True])
def test_an_unusable_row_teaches_nothing_and_leaves_the_footprint_of_lmb(hole, is_lazy):
    is_first = pl.int_range(pl.len()) == 0
    df = frame().with_columns(f=pl.when(is_first).then(pl.lit("odd")).otherwise("f"), n=2, k=3)
    if hole == "zero trials":
        df = df.with_columns(n=pl.when(is_first).then(0).otherwise("n"))
    else:
        df = df.with_columns(pl.when(~is_first).then(hole))
    data = df.lazy().filter(pl.col("k") > 0) if is_lazy else df
    options = Options(trials="n", counts="k")
    specification, found = gathered("y ~ f + (z | a)", data, options, noise_keys=("b",))
    assert specification.terms == (ONE, "f[q]", "f[r]")
    linear = pb.lmb("y ~ f + z + a + b", df, weights="n", counts="k")
    assert found.footprint.checksums == linear._gathered.footprint.checksums
    assert found.footprint.checksums.dropped == 1


def test_keys_may_have_any_dtype_and_any_number_of_levels():
    df = frame(5000).with_columns(a=pl.struct("x"), b=pl.col("z").cast(pl.String))
    specification, found = gathered("cbind(y, rest = 1 - y) ~ (1 | a/b)", df.to_arrow())
    assert (specification.learned, specification.responses) == ({}, ("y", "rest"))
    (batch,) = found.part
    y, rest = (batch.columns[place] for place in batch.rows.spec["responses"])
    np.testing.assert_allclose(y + rest, 1)


def test_merging_batches_of_new_groups_takes_linear_work(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 8 * 2 * 10)
    df, keeper = frame(5000), Keeper()
    _, found = summarised(keeper, "y ~ x", df.lazy(), (), Options(), check=id)
    assert len(found.part) == 500
    assert pl.concat(batch.frame for batch in found.part).equals(df)
    assert keeper.work < 3 * df.height
