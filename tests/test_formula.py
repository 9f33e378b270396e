"""Formulas: R's terms and coding, learned levels and bases, and errors."""

import datetime

import numpy as np
import polars as pl
import polars_bayes as pb
import pytest
from support import ENGINES, close, regression_frame, same, values

WIDE = pb.Normal(0, 10, sigma=1)
INTERCEPT = "(Intercept)"


@pytest.fixture
def df():
    return regression_frame(60, 2)


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        ("1", "1"),
        ("x:z + x + w", "1 x w x:z"),
        ("z:x + x:z", "1 z:x"),
        ("x * z * w", "1 x z w x:z x:w z:w x:z:w"),
        ("(x + z + w)^2", "1 x z w x:z x:w z:w"),
        ("(x + z + w)**2 - x:w - z", "1 x w x:z z:w"),
        ("(x + z):w", "1 x:w z:w"),
        ("x / z", "1 x x:z"),
        ("(x + z) / w", "1 x z x:z:w"),
        ("x + z %in% x", "1 x x:z"),
        ("0 + x:f + x:factor(g)", "x:f[a] x:f[b] x:f[c] x:factor(g)[1]"),
        ("0 + x", "x"),
        ("x - 1", "x"),
        ("-1 + x", "x"),
        ("0 + x + 1", "1 x"),
        (". - f - g", "1 x z w"),
        ("f", "1 f[b] f[c]"),
        ("0 + f + factor(g)", "f[a] f[b] f[c] factor(g)[1]"),
        ("f:x", "1 f[a]:x f[b]:x f[c]:x"),
        ("x + f:x", "1 x x:f[b] x:f[c]"),
        ("f / factor(g)", "1 f[b] f[c] f[a]:factor(g)[1] f[b]:factor(g)[1] f[c]:factor(g)[1]"),
        ("f * poly(x,2,raw=TRUE) - f", "1 P[1] P[2] f[b]:P[1] f[c]:P[1] f[b]:P[2] f[c]:P[2]"),
        ("I(x**2/2) + log(z) + offset(w)", "1 I(x^2/2) log(z)"),
    ],
)
def test_terms_are_those_of_r(df, right, terms):
    expected = [
        INTERCEPT if term == "1" else term.replace("P", "poly(x, 2, raw = TRUE)")
        for term in terms.split()
    ]
    assert pb.lmb(f"y ~ {right}", df, WIDE).terms == expected


def test_the_dot_leaves_out_keys_weights_and_the_response(df):
    assert pb.lmb("log(z) ~ .", df.drop("f"), by="g", weights="w").terms == [INTERCEPT, "x", "y"]


@pytest.mark.parametrize(
    ("text", "expr"),
    [
        ("-x^2", -(pl.col("x") ** 2)),
        ("z^-1", 1 / pl.col("z")),
        ("2^w^2", 2 ** (pl.col("w") ** 2)),
        ("x - z - w / 2 / z", pl.col("x") - pl.col("z") - pl.col("w") / 2 / pl.col("z")),
        ("log(z, base = 3) + log1p(w) * 1e-1", pl.col("z").log(3) + pl.col("w").log1p() / 10),
        ("(x > 3) * z + (f == 'b')", (pl.col("x") > 3) * pl.col("z") + (pl.col("f") == "b")),
        ("g / 2", pl.col("g") * 0.5),
        ("np.log(z) + np.sqrt(np.abs(x))", pl.col("z").log() + pl.col("x").abs().sqrt()),
        ("sin(2 * pi * x) + np.pi", (2 * np.pi * pl.col("x")).sin() + np.pi),
        ("center(x)", pl.col("x") - pl.col("x").mean()),
        ("(x - mean(x, na.rm=TRUE)) / sd(x)", (pl.col("x") - pl.mean("x")) / pl.std("x")),
        ("(x - min(x)) / max(z) + var(w)", (pl.col("x") - pl.min("x")) / pl.max("z") + pl.var("w")),
        ("x - np.median(x)", pl.col("x") - pl.col("x").median()),
        ("x > mean(x) & g", (pl.col("x") > pl.col("x").mean()) & (pl.col("g") == 1)),
        ("x < 2 | z >= 3 & !g", (pl.col("x") < 2) | ((pl.col("z") >= 3) & (pl.col("g") == 0))),
        ("!x <= 3", pl.col("x") > 3),
        ("(g >= 1) + 2 * (g <= 0) + 4 * (g < 0) + 8 * (g != 0)", 2 + 7 * pl.col("g")),
        ("g == TRUE", pl.col("g") == 1),
        ("as.numeric(x > 3) * Q('z')", (pl.col("x") > 3) * pl.col("z")),
    ],
)
def test_arithmetic(df, text, expr):
    expected = values(pb.lmb("y ~ v", df.with_columns(v=expr)).summary())
    close(values(pb.lmb(f"y ~ I({text})", df).summary()), expected)


