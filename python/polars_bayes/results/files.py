"""A saved fit's file: Parquet, with the model and a checksum in its metadata.

docs/saved-fits.md describes the format.
"""

from __future__ import annotations

import io
import json
import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import polars as pl

from polars_bayes import _native
from polars_bayes._base.files import replace_file
from polars_bayes.results.migration import from_format_1, from_format_2

FORMAT = 3

_FORMAT_KEY = "polars_bayes.format"
_MODEL_KEY = "polars_bayes.model"
_CHECKSUM_KEY = "polars_bayes.sum"

_CHECKSUM_MARK = b"polars-bayes-crc32:"
_BLANK_CHECKSUM = b"00000000"

_READ_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)

_Rebuilt = TypeVar("_Rebuilt")


class _Checksum(NamedTuple):
    place: slice
    """Where it stands in the file."""
    digits: bytes
    """What should stand there: the CRC-32 of the file with zeros in that place."""


def _checksum(content: bytes) -> _Checksum | None:
    mark = content.rfind(_CHECKSUM_MARK)
    if mark < 0:
        return None
    start = mark + len(_CHECKSUM_MARK)
    stop = start + len(_BLANK_CHECKSUM)
    view = memoryview(content)
    crc = 0
    for piece in (view[:start], _BLANK_CHECKSUM, view[stop:]):
        crc = zlib.crc32(piece, crc)
    return _Checksum(slice(start, stop), f"{crc:08x}".encode())


def write_fit(path: str | os.PathLike[str], model: dict[str, Any], table: pl.DataFrame) -> None:
    metadata = {
        _FORMAT_KEY: str(FORMAT),
        _MODEL_KEY: json.dumps(model),
        _CHECKSUM_KEY: (_CHECKSUM_MARK + _BLANK_CHECKSUM).decode(),
    }
    buffer = io.BytesIO()
    table.write_parquet(buffer, metadata=metadata, compression="snappy", statistics=False)
    checksum = _checksum(buffer.getvalue())
    assert checksum is not None
    content = buffer.getbuffer()
    content[checksum.place] = checksum.digits
    replace_file(Path(path).expanduser().resolve(), content)


def read_fit(
    path: str | os.PathLike[str], rebuild: Callable[[dict[str, Any], pl.DataFrame], _Rebuilt]
) -> _Rebuilt:
    """What `rebuild` makes of the model, in today's format, and the table."""
    path = Path(path).expanduser()
    content = path.read_bytes()
    metadata = _metadata(content, path)
    try:
        model = json.loads(metadata[_MODEL_KEY])
        table = pl.read_parquet(content)
        if metadata[_FORMAT_KEY] == "1":
            has_rows = (table["n"] != 0).any()
            model = from_format_1(model, metadata[_CHECKSUM_KEY], has_rows=has_rows)
        if metadata[_FORMAT_KEY] in ("1", "2"):
            model = from_format_2(model)
        return rebuild(model, table)
    except (*_READ_ERRORS, ValueError, TypeError, LookupError, AttributeError) as error:
        raise ValueError(f"'{path}' is not a valid saved fit: {error}") from error


def _metadata(content: bytes, path: Path) -> dict[str, str]:
    """The metadata of a whole, undamaged file in a format that this release reads."""
    # The checksum comes first, because Parquet readers are not safe on damaged bytes.
    checksum = _checksum(content)
    if checksum and content[checksum.place] != checksum.digits:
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
    if metadata[_FORMAT_KEY] not in ("1", "2", str(FORMAT)):
        raise ValueError(
            f"'{path}' is a fit in format {metadata[_FORMAT_KEY]}, newer than format {FORMAT} that "
            f"polars-bayes {_native.__version__} reads; upgrade polars-bayes"
        )
    if checksum is None:
        raise ValueError(f"'{path}' is damaged: it has no checksum")
    return metadata
