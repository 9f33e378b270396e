"""The names and arguments of the R packages glmbayes and bayesrules."""
