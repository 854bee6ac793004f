"""Fitting states that are rhythms and textures."""
