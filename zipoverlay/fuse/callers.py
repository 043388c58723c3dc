"""What `/proc` tells of the thread behind a request."""

import functools
import os
import signal
from itertools import takewhile
from pathlib import Path

# Programs do not expect EINTR from a file, so a child's exit or a resized window must not cause it.
_URGENT_SIGNALS = (
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGABRT,
    signal.SIGKILL,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGTERM,
)
_URGENT = sum(1 << number - 1 for number in _URGENT_SIGNALS)


def has_urgent_signal(thread: int) -> bool:
    """Whether the thread has a pending signal for which its system call should fail."""
    try:
        fields = _status(thread)
    except OSError:
        return True
    own, shared, blocked = (int(fields[name], 16) for name in (b"SigPnd", b"ShdPnd", b"SigBlk"))
    return bool((own | shared) & ~blocked & _URGENT)


@functools.lru_cache(maxsize=16)
def process_of(thread: int) -> int:
    """A thread that `/proc` does not show stands for its own process."""
    try:
        return int(_status(thread)[b"Tgid"])
    except OSError:
        return thread


def is_recursive_rm(thread: int) -> bool:
    """Whether it is `rm -r`, asking no questions, so that whatever it lists is about to go."""
    try:
        program, *words = Path(f"/proc/{thread}/cmdline").read_bytes().split(b"\0")
    except OSError:
        return False
    before_dashes = takewhile(lambda word: word != b"--", words)
    options = [word for word in before_dashes if word.startswith(b"-")]
    # A long option counts as its first letter: `--recursive`, `--interactive`.
    letters = b"".join(each[2:3] if each.startswith(b"--") else each for each in options)
    return os.path.basename(program) == b"rm" and b"r" in letters.lower() and b"i" not in letters


def _status(thread: int) -> dict[bytes, bytes]:
    lines = Path(f"/proc/{thread}/status").read_bytes().splitlines()
    return dict(line.partition(b":")[::2] for line in lines)
