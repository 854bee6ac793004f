"""The front end of a model with a window."""
