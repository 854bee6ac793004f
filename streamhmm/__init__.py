"""Hidden Markov models for live sensors."""