@pytest.mark.parametrize(
    ("name", "spelling"),
    [
        ("Solar.R", None),
        (".x", None),
        ("größe", None),
        ("मूल्य", None),
        ("my x", "`my x`"),
        ("^.*$", "`^.*$`"),
        ("*", "`*`"),
        ("a`b", r"`a\`b`"),
        ("log", None),
        ("mean", None),
    ],
)
def test_odd_names(df, name, spelling):
    renamed = pl.DataFrame([df["y"], df["x"].alias(name), df["z"]])
    for template in ("y ~ {}", "y ~ {0}:z + scale({0})"):
        fit, plain = (
            pb.lmb(template.format(spelling or name), renamed),
            pb.lmb(template.format("x"), df),
        )
        close(values(fit.summary()), values(plain.summary()))
        same(fit.predict(renamed), plain.predict(df))
    assert pb.lmb("y ~ .", renamed).sample(1).columns == [INTERCEPT, name, "z", "(sigma)"]


def test_a_column_named_like_a_term_keeps_its_quotes(df):
    assert pb.lmb("y ~ x:z + `x:z`", df.rename({"w": "x:z"})).terms == [INTERCEPT, "`x:z`", "x:z"]


def test_level_order_by_dtype(df):
    def terms(expr, right="f"):
        return pb.lmb(f"y ~ {right}", df.with_columns(f=expr)).terms[1:]

    assert terms(pl.col("f").cast(pl.Categorical)) == ["f[b]", "f[c]"]
    assert terms(pl.col("f").cast(pl.Enum(["c", "unused", "a", "b"]))) == ["f[a]", "f[b]"]
    assert terms(pl.col("x") > 3) == ["f[true]"]
    assert terms(pl.col("g") * 8.0 + 2, "C(f)") == ["C(f)[10]"]
    assert terms(pl.col("g").cast(pl.Date), "factor(f)") == [
        f"factor(f)[{datetime.date(1970, 1, 2)}]"
    ]
    assert terms("f", "I(x > 3)") == ["I(x > 3)[true]"]


@pytest.mark.parametrize(
    "call",
    [
        "factor(f, ref='b')",
        'C(f, "b")',
        "C(f, Treatment(reference='b'))",
        "relevel(f, ref = b)",
        "relevel(factor(f), 'b')",
        "factor(f, levels=c('b', 'a', 'c'))",
        "factor(f, c('b', 'a', 'c'))",
        "C(f, levels=['b', 'a', 'c'])",
        "C(f, contr.treatment, base=2)",
        "C(f, contr.treatment(3, base=2))",
    ],
)
def test_a_chosen_baseline(df, call):
    expected = pb.lmb("y ~ f", df.cast({"f": pl.Enum(["b", "a", "c"])}))
    close(values(pb.lmb(f"y ~ {call}", df).summary()), values(expected.summary()))


