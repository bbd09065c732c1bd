"""Writes a file whole or not at all."""

from __future__ import annotations

import contextlib
import csv
import io
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from eligo import _checks

_PIECE = 2**20


def writable(name: str, given: object) -> Path:
    """Where a file of that name would go, through any links. It raises if none can."""
    path = _checks.path(name, given)
    target, wanted = Path(os.path.realpath(path)), f"{name} must be a file that can be written"
    exists, folder = target.exists(), target.parent
    if exists and not target.is_file():
        raise ValueError(f"{wanted}, but {str(path)!r} is a folder or a device")
    if not (exists or folder.is_dir()):
        raise FileNotFoundError(f"{wanted}, but there is no folder {str(folder)!r}")
    if not os.access(folder, os.W_OK) or (exists and not os.access(target, os.W_OK)):
        raise PermissionError(f"{wanted}, but {str(path)!r} or its folder is read-only")
    return target


class _Draft(io.FileIO):
    """Sends each megabyte on its way to the disk while the next is written, which leaves `fsync`
    little to wait for."""

    def write(self, data: Any) -> int:
        written = super().write(memoryview(data)[:_PIECE])
        if written == _PIECE and hasattr(os, "posix_fadvise"):
            os.posix_fadvise(self.fileno(), self.tell() - written, written, os.POSIX_FADV_DONTNEED)
        return written


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once all of it is on the disk."""
    draft = path.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with io.BufferedWriter(_Draft(draft, "x"), 2**16) as file:
            with contextlib.suppress(FileNotFoundError):
                os.fchmod(file.fileno(), stat.S_IMODE(path.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def writing(path: object) -> contextlib.AbstractContextManager[BinaryIO]:
    """As `replacing`, but a pipe or a terminal is written directly."""
    given = _checks.path("path", path)
    stream = given.is_char_device() or given.is_fifo()
    return given.open("wb") if stream else replacing(writable("path", given))


def write_csv(path: object, header: Iterable[object], rows: Iterable[Iterable[object]]) -> None:
    with writing(path) as file:
        text = io.TextIOWrapper(file, "utf-8", newline="")
        try:
            writer = csv.writer(text)
            writer.writerow(header)
            writer.writerows(rows)
        finally:
            text.detach()
