"""Runs one of the standard library's servers on a thread, and waits without keeping a core busy."""

import selectors
import socket
import threading
from contextlib import contextmanager


def start(server):
    """Returns what stops and closes it. `serve_forever` would have to poll in order to stop at once."""
    stopping, stopped = socket.socketpair()

    def serve():
        with stopped, selectors.DefaultSelector() as selector:
            for source in (server, stopped):
                selector.register(source, selectors.EVENT_READ)
            while all(key.fileobj is server for key, _ in selector.select()):
                server.handle_request()

    def stop():
        stopping.send(b"!")
        thread.join()
        stopping.close()
        server.server_close()

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    return stop


@contextmanager
def serving(server):
    stop = start(server)
    try:
        yield server
    finally:
        stop()


def pauses():
    """Seconds between two looks at something. They grow, since looking slows down what is being waited for."""
    pause = 0.04
    while True:
        yield pause
        pause = min(pause * 1.4, 0.25)
