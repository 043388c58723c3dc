"""What every transport offers, and how a download fails."""

from collections.abc import Generator
from typing import Protocol

from zipoverlay.remote.address import MAX_BYTES, TIMEOUT, Remote

Chunks = Generator[bytes, None, None]


class Transport(Protocol):
    def read(self, name: bytes) -> Chunks:
        """The bytes of one file as they arrive. Raises nothing but `Failure`."""

    def close(self) -> None:
        """Let go of idle connections."""


class Failure(Exception):
    """The cause, then the remedy. The same fault always has the same words, and no secret."""

    def __init__(self, text: str, *, transient: bool = False, general: bool = False) -> None:
        super().__init__(text)
        #: Whether another attempt may go better.
        self.transient = transient
        #: Whether any other zip would probably fail too.
        self.general = general


class Absent(Failure):
    def __init__(self, cause: str = "no such file") -> None:
        super().__init__(f"the remote lacks it ({cause}); copy it there, or run `yarn install`")


class Forbidden(Failure):
    """It may be absent too: S3 does not tell a caller who may not list the bucket."""

    def __init__(self, cause: str, credentials: str) -> None:
        super().__init__(
            f"the remote lacks it or denies access ({cause}); "
            f"check that it is there, and check {credentials}"
        )


class Throttled(Failure):
    """The remote has said how long to stay away."""

    def __init__(self, cause: str, seconds: float) -> None:
        text = f"the server answered {cause} and asked for a pause; try again later"
        super().__init__(text, transient=True, general=True)
        self.seconds = seconds


def timed_out(*, general: bool) -> Failure:
    text = f"the download timed out; check the remote, or raise {TIMEOUT}"
    return Failure(text, transient=True, general=general)


def cut_short() -> Failure:
    return Failure("the connection was cut; check the remote, and try again", transient=True)


def too_large(remote: Remote) -> Failure:
    return Failure(
        f"the reply is larger than {remote.max_bytes:,} bytes; "
        f"check the remote, or raise {MAX_BYTES}"
    )
