"""Questions about a whole column of posteriors."""
