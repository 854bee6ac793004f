"""What the algorithms need to know of a model. `HMM`, which calls them, has all of it."""

import threading
from typing import Protocol

from streamhmm.emissions.base import Emission
from streamhmm.kernels.inference.edges import Edges
from streamhmm.kernels.runtime.layout import Array
from streamhmm.model.stays import Stays


class Definition(Protocol):
    initial: Array
    stays: Stays | None
    interval: float | None
    every: float | None
    anchored: bool
    weight: float

    @property
    def emission(self) -> Emission: ...
    @property
    def chain_edges(self) -> Edges: ...
    @property
    def channel_count(self) -> int: ...
    @property
    def programs(self) -> threading.local: ...
    def expected_stay(self) -> Array: ...
