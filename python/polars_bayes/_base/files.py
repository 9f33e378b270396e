"""Writes a file whole or not at all."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import stat
from pathlib import Path


def replace_file(path: Path, content: memoryview) -> None:
    """Writes beside `path`, and then renames. A file that is replaced keeps its permissions."""
    temporary = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        old = _replaceable(path)
        # The copy is private until it has the permissions of the file that it replaces.
        mode = 0o666 if old is None else old.st_mode & 0o600
        file = open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: SIM115
        try:
            with file:
                if old is not None:
                    _copy_permissions(path, old, temporary)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


def _replaceable(path: Path) -> os.stat_result | None:
    """The status of the file at `path`, if any. A rename would replace even what is read-only."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode):
        code = errno.EISDIR if stat.S_ISDIR(status.st_mode) else errno.EINVAL
        raise OSError(code, "this is not a regular file; save to another path")
    if not status.st_mode & 0o222 or not os.access(path, os.W_OK):
        raise OSError(
            errno.EACCES, "the file is read-only; make it writable or save to another path"
        )
    return status


def _copy_permissions(path: Path, old: os.stat_result, copy: Path) -> None:
    new = copy.stat()
    if new.st_uid != old.st_uid:
        with contextlib.suppress(PermissionError):  # Only root may give a file away.
            os.chown(copy, old.st_uid, -1)
    if new.st_gid != old.st_gid:
        try:
            os.chown(copy, -1, old.st_gid)
        except PermissionError:
            # In another group, it may allow only what the old group and everyone else both had.
            shared = old.st_mode & (old.st_mode >> 3) & 0o7
            copy.chmod(old.st_mode & 0o700 | shared << 3 | shared)
            return
    shutil.copystat(path, copy)
