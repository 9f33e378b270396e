"""What a model keeps of its rows, gathered from a source in few passes."""
