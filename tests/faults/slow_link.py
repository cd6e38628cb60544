"""A ProxyCommand for ssh: joins its streams to a loopback port, and delays each request."""

import os
import select
import socket
import sys
import time

DELAY_SECONDS = 0.002


def relay(port):
    with socket.create_connection(("127.0.0.1", port)) as server:
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while True:
            source, *_ = select.select([server.fileno(), sys.stdin.fileno()], [], [])[0]
            if not (data := os.read(source, 1 << 16)):
                return
            if source == server.fileno():
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()
            else:
                time.sleep(DELAY_SECONDS)
                server.sendall(data)


if __name__ == "__main__":
    relay(int(sys.argv[1]))