def test_new_rows_reuse_levels_and_bases_whatever_their_dtypes(df):
    fit = pb.lmb("y ~ f + factor(g) + poly(x, 3) + scale(z)", df)
    rows = df.with_row_index().filter(f="c", g=1)
    for dtype in (pl.String, pl.Categorical, pl.Enum(["z", "c"])):
        same(
            fit.predict(rows.drop("y").cast({"f": dtype, "g": pl.Float32})),
            fit.predict(df)[rows["index"]],
        )


def test_poly_and_scale_are_the_usual_bases(df):
    x = df["x"].to_numpy()
    q, r = np.linalg.qr(np.vander(x - x.mean(), 4, increasing=True))
    basis = pl.DataFrame((q * np.sign(np.diag(r)))[:, 1:]).with_columns(
        df["y"], s=(df["z"] - df["z"].mean()) / df["z"].std()
    )
    close(
        values(pb.lmb("y ~ poly(x, 3) + scale(z)", df).summary()),
        values(pb.lmb("y ~ .", basis).summary()),
    )


def test_a_dropped_row_shapes_no_basis_or_level(df):
    formula = "y ~ poly(x, 2) + scale(z) + f"
    extra = pl.DataFrame(
        {
            "x": [None, 90.0, 90.0],
            "z": [50.0, None, 70.0],
            "f": ["q", "r", "s"],
            "y": [1.0, 1.0, 1.0],
            "c": [1, 1, 0],
        }
    )
    counted = pl.concat([df.with_columns(c=pl.col("g") + 1), extra], how="diagonal")
    same(
        pb.lmb(formula, counted, counts="c").summary(),
        pb.lmb(formula, pl.concat([df, df.filter(g=1)])).summary(),
    )


def test_an_unseen_level_is_never_the_baseline(df):
    fit = pb.lmb("y ~ f + factor(g)", df)
    with pytest.raises(ValueError, match="column 'f' has the level 'zz'"):
        fit.predict({"f": ["a", "zz"], "g": [0, 1]})
    with pytest.raises(ValueError, match=r"column 'g' has the level 0\.5"):
        fit.predict({"f": ["a"], "g": [0.5]})
    with pytest.raises(TypeError, match="column 'f' has text for levels"):
        fit.predict({"f": [1], "g": [0]})
    assert fit.predict({"f": [None], "g": [0]})["mean"].to_list() == [None]


