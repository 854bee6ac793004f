"""Windows: what a model sees of states that are rhythms and textures."""

from streamhmm.features.portraits import Portraits
from streamhmm.features.window import Hops, Window

__all__ = ["Hops", "Portraits", "Window"]
