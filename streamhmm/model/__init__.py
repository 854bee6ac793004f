"""The model, its batch algorithms, and its file."""