def test_a_syntax_error_points_at_the_place(df):
    with pytest.raises(pb.FormulaError) as error:
        pb.lmb("y ~ x + * z", df)
    assert str(error.value).splitlines()[1:] == ["  y ~ x + * z", "          ^"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y x", "'~'"),
        ("~ x", "expected a name"),
        ("y ~ (x", r"'\)'"),
        ("y ~ `x", "never closed"),
        ("y ~ x $ g", r"found '\$'"),
        ("y ~ x + (1 | g)", r"^a group term such as \(1 \| g\) needs lmerb\(\), or glmerb"),
        ("y ~ (x || g)", "^a group term"),
        ("y ~ x & z", r"logic in I\(\)"),
        ("y ~ x + !z", r"logic in I\(\)"),
        ("y ~ x^2", r"write I\(x\^2\)"),
        ("y ~ x + x**2", r"write I\(x\^2\)"),
        ("y ~ z:(log(x))^3", r"write I\(\(log\(x\)\)\^3\)"),
        ("y ~ relevel(factor(g + 3), 2)", 'ref="2" for the level named 2, or ref="4"'),
        ("y ~ relevel(f, ref=3)", 'or ref="c" for the level in position 3'),
        ("y ~ C(f, contr.helmert)", "contr.treatment or contr.sum"),
        ("y ~ C(f, contr.sum(4))", "has 3 levels"),
        ("y ~ C(f, base=4)", "from 1 to 3"),
        ("y ~ factor(f, levels=c('a', 'a'))", "distinct"),
        ("y ~ factor(f, levels=c())", "distinct"),
        ("y ~ factor(g, levels=c('a', 'b'))", "suit Int64"),
        ("y ~ factor(f, levels=c('a', 'b'))", "has the level 'c'"),
        ("y ~ factor(f, levels=f)", "must be a list"),
        ("y ~ as.numeric(f)", r"holds '[abc]', which as.numeric"),
        ("y ~ I(x + log())", "must start with a column"),
        ("y ~ factor()", "must start with a column"),
        ("y ~ I(2 * pi)", "constant"),
        ("y ~ mean(x)", "constant"),
        ("y ~ xx", "no column 'xx'; did you mean 'x'"),
        ("y ~ x - zz", "no column 'zz'"),
        ("y ~ 2 * x", r"I\(\)"),
        ("y ~ x^0.5", "whole number"),
        ("y ~ 0", "no terms"),
        ("y ~ y + x", "response cannot"),
        ("y ~ I(3)", "constant"),
        ("y ~ x:offset(z)", "offset"),
        ("y ~ log(x, z, w)", "unexpected argument"),
        ("y ~ factor(f, ref='q')", "one of the levels: a, b, c"),
        ("y ~ poly(g, 2)", "more than 2 different values"),
        ("y ~ scale(I(0 * x))", "two different"),
        ("y ~ factor(x > 99)", "only the level"),
        ("y ~ print(x)", "unknown function"),
        ("y ~ " + "(" * 40 + "x" + ")" * 40, "nested more than 30"),
        ("y ~ x" + " + x" * 20_000, "limit is 50,000"),
        ("y ~ I(x" + " + x" * 300 + ")", "at most 200 parts"),
    ],
    ids=lambda value: value[:25],
)
def test_bad_formulas(df, formula, message):
    with pytest.raises(ValueError, match=message):
        pb.lmb(formula, df)


@pytest.mark.parametrize(
    "right", ["id", "factor(a) * factor(b)", "(. - id)^9", "*".join(f"x{i}" for i in range(40))]
)
def test_too_many_terms_are_refused(right):
    index = pl.int_range(5000, eager=True)
    frame = pl.DataFrame(
        {"y": index, "id": index.cast(pl.String), "a": index % 50, "b": index % 49}
        | {f"x{i}": index for i in range(40)}
    )
    with pytest.raises(pb.FormulaError, match="limit of 1,000 terms"):
        pb.lmb(f"y ~ {right}", frame)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ .",
        "y ~ factor(g)",
        "y ~ scale(x)",
        "y ~ poly(x, 2)",
        "y ~ center(x)",
        "y ~ I(x > 3):z",
        "y ~ 0 + I(x > 3)",
    ],
)
def test_an_expression_refuses_what_depends_on_the_whole_data(formula):
    with pytest.raises(pb.FormulaError, match="lmb"):
        pb.coefficients(formula)


@pytest.mark.parametrize("right", ["b:x", "0 + b", "b + b:x", "0 + x + b", "b:c"])
@pytest.mark.parametrize("engine", ENGINES)
def test_an_expression_refuses_a_boolean_that_needs_both_its_columns(df, right, engine):
    df = df.with_columns(b=pl.col("z") > 3, c=pl.col("w") > 1)
    query = df.lazy().group_by("g").agg(pb.coefficients(f"y ~ {right}"))
    with pytest.raises(pl.exceptions.ComputeError, match=r"[bc] is Boolean.*as\.numeric"):
        query.collect(engine=engine)


@pytest.mark.parametrize(
    "right",
    ["b * x", "x + b:x", "as.numeric(b):x", "g:x", "I(z > 3) * x", "I(f == 'a' | b)", "I(pi * x)"],
)
def test_an_expression_fits_the_model_that_lmb_does(df, right):
    df = df.with_columns(b=pl.col("z") > 3)
    found = df.select(pb.coefficients(f"y ~ {right}")).to_series()[0].struct.unnest()
    close(values(found), values(pb.lmb(f"y ~ {right}", df).summary()))


