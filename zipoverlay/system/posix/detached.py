"""The program of `start_detached` where it cannot fork. Its argument is the connection."""

import pickle
import socket
import sys

from zipoverlay.system.posix.channels import Connection

if __name__ == "__main__":
    main, argument = pickle.load(sys.stdin.buffer)
    main(argument, Connection(socket.socket(fileno=int(sys.argv[1]))))
