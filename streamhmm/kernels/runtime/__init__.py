"""The kernel language, its compiler and its loader. Nothing here knows of HMMs."""

import sys

if sys.maxsize < 2**32:  # a struct's every field is eight bytes, its pointers too
    raise ImportError(
        "streamhmm needs a 64-bit Python, and this one has 32 bits: "
        "install a 64-bit one, which on a Raspberry Pi comes with the 64-bit system"
    )
