"""The recursions over the hidden chain, one a file."""
