"""Locks that a fork waits for, so that a child never inherits a fleet in the middle of a call."""

import concurrent.futures.thread  # noqa: F401  (fleets use it, so its hooks must come after ours)
import os
import threading
import weakref

import streamhmm.kernels.runtime.cache  # noqa: F401  (likewise)

_all: "weakref.WeakSet[threading.Lock]" = weakref.WeakSet()
_held: list[threading.Lock] = []
_listing = threading.Lock()


def new_lock() -> threading.Lock:
    """No thread may hold two at once."""
    with _listing:
        _all.add(lock := threading.Lock())
    return lock


def _acquire_all() -> None:
    _listing.acquire()
    for lock in list(_all):
        lock.acquire()
        _held.append(lock)


def _release_all() -> None:
    while _held:
        _held.pop().release()
    _listing.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all
    )
