"""The linear model's sufficient statistics, gathered from a source in few passes."""
