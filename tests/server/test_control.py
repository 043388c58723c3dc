"""The control channel, with a real server at its other end."""

import os
import signal

import pytest

from tests.server import sample
from tests.server.sample import cli, is_running, state
from tests.support.mounts import eventually
from zipoverlay.server import control, mounts


@pytest.fixture
def channel(project, backend):
    cli(project, "mount")
    place = str(sample.view(project))
    with control.Channel.connect(place, mounts.at(place)) as connected:
        yield connected


def test_the_last_answer_is_heard_after_the_server_has_gone(project, channel):
    server = state(project)["pid"]
    channel.ask("describe")
    cli(project, "unmount")
    eventually(lambda: not is_running(server))
    assert channel.ask("describe") is None and channel.exited_cleanly


def test_a_crash_is_told_from_an_end(channel):
    os.kill(server := channel.ask("describe")["pid"], signal.SIGKILL)
    eventually(lambda: not is_running(server))
    assert channel.ask("describe") is None and not channel.exited_cleanly


def test_a_closed_connection_gives_up_its_lease(project, channel):
    assert channel.ask("lease")["runs"] == 1
    channel.connection.hang_up()
    eventually(lambda: state(project)["runs"] == 0)
