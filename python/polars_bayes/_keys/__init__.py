"""Group keys. Inside the package their columns are named by position, so that any name is safe."""

from polars_bayes._keys.alignment import in_one_dtype
from polars_bayes._keys.encoding import for_core, for_streams, is_in_order
from polars_bayes._keys.labelling import cycled, require_no_clash, with_keys
from polars_bayes._keys.numbering import (
    distinct,
    gathered,
    in_order,
    keys_of,
    numbered,
    positions_among,
    positions_in,
    ranks,
    stacked,
)

__all__ = [
    "cycled",
    "distinct",
    "for_core",
    "for_streams",
    "gathered",
    "in_one_dtype",
    "in_order",
    "is_in_order",
    "keys_of",
    "numbered",
    "positions_among",
    "positions_in",
    "ranks",
    "require_no_clash",
    "stacked",
    "with_keys",
]
