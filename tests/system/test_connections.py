"""What `system` promises of connections between processes, on every platform."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path

import pytest

from zipoverlay import system


@pytest.fixture
def key():
    return os.urandom(8).hex()


@pytest.fixture
def ends(key):
    with (
        closing(system.Listener(key)) as listener,
        closing(system.connect(key)) as client,
        closing(listener.accept()) as server,
    ):
        yield client, server
    assert listener.accept() is None
    assert system.connect(key) is None


def test_lines_arrive_whole_and_outlast_their_sender(ends):
    client, server = ends
    assert client.peer() == server.peer() == os.getpid()
    with pytest.raises(TimeoutError):
        server.receive(0.01)
    lines = [b"one", b"x" * 7000, b"\xff\r"]
    for line in lines:
        client.send(line)
    client.close()
    assert [server.receive(30) for _ in range(4)] == [*lines, None]
    server.send(b"to nobody")


def test_asking_for_a_peer_that_has_gone_is_no_error(ends):
    client, server = ends
    client.close()
    assert server.peer() in (None, os.getpid())


DETACHING = """
import os, sys
from tests.system import test_connections
from zipoverlay import system
held = [os.open(os.devnull, os.O_RDONLY) for _ in range(int(sys.argv[1]))]
print(system.start_detached(test_connections.answer, b"hello", sys.argv[2]).receive(30))
"""


def answer(line, connection):
    connection.send(line)


@pytest.mark.skipif(os.name == "nt", reason="Windows passes handles")
@pytest.mark.parametrize("held", [0, 5, 6])
def test_a_detached_process_answers_on_any_descriptor(tmp_path, held):
    """With five others open, its connection is number 9, the last that a shell can name."""
    command = [sys.executable, "-c", DETACHING, str(held), tmp_path / "log"]
    checkout = Path(__file__).parents[2]
    search = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(checkout)]))
    said = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": search}, timeout=60)
    assert said == b"b'hello'\n"


def test_a_peer_that_does_not_read_holds_nobody_up(ends):
    client, server = ends
    for _ in range(40):
        client.send(b"x" * 30_000)
    assert server.receive(30) == b"x" * 30_000


def test_hanging_up_ends_a_wait(ends):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(ends[1].receive)
        assert wait([waiting], 0.05).not_done
        ends[1].hang_up()
        assert waiting.result(30) is None
    assert ends[0].receive(30) is None


def test_closing_ends_a_wait_for_clients(key):
    listener = system.Listener(key)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(listener.accept)
        assert wait([waiting], 0.05).not_done
        listener.close()
        assert waiting.result(30) is None
