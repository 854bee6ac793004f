"""The compiled loops: arrays in, arrays out. docs/internals.md explains how they fit together."""
