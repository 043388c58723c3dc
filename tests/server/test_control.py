"""A client that is slow to hear a server's last answer."""

from zipoverlay import system
from zipoverlay.server.control import Channel
from zipoverlay.server.lease import Lease


class LateConnection:
    """The server answers, and ends, just after the client's first wait has run out."""

    def __init__(self, monkeypatch):
        self.state = "running"
        monkeypatch.setattr(system, "process_state", lambda pid: self.state)

    def peer(self):
        return 1

    def send(self, line):
        pass

    def receive(self, timeout=None):
        if self.state == "running":
            self.state = "ended"
            raise TimeoutError
        return b'{"mounted": false}'


def test_a_server_that_has_answered_and_ended_is_not_stuck(monkeypatch):
    channel = Channel(LateConnection(monkeypatch), "/view")
    assert channel.ask("unmount") is None and channel.heard_farewell


def test_nor_is_it_for_a_lease(monkeypatch):
    connection = LateConnection(monkeypatch)

    class LateListener:
        waits = 0

        def join(self, timeout):
            connection.state, self.waits = "ended", self.waits + 1

        def is_alive(self):
            return self.waits < 2

    monkeypatch.setattr(system, "start_listener", lambda listen: LateListener())
    with (lease := Lease(Channel(connection, "/view"))):
        pass
    assert not lease.is_stuck
