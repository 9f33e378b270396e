"""Columns of numbers that a CSV reader has left as text, because of "NA" or decimal commas."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterator, Sequence

import polars as pl

from polars_bayes._base.columns import column
from polars_bayes._base.dtypes import require_numeric
from polars_bayes.formula.algebra import MAX_TERMS
from polars_bayes.formula.moments import Scan
from polars_bayes.formula.syntax import FormulaError, quoted

#: What programs write for a missing number, in lower case.
_MARKERS = frozenset(
    ("", ".", "..", "-", "--", "?", "na", "n/a", "n.a.", "<na>", "nan", "null", "\\n", "missing")
) | {"#n/a", "#div/0!", "#value!", "#num!", "#null!", "#ref!"}

_PLAIN = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_WITH_COMMA = r"[-+]?(?:[0-9][0-9. ]*,[0-9]+|[0-9]{1,3}(?:,[0-9]{3})+(?:\.[0-9]+)?)"
_WITH_UNIT = rf"[-+]?[$€£]\s?[0-9][0-9.,]*|(?:{_PLAIN}|{_WITH_COMMA})\s?[%$€£]"

#: Words that stand in for a measurement: a bound such as "<5" or "90+", or a reason for none.
_STAND_IN = r"(?i)[<>≤≥].*|[0-9]+\+|-?inf|unknown|none|nil|n\.?d\.?|error|refused"

#: A year with its quarter, month or week.
_PERIOD = r"(?:19|20)[0-9]{2}\.(?:[1-4]|[0-4][0-9]|5[0-3])"

#: More whole numbers than this, or more fractions, are measurements rather than labels.
_MANY_WHOLE, _MANY_FRACTIONS = 30, 12
_SAMPLE = 1000


class TextColumnError(TypeError):
    """A column that must hold numbers holds text."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


def require_numbers(name: str, dtype: pl.DataType) -> None:
    try:
        require_numeric(name, dtype)
    except TypeError as error:
        raise (TextColumnError(str(error), name) if dtype == pl.String else error) from None


def _is_marker(text: str) -> bool:
    # "none" is often a level beside doses; "None" is Python's missing value.
    return text.strip().lower() in _MARKERS or text == "None"


def is_plain_number(text: str) -> bool:
    return re.fullmatch(_PLAIN, text.strip()) is not None


