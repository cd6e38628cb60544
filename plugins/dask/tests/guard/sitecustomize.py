"""Stops a Python process from binding or connecting to anything but loopback, before the call is made."""

import os
import socket
import sys


def _audit(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto") and (
        log := os.environ.get("OFF_LOOPBACK")
    ):
        sock, address = arguments
        if sock.family in (socket.AF_INET, socket.AF_INET6) and address[0] != "127.0.0.1":
            with open(log, "a") as file:
                print(event, address, sys.argv, file=file)
            raise RuntimeError(f"{event} to {address} leaves loopback")


sys.addaudithook(_audit)
