"""Where the files that pages need are installed."""

from pathlib import Path

STATIC = Path(__file__).with_name("static")
