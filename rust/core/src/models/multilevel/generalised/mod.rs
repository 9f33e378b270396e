//! Generalised linear models with one grouping factor.
