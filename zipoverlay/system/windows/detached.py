"""The program of `start_detached` and of a `Standby`."""

import os
import pickle
import runpy
import sys

from zipoverlay.system.windows.channels import open_pipe
from zipoverlay.system.windows.foreground import prepare_output
from zipoverlay.system.windows.processes import DISMISSED

if __name__ == "__main__":
    prepare_output()
    role, name = sys.argv[1:]
    if role == "standby":
        if sys.stdin.buffer.read(1) != DISMISSED:
            runpy.run_module(name, run_name="__main__")
    elif connection := open_pipe(name):
        main, argument = pickle.load(sys.stdin.buffer)
        main(argument, connection)
        sys.stderr.flush()
        os._exit(0)
