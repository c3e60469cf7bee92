"""The server's sockets. They are bound first, and accept nobody until the app is ready."""

import errno
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from pausepoint.errors import ConfigurationError

_NO_SUCH_ADDRESS = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)


@contextmanager
def bound(host: str, port: int) -> Iterator[list[socket.socket]]:
    """One socket for each address of `host` that this machine has: `localhost` may name ::1 without IPv6."""
    with ExitStack() as stack:
        sockets = []
        with _explained(host, port):
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP)
            for family, kind, protocol, _, address in dict.fromkeys(found):
                try:
                    candidate = stack.enter_context(socket.socket(family, kind, protocol))
                    # On Windows the option would let a second server take the port.
                    candidate.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
                    candidate.bind(address)
                    sockets.append(candidate)
                except OSError as error:
                    if error.errno not in _NO_SUCH_ADDRESS:
                        raise
            if not sockets:
                raise OSError(errno.EADDRNOTAVAIL, "This machine has no such address")
        yield sockets


def listen(sockets: list[socket.socket]) -> None:
    """Two servers that start together can both bind a port. Only one can listen on it."""
    for each in sockets:
        with _explained(*each.getsockname()[:2]):
            each.listen()


@contextmanager
def _explained(host: str, port: int) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or "That is no host name"
        raise ConfigurationError(
            f"Cannot listen on {host}, port {port}: {reason}. Choose another --host or --port."
        ) from None