def test_a_column_named_pi_wins_if_it_was_there_at_the_fit(df):
    named = df.with_columns(pi="z")
    expected = values(pb.lmb("y ~ x:z", df).summary())
    close(values(pb.lmb("y ~ I(pi * x)", named).summary()), expected)
    found = named.select(pb.coefficients("y ~ I(pi * x)")).to_series()[0].struct.unnest()
    close(values(found), expected)
    with pytest.raises(pb.FormulaError, match="no column 'pi'"):
        pb.lmb("y ~ I(pi * x)", named).predict(df)
    fit = pb.lmb("y ~ I(pi * x)", df)
    same(fit.predict(named), fit.predict(df))


@pytest.mark.parametrize(
    "right",
    [
        "I(x > 3)",
        "I(x > 3):z",
        "I(!(x < 3 & z > 2))",
        "I((x > 3) * z)",
        "factor(x > 3)",
        "factor(k)",
        "C(k, Sum)",
        "f * factor(k)",
    ],
)
def test_a_nan_spoils_its_group_and_a_null_drops_its_row(right):
    df = regression_frame(300, 3).with_columns(k=pl.col("w").round()).sort("g")
    row, formula = pl.int_range(pl.len()), f"y ~ {right}"
    untidy = df.with_columns(
        pl.when(row == 0).then(np.nan).when(row < 299).then(name).alias(name) for name in "xk"
    )
    fit, clean = pb.lmb(formula, untidy, WIDE, by="g"), pb.lmb(formula, df[:299], WIDE, by="g")
    assert fit.summary().filter(g=0)["mean"].is_nan().to_list() == [True] * len(fit.terms)
    same(fit.summary().filter(pl.col("g") > 0), clean.summary().filter(pl.col("g") > 0))
    predicted = clean.predict(untidy)["mean"]
    assert predicted.is_nan().to_list() == [True, *[False] * 298, None]
    with pytest.raises(ValueError, match="holds NaN"):
        pb.lmb(formula, untidy, WIDE)


@pytest.mark.parametrize("option", ["offset", "weights", "counts"])
@pytest.mark.parametrize(
    "expr",
    [pl.col("w") / pl.col("w").mean(), pl.col("w").shift(), pl.col("w").sum().over("g")],
    ids=["mean", "shift", "window"],
)
def test_an_option_that_looks_at_other_rows_is_not_computed_again(df, option, expr):
    fit = pb.lmb("y ~ x", df, **{option: expr})
    plain = pb.lmb("y ~ x", df.with_columns(v=expr), **{option: "v"})
    same(fit.summary(), plain.summary())
    refused = [lambda: fit.merge(pb.lmb("y ~ x", df[:30], **{option: expr}))]
    if option == "offset":
        refused += [lambda: fit.predict(df), lambda: fit.residuals(df), lambda: fit.update(df)]
    else:
        same(fit.predict(df), plain.predict(df))
    if option == "weights":
        refused += [lambda: fit.predict(df, interval="observation")]
    for call in refused:
        with pytest.raises(ValueError, match=f"expression for {option} looks at other rows"):
            call()


@pytest.mark.parametrize(
    "expr",
    [pl.col("w").log(), pl.when(pl.col("f").is_in(["a"])).then("w").otherwise(0), pl.lit(2.0)],
    ids=["log", "when", "literal"],
)
def test_an_offset_of_one_row_at_a_time_serves_new_rows(df, expr):
    fit, whole = pb.lmb("y ~ x", df[:30], offset=expr), df.with_columns(v=expr)
    same(fit.update(df[30:]).predict(df), pb.lmb("y ~ x", whole, offset="v").predict(whole))


@pytest.mark.parametrize("name", ["*", "^w.*$"])
def test_the_name_of_an_option_is_not_a_pattern(df, name):
    renamed = df.select("y", "x", "f", pl.col("w").alias(name))
    expected = pb.lmb("y ~ x + f", df, counts="w").summary()
    same(pb.lmb("y ~ .", renamed, counts=name).summary(), expected)
