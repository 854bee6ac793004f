"""The kernel language, its compiler and its loader. Nothing here knows of HMMs."""