def misreading(texts: Sequence[str]) -> str | None:
    """Why these distinct values look like misread numbers, and the cure; None for labels."""
    if not any(re.match(r"\s*[-+$€£]*\s?\.?[0-9]", text) for text in texts):
        return None
    plain = [text for text in texts if is_plain_number(text)]
    commas = [text for text in texts if re.fullmatch(_WITH_COMMA, text.strip())]
    units = [text for text in texts if re.fullmatch(_WITH_UNIT, text.strip())]
    markers = [text for text in texts if _is_marker(text)]
    numbers = [*plain, *commas, *units]
    words = sorted(set(texts) - {*numbers, *markers})
    has_fractions = any("." in text or "," in text for text in numbers)
    are_many = len(numbers) > (_MANY_FRACTIONS if has_fractions else _MANY_WHOLE)
    are_codes = any(re.match(r"0[0-9]", text) for text in plain)
    if not numbers or are_codes or len(words) > (len(numbers) // 5 if are_many else 0):
        return None
    if commas:
        return (
            f"holds numbers written with commas, such as {commas[0]!r}; read it with "
            "decimal_comma=True, or remove the thousands separators and cast it"
        )
    if units:
        cure = f"holds numbers with a symbol, such as {units[0]!r}; strip that and cast it"
        return cure if are_many else None
    if strays := [*markers, *words][:5]:
        cure = f"read it with null_values={strays!r}, or cast it with strict=False"
        if words:
            cure = "replace each with a number, or with null if it means missing, and cast it"
        return f"holds numbers as text, with {', '.join(map(repr, strays))} among them; {cure}"
    if (padded := next((text for text in plain if text != text.strip()), None)) is not None:
        return f"holds numbers with spaces, such as {padded!r}; strip those and cast it"
    if (are_many and has_fractions) or len(plain) >= _SAMPLE:
        return f"holds numbers as text, such as {plain[0]!r}; cast it to a numeric type"
    return None


def are_labels(texts: Sequence[str]) -> bool:
    """Whether these distinct values have a pattern that labels have and measurements do not."""
    present = {text.strip() for text in texts if not _is_marker(text)}
    numbers = set(filter(is_plain_number, present))
    if all(re.fullmatch(_PERIOD, text) for text in present):
        return True
    # Versions or sections, where 3.10 follows 3.9 and is not 3.1.
    if all(re.fullmatch(r"[0-9]+\.(?:0|[1-9][0-9]?)", text) for text in numbers):
        stems = {text.partition(".")[0] for text in numbers}
        if any({f"{stem}.1", f"{stem}.9", f"{stem}.10"} <= numbers for stem in stems):
            return True
    # Whole numbers beside a name, as stores are beside "Online".
    not_a_name = f"{_STAND_IN}|{_WITH_COMMA}|{_WITH_UNIT}"
    has_name = any(not re.fullmatch(not_a_name, text) for text in present - numbers)
    are_whole = len(texts) < _SAMPLE and all(map(str.isdigit, numbers))
    return has_name and are_whole and not any(map(_is_marker, texts))


def refusal(name: str, cause: str, levels: int) -> FormulaError:
    """The error for a text column that is a factor only because its numbers were misread."""
    if levels > MAX_TERMS:
        other = f"As a factor it would pass the limit of {MAX_TERMS:,} terms"
    else:
        other = f"If it is meant as a factor, write factor({quoted(name)})"
    return FormulaError(f"column '{name}' {cause}. {other}")


def refuse_markers(name: str, levels: list[str], others: pl.Series) -> None:
    """Refuses a factor of digits whose `others`, the values of dropped rows, show it misread."""
    distinct = others.drop_nulls().unique().sort()
    signs = [text for text in distinct if _is_marker(text) or re.fullmatch(_WITH_COMMA, text)]
    texts = [*levels, *signs]
    if signs and (cause := misreading(texts)) and not are_labels(texts):
        raise refusal(name, cause, len(levels))


def some_texts(scan: Scan, name: str) -> list[str]:
    """Some distinct values of a text column: plain numbers, and others however rare they are."""
    values = column(name).alias("text")
    is_plain = values.str.contains(f"^{_PLAIN}$")

    def some(rows: pl.Expr) -> list[str]:
        found = scan(lambda frame: frame.filter(rows).select(values).unique().head(_SAMPLE))
        return found.to_series().unique().sort().to_list()

    return [*some(is_plain), *some(~is_plain)]


@contextlib.contextmanager
def explaining_text(scan: Scan) -> Iterator[None]:
    """Adds to the refusal of a text column what in it is not a number."""
    try:
        yield
    except TextColumnError as error:
        cause = misreading(some_texts(scan, error.name))
        raise TypeError(f"{error}: it {cause}" if cause else str(error)) from None


def _parse(name: str, texts: pl.Series) -> pl.Series:
    numbers = texts.str.strip_chars().cast(pl.Float64, strict=False)
    for text in texts.filter(numbers.is_null()).drop_nulls().unique(maintain_order=True):
        if not _is_marker(text):
            raise ValueError(
                f"column '{name}' holds {text!r}, which as.numeric() cannot read as a number; "
                "replace it, or make it null"
            )
    return numbers.fill_nan(None)


def parsed(name: str) -> pl.Expr:
    """A text column as numbers, with null for a marker such as "NA". Other text is an error."""
    parse = functools.partial(_parse, name)
    return column(name).map_batches(parse, pl.Float64, is_elementwise=True)
