"""The algorithms for a model with stays. Outside this folder, it has only its K states."""
