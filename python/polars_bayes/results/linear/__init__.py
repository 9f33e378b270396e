"""The fit of a linear model, which rests on sufficient statistics."""
