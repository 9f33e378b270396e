"""A fitted generalised linear model, with the rows that it keeps."""
