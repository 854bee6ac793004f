"""The emission families. A new one is a file here and a line in `families.py`."""
