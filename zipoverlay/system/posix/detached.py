"""The program of `start_detached` where it cannot fork.

Its arguments are two descriptors: the connection, and a file with the pickled call.
"""

import pickle
import socket
import sys

from zipoverlay.system.posix.channels import Connection

if __name__ == "__main__":
    connection, orders = map(int, sys.argv[1:])
    with open(orders, "rb") as file:
        main, argument = pickle.load(file)
    main(argument, Connection(socket.socket(fileno=connection)))
