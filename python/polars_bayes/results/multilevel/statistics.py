"""What a multilevel linear model keeps of its rows."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from polars_bayes import _keys, _native
from polars_bayes._design.specification import Specification
from polars_bayes._native.multilevel import CrossProducts, Structure
from polars_bayes._statistics.gathering import Batch, Gatherer
from polars_bayes._statistics.groups import Groups, LinearGatherer, merged_keys
from polars_bayes.results.multilevel.groupings import groupings_of, varying_specs


class Statistics(NamedTuple):
    fixed: Groups
    """Those of the fixed terms, by the key of the noise."""
    levels: list[pl.DataFrame]
    """The sorted values of each of the `key_names`."""
    products: CrossProducts


def key_names(specification: Specification) -> list[tuple[str, ...]]:
    """The columns of each grouping, and then those of the noise if it is none of them."""
    names = [grouping.keys for grouping in groupings_of(specification)]
    noise = specification.noise_keys
    is_new = noise and set(noise) not in map(set, names)
    return [*names, noise] if is_new else names


def structure_of(specification: Specification) -> Structure:
    noise = set(specification.noise_keys)
    return Structure(
        (len(specification.terms), specification.formula.intercept),
        [(grouping.name, grouping.layouts) for grouping in groupings_of(specification)],
        list(map(set, key_names(specification))).index(noise) if noise else None,
    )


def by_noise(specification: Specification) -> Specification:
    """The linear model whose statistics are those of the fixed terms."""
    noise = structure_of(specification).noise
    if noise is None:
        return specification
    return dataclasses.replace(specification, by=key_names(specification)[noise])


class MultilevelGatherer(Gatherer[Statistics]):
    call = "lmerb"
    takes_group_terms = True

    def of(self, specification: Specification, batch: Batch) -> Statistics:
        names = key_names(specification)
        usable = usable_batch(batch, names)
        fixed = LinearGatherer().of(by_noise(specification), usable)
        numbered = [levels_of(usable.frame, own) for own in names]
        products = CrossProducts.of(
            structure_of(specification),
            batch.rows.spec,
            varying_specs(groupings_of(specification), batch),
            usable.columns,
            [(ids, levels.height) for levels, ids in numbered],
        )
        if usable is not batch:
            fixed = fixed._replace(checksums=None)
        return Statistics(fixed, [levels for levels, _ in numbered], products)

    def checksums(self, part: Statistics, batch: Batch) -> dict[str, int]:
        return part.fixed.checksums or super().checksums(part, batch)

    def merged(self, specification: Specification, parts: Sequence[Statistics]) -> Statistics:
        fixed = LinearGatherer().merged(by_noise(specification), [part.fixed for part in parts])
        merged = [
            merged_keys([part.levels[key] for part in parts], names)
            for key, names in enumerate(key_names(specification))
        ]
        products = CrossProducts.merged(
            [part.products for part in parts],
            [targets for _, targets in merged],
            [levels.height for levels, _ in merged],
        )
        return Statistics(fixed, [levels for levels, _ in merged], products)

    def size(self, part: Statistics) -> int:
        return part.products.cells

    def discounted(self, part: Statistics, discount: float) -> Statistics:
        fixed = LinearGatherer().discounted(part.fixed, discount)
        return Statistics(fixed, part.levels, part.products.discounted(discount))


def levels_of(frame: pl.DataFrame, names: tuple[str, ...]) -> tuple[pl.DataFrame, _native.Ids]:
    """The sorted values of a key, and the position of each row's among them."""
    values, ids = _keys.numbered(_keys.keys_of(frame, names))
    levels, positions = _keys.distinct(values)
    return levels, pl.Series(positions).gather(ids).to_numpy()


def usable_batch(batch: Batch, keys: Sequence[tuple[str, ...]]) -> Batch:
    """The rows that can be fitted, so that a level with none does not exist."""
    spec = batch.rows.spec
    multipliers = [batch.columns[spec[name][1]] for name in ("weights", "counts") if spec[name]]
    if not multipliers and not any(series.has_nulls() for series in batch.columns):
        return batch
    is_usable = _native.usable_rows(batch.columns, multipliers)
    if is_usable.all():
        return batch
    names = dict.fromkeys(name for own in keys for name in own)
    frame = pl.DataFrame({name: batch.frame.get_column(name) for name in names})
    inputs = pl.DataFrame({str(place): own for place, own in enumerate(batch.columns)})
    return Batch(batch.rows, inputs.filter(is_usable).get_columns(), frame.filter(is_usable))
