"""What every sink is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from streamhmm.formats.events import Rejection
from streamhmm.formats.records import Record
from streamhmm.transports.outbox import Outbox


class Sink(ABC):
    """Making one checks its address and touches nothing.

    The service then calls `open`, `write` and `sync` in turn any number of times, and `close`.
    """

    name = ""  # fit for a log: it holds no password
    types: frozenset[str]  # of the records that it takes
    routes: frozenset[str] | None = None  # whose records it takes; None for all
    outbox: Outbox | None = None  # of a network sink, which empties it from a thread of its own
    connected: bool | None = None  # None for a sink with no connection
    give_up: Callable[[Rejection], None] = staticmethod(lambda _: None)
    """Makes a dead letter of a record that can never be sent. Any thread may call it."""

    def open(self) -> None:  # noqa: B027 (not every sink needs each step)
        """Start. A fault that waiting cannot mend, such as a refused password, raises."""

    @abstractmethod
    def write(self, records: Sequence[Record]) -> None:
        """Return once the records are out, or in the outbox. Taking long slows the sources."""

    def sync(self) -> None:  # noqa: B027
        """Make what has been written survive a power cut. It is not written again after this."""

    def forget(self, route: str | None, key: str) -> None:  # noqa: B027
        """The sensor has been removed."""

    def close(self) -> None:  # noqa: B027
        """Let go of everything. The outbox has had its time to empty."""
