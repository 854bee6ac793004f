"""What every source is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

from streamhmm.transports.inbox import Inbox as Inbox


class Source(ABC):
    """Where events come from."""

    name: str  # fit for a log: it holds no password
    live = True  # whether it is worth keeping state for by default
    route: str | None = None  # None if it serves several, and so names each event's route itself

    def resume(self, bookmarks: Mapping[str, Any]) -> None:  # noqa: B027 (most need none)
        """State is kept, and these are the bookmarks in it. Called before `run`."""

    @abstractmethod
    async def run(self, inbox: Inbox, ready: Callable[[], None]) -> None:
        """Call `ready` once nothing can be missed, and fill the inbox until done or cancelled."""

    def close(self) -> None:  # noqa: B027 (most sources keep nothing)
        """Let go of whatever was kept after `run` to acknowledge the last deliveries."""
