"""A live sensor's fits, when it has no model."""
