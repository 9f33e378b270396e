"""A model's specification, and how it turns a frame into the rows that the core reads."""
