//! Multilevel models.
