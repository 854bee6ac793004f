"""Whether a sensor behaves unlike its model."""
