"""R's model formulas, compiled to Polars expressions and never evaluated as Python.

Text becomes a tree (`syntax`), and the tree becomes terms (`expanding`, by the `algebra`). Their
variables become expressions (`variables`, from `columns` and `arithmetic`) with levels and bases
from the data (`learning`) or from a fit (`memory`). With the `coding` of their factors they
describe design matrices that are never built (`matrix`), which together make a `design`.
"""

from polars_bayes.formula.algebra import MAX_TERMS, Formula
from polars_bayes.formula.design import Design
from polars_bayes.formula.expanding import expand
from polars_bayes.formula.syntax import FormulaError, quoted

__all__ = ["MAX_TERMS", "Design", "Formula", "FormulaError", "expand", "quoted"]
