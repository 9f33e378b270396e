"""Every slow call at two sizes, on untidy inputs, beside the best way to do without it."""

# Importing these registers their cases, and the report keeps this order.
# isort: off
import targets  # noqa: F401
import decisions  # noqa: F401
from survey import glm  # noqa: F401
import multilevel  # noqa: F401
import generalised  # noqa: F401
from survey import expressions, regression, new_rows, groups, scoring, priors  # noqa: F401
