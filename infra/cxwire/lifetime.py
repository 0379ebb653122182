"""Spares a short process most of the garbage collector's work."""

import atexit
import gc


def collect_rarely() -> None:
    """A large stack is many small objects that stay in use to the end, when the system takes them back."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
