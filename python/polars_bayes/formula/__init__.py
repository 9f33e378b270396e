"""R's model formulas, compiled to Polars expressions and never evaluated as Python.

Text becomes a tree (`syntax`), the tree becomes terms (`algebra`), their variables become
expressions (`variables`, from `columns` and `arithmetic`) with levels and bases from the data
(`learning`) or from a fit (`memory`), and together with the `coding` of their factors they describe
a design matrix that is never built (`design`).
"""

from polars_bayes.formula.algebra import MAX_TERMS, Formula, expand
from polars_bayes.formula.design import Design
from polars_bayes.formula.syntax import FormulaError, quoted

__all__ = ["MAX_TERMS", "Design", "Formula", "FormulaError", "expand", "quoted"]
