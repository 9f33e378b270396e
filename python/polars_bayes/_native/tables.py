"""What the compiled module takes and gives. The rows of a table go group by group."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
import numpy.typing as npt
import polars as pl

Floats: TypeAlias = npt.NDArray[np.float64]
Ids: TypeAlias = npt.NDArray[np.uint32]
Table: TypeAlias = dict[str, pl.Series]


def table_of(columns: list[pl.Series]) -> Table:
    return {column.name: column for column in columns}
