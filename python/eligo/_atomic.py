"""Writes a file whole or not at all."""

from __future__ import annotations

import contextlib
import csv
import io
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from eligo import _checks


def writable(name: str, given: object) -> Path:
    """Where a file of that name would go, through any links. It raises if none can."""
    path = _checks.path(name, given)
    target, wanted = Path(os.path.realpath(path)), f"{name} must be a file that can be written"
    if target.exists() and not target.is_file():
        raise ValueError(f"{wanted}, but {str(path)!r} is a folder or a device")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"{wanted}, but there is no folder {str(target.parent)!r}")
    if not all(os.access(each, os.W_OK) for each in (target.parent, target) if each.exists()):
        raise PermissionError(f"{wanted}, but {str(path)!r} or its folder is read-only")
    return target


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once all of it is on the disk."""
    draft = path.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_csv(path: object, header: Iterable[object], rows: Iterable[Iterable[object]]) -> None:
    given = _checks.path("path", path)
    stream = given.is_char_device() or given.is_fifo()
    with given.open("wb") if stream else replacing(writable("path", given)) as file:
        text = io.TextIOWrapper(file, "utf-8", newline="")
        try:
            writer = csv.writer(text)
            writer.writerow(header)
            writer.writerows(rows)
        finally:
            text.detach()
