//! Decisions among the rows of a posterior column.
