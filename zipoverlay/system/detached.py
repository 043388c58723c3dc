"""The program of a background process that cannot be forked. Its input is a pickled call."""

import pickle
import sys

from zipoverlay import system

if __name__ == "__main__":
    system.prepare_output()
    pickle.load(sys.stdin.buffer)()
