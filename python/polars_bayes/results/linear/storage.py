"""A fit as one Parquet file. docs/saved-fits.md describes the format."""

from __future__ import annotations

import io
import json
import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from polars_bayes import _core, _keys
from polars_bayes._base.files import replace_file
from polars_bayes._design.footprint import Footprint
from polars_bayes._design.specification import Options, Specification
from polars_bayes._statistics.groups import Groups
from polars_bayes.formula.record import from_record, to_record
from polars_bayes.priors.kinds import Prior
from polars_bayes.results.linear.migration import from_format_1

FORMAT = 2

_FORMAT_KEY = "polars_bayes.format"
_MODEL_KEY = "polars_bayes.model"
_CHECKSUM_KEY = "polars_bayes.sum"
_CHECKSUM_MARK = b"polars-bayes-crc32:"
_BLANK_CHECKSUM = b"00000000"
_N, _LOG_WEIGHTS, _ORIGIN, _FACTOR, _LOW = (
    "n",
    "(log weights)",
    "(origin)",
    "(factor)",
    "(factor low)",
)
_PART_TYPES = (np.float64, np.float64, np.uint32, np.float64)
_READ_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


def _checksum(content: bytes) -> tuple[slice, bytes] | None:
    """Where the checksum stands in a file, if it has one, and the CRC-32 with zeros there."""
    if (mark := content.rfind(_CHECKSUM_MARK)) < 0:
        return None
    start = mark + len(_CHECKSUM_MARK)
    place, view = slice(start, start + len(_BLANK_CHECKSUM)), memoryview(content)
    crc = zlib.crc32(view[place.stop :], zlib.crc32(_BLANK_CHECKSUM, zlib.crc32(view[:start])))
    return place, f"{crc:08x}".encode()


def _table(specification: Specification, groups: Groups) -> pl.DataFrame:
    records, tallies, precise, low = map(np.frombuffer, groups.stats.parts(), _PART_TYPES)
    width = len(specification.terms)
    size = (width + 1) * (width + 2) // 2
    records = records.reshape(-1, width + size)
    position = pl.repeat(None, len(records), dtype=pl.UInt32, eager=True)
    position.scatter(precise, np.arange(len(precise)))
    table = pl.DataFrame({_ORIGIN: records[:, :width], _FACTOR: records[:, width:]})
    columns = table.select(
        pl.Series(_N, tallies[::2]),
        pl.Series(_LOG_WEIGHTS, tallies[1::2]),
        pl.all().arr.to_list(),
        pl.lit(pl.Series(_LOW, low.reshape(-1, size))).arr.to_list().gather(position),
    ).get_columns()
    return _keys.with_keys(groups.keys, specification.by, columns)


def save(
    specification: Specification, prior: Prior, groups: Groups, path: str | os.PathLike[str]
) -> None:
    options = specification.options.given()
    for name, value in options.items():
        if not isinstance(value, str):
            raise ValueError(
                f"a fit with an expression for {name} cannot be saved, because expressions have no "
                f"lasting format; add it as a column and pass the column's name"
            )
    model = {
        **to_record(specification.formula, specification.coding),
        "terms": specification.terms,
        "by": specification.by,
        "options": options,
        "prior": prior._to_json(),
        "learned": specification.learned,
        "footprint": groups.footprint.to_json(),
    }
    metadata = {
        _FORMAT_KEY: str(FORMAT),
        _MODEL_KEY: json.dumps(model),
        _CHECKSUM_KEY: (_CHECKSUM_MARK + _BLANK_CHECKSUM).decode(),
    }
    buffer = io.BytesIO()
    _table(specification, groups).write_parquet(
        buffer, metadata=metadata, compression="snappy", statistics=False
    )
    found = _checksum(buffer.getvalue())
    assert found is not None
    content, (place, checksum) = buffer.getbuffer(), found
    content[place] = checksum
    replace_file(Path(path).expanduser().resolve(), content)


def _metadata(content: bytes, path: Path) -> dict[str, str]:
    """The metadata of a whole, undamaged file in a format that this release reads."""
    # The checksum comes first, because Parquet readers are not safe on damaged bytes.
    checksum = _checksum(content)
    if checksum and content[checksum[0]] != checksum[1]:
        raise ValueError(
            f"'{path}' fails its checksum: it is truncated or damaged, or was rewritten by "
            "another program or in a newer format"
        )
    try:
        metadata = pl.read_parquet_metadata(io.BytesIO(content))
    except _READ_ERRORS as error:
        raise ValueError(
            f"'{path}' is not a saved fit: it is not Parquet, or it is truncated"
        ) from error
    if _FORMAT_KEY not in metadata:
        raise ValueError(f"'{path}' is a Parquet file, but not a saved polars-bayes fit")
    if metadata[_FORMAT_KEY] not in ("1", str(FORMAT)):
        raise ValueError(
            f"'{path}' is a fit in format {metadata[_FORMAT_KEY]}, newer than format {FORMAT} that "
            f"polars-bayes {_core.__version__} reads; upgrade polars-bayes"
        )
    if checksum is None:
        raise ValueError(f"'{path}' is damaged: it has no checksum")
    return metadata


def load(path: str | os.PathLike[str]) -> tuple[Specification, Prior, Groups]:
    path = Path(path).expanduser()
    content = path.read_bytes()
    metadata = _metadata(content, path)
    try:
        model = json.loads(metadata[_MODEL_KEY])
        if metadata[_FORMAT_KEY] == "1":
            model = from_format_1(model, metadata[_CHECKSUM_KEY])
        return _rebuilt(model, pl.read_parquet(content))
    except (*_READ_ERRORS, ValueError, TypeError, LookupError, AttributeError) as error:
        raise ValueError(f"'{path}' is not a valid saved fit: {error}") from error


def _rebuilt(model: dict[str, Any], table: pl.DataFrame) -> tuple[Specification, Prior, Groups]:
    prior = Prior._from_json(model["prior"])
    (formula, coding), by = from_record(model), tuple(model["by"])
    specification = Specification(
        formula, coding, tuple(model["terms"]), model["learned"], by, Options(**model["options"])
    )
    width = len(specification.terms)
    size = (width + 1) * (width + 2) // 2

    def matrix(lists: pl.Series, length: int) -> Any:
        return lists.list.to_array(length).to_numpy().reshape(-1, length)

    parts = (
        np.hstack([matrix(table[_ORIGIN], width), matrix(table[_FACTOR], size)]),
        np.column_stack([table[_N], table[_LOG_WEIGHTS]]),
        table[_LOW].is_not_null().arg_true().to_numpy(),
        matrix(table[_LOW].drop_nulls(), size),
    )
    encoded = (
        np.asarray(part, kind).tobytes() for part, kind in zip(parts, _PART_TYPES, strict=True)
    )
    stats = _core.Stats((width, formula.intercept), *encoded)
    if not by and stats.groups != 1:
        raise ValueError("a fit with no keys has one row")
    footprint = Footprint.from_json(model["footprint"])
    return specification, prior, Groups(_keys.keys_of(table, by), stats, footprint)
