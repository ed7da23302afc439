"""Keeps a Python process off the network. conftest.py puts this folder on PYTHONPATH, so each one runs it."""

import sys

THIS_MACHINE = {None, "", "localhost", "127.0.0.1", "::1", "0.0.0.0"}


class NetworkUse(BaseException):
    """Not an Exception, so that no handler of failed downloads can hide it."""


def refuse_other_hosts(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in THIS_MACHINE:
        raise NetworkUse(f"A test tried to reach {host}. For the benchmark files, use the fixture `uci`.")


sys.addaudithook(refuse_other_hosts)
