"""Sources and sinks: they move bytes, and know nothing of what a model does with them."""
