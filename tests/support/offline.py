"""Runs a whole test, with its servers and every process that it starts, where there is no network but loopback.

A test that uses the `offline` fixture runs in a fork of pytest, since only a process without threads can enter a new
user namespace, and without one only root can leave the network.
"""

import ctypes
import fcntl
import os
import pickle
import socket
import struct
import sys
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol

from tests.support.installed import REQUIRE_PROGRAMS

CLONE_NEWUSER, CLONE_NEWNET, SIOCSIFFLAGS, IFF_UP = 0x10000000, 0x40000000, 0x8914, 1
_left = False


def require():
    if not _left:
        reason = "real programs run only in a network namespace, and this system allows none"
        (pytest.fail if REQUIRE_PROGRAMS else pytest.skip)(reason)


def run(item, nextitem):
    """Run a test in a fork, and report it here."""
    config, where = item.config, {"nodeid": item.nodeid, "location": item.location}
    item.ihook.pytest_runtest_logstart(**where)
    config._tmp_path_factory.getbasetemp()  # or each fork would make its own
    with tempfile.TemporaryFile() as file:
        if not (pid := os.fork()):
            _run_in_fork(item, file)
        assert os.waitpid(pid, 0)[1] == 0, f"the fork that ran {item.nodeid} died"
        file.seek(0)
        reports = pickle.load(file)
    for report in reports:
        item.ihook.pytest_runtest_logreport(
            report=config.hook.pytest_report_from_serializable(config=config, data=report)
        )
    item.session._setupstate.teardown_exact(nextitem)
    item.ihook.pytest_runtest_logfinish(**where)


def _run_in_fork(item, file):
    try:
        with suppress(OSError):  # `require` then says so
            _leave_network()
        reports = runtestprotocol(item, log=False, nextitem=item.parent)  # wider fixtures are the parent's to end
        serialise = item.config.hook.pytest_report_to_serializable
        pickle.dump([serialise(config=item.config, report=report) for report in reports], file)
        file.flush()
        os._exit(0)
    finally:
        traceback.print_exc()
        os._exit(1)


def _leave_network():
    global _left
    user, group = os.getuid(), os.getgid()
    if sys.platform != "linux" or ctypes.CDLL(None).unshare(CLONE_NEWUSER | CLONE_NEWNET):
        return
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    _left = True
