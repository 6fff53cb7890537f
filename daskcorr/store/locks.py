"""One writer at a time for each output."""

import contextlib
import errno
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable
from pathlib import Path

import locket
import psutil

from daskcorr.errors import StoreError
from daskcorr.runtime.locations import is_remote

# Long enough for short writes to take turns.
_PATIENCE_SECONDS = 10
_LEASE_SECONDS = 30
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


def hold(file: Path, output: Path, stack: contextlib.ExitStack) -> None:
    """Hold the lock `file` until `stack` closes, or refuse. A killed job's lock is taken over."""
    if not is_remote(file):
        try:
            return _wait(lambda: _lock(file, stack), _PATIENCE_SECONDS, output)
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            file.unlink(missing_ok=True)
    lease = file.with_name(f"{file.name}-lease")
    return _wait(lambda: _lease(lease, stack), 1.2 * _LEASE_SECONDS, output)


def _wait(attempt: Callable[[], bool], seconds: float, output: Path) -> None:
    started = time.monotonic()
    while not attempt():
        if (waited := time.monotonic() - started) > seconds:
            raise StoreError(
                f"another job is writing {output}; wait for it to end, or choose another path"
            )
        time.sleep(min(0.01 + waited / 10, 1))


def _lock(file: Path, stack: contextlib.ExitStack) -> bool:
    """The system's lock. Its file goes with it, so the one that was locked must still be there."""
    with contextlib.ExitStack() as attempt:
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            with file.open("ab") as witness:
                attempt.enter_context(locket.lock_file(file, timeout=0))
                if not os.path.samestat(os.fstat(witness.fileno()), file.stat()):
                    return False
        except (locket.LockError, FileNotFoundError):
            return False
        stack.callback(_release, file, attempt.pop_all())
    return True


def _release(file: Path, held: contextlib.ExitStack) -> None:
    try:
        with held:
            file.unlink(missing_ok=True)
    except PermissionError:  # Windows removes only a file that nobody has open
        with contextlib.suppress(OSError):
            file.unlink()


def _lease(file: Path, stack: contextlib.ExitStack) -> bool:
    """Where there are no locks: a file that names its holder, who keeps it fresh."""
    holder = f"{socket.gethostname()} {os.getpid()} {uuid.uuid4().hex}".encode()
    with contextlib.suppress(FileNotFoundError):
        if not _is_abandoned(file):
            return False
        file.unlink()
    try:
        with file.open("xb") as new:
            new.write(holder)
    except FileExistsError:
        return False
    is_over = threading.Event()

    def keep() -> None:
        while not is_over.wait(_LEASE_SECONDS / 6):
            with contextlib.suppress(OSError):
                if file.read_bytes() == holder:
                    file.write_bytes(holder)
        with contextlib.suppress(OSError):
            if file.read_bytes() == holder:
                file.unlink()

    (keeper := threading.Thread(target=keep, daemon=True)).start()
    stack.callback(keeper.join)
    stack.callback(is_over.set)
    return True


def _is_abandoned(lease: Path) -> bool:
    holder = lease.read_bytes().decode(errors="replace").split()
    if len(holder) == 3 and holder[0] == socket.gethostname() and holder[1].isdigit():
        return not psutil.pid_exists(int(holder[1]))
    return time.time() > lease.stat().st_mtime + _LEASE_SECONDS
