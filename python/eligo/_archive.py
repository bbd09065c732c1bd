"""The .npz file of a learner: a format number, a header, one array of each type, and checksums."""

from __future__ import annotations

import io
import json
import os
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from eligo import _atomic, _memory
from eligo._tree import DTYPES

FORMAT = 1
_FORMAT, _HEADER, _CHECKSUMS = "eligo_format", "header", "checksums"
_MEMBERS = {_FORMAT: DTYPES["int64"], _HEADER: DTYPES["uint8"], _CHECKSUMS: DTYPES["uint32"]}
_MEMBERS |= DTYPES
_ZIP_START = b"PK\x03\x04"
# The most that one byte of JSON takes up once it is parsed.
_PARSED_BYTES = 64


class Refusal(ValueError):
    """Says, after the file's name, what is wrong with it."""


def write(path: Path, header: object, arrays: Mapping[str, Sequence[NDArray[Any]]]) -> None:
    text = np.frombuffer(json.dumps(header, separators=(",", ":")).encode(), np.uint8)
    with _atomic.replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, parts in {_FORMAT: [np.array([FORMAT])], _HEADER: [text], **arrays}.items():
            _write_member(archive, name, parts)
        _write_member(archive, _CHECKSUMS, [_checksums(archive)])


def read(file: BinaryIO) -> tuple[Any, dict[str, NDArray[Any]]]:
    """The header and the arrays. Any exception other than a `Refusal` means damage."""
    size, start = os.fstat(file.fileno()).st_size, file.read(64)
    ours = f"{_FORMAT}.npy".encode() in start
    if not _ZIP_START.startswith(start[:4]):
        raise Refusal(
            "has been altered" if ours else "was not written by eligo: it is no .npz file"
        )
    if not zipfile.is_zipfile(file):
        raise Refusal("is cut short, or its end is damaged")
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if f"{_FORMAT}.npy" not in archive.namelist():
            raise Refusal("has been altered" if ours else "was not written by eligo")
        # So the members cannot hold more than the file does.
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise Refusal("has been altered: it is compressed")
        if sum(max(member.file_size, member.compress_size) for member in members) > size:
            raise Refusal("has been altered: its parts are larger than it is")
        _memory.require(3 * size, "its contents")
        (version,) = _read_member(archive, _FORMAT)
        if version > FORMAT:
            raise Refusal(
                f"has the newer format {version}, and this eligo reads {FORMAT}: upgrade eligo"
            )
        if not np.array_equal(_read_member(archive, _CHECKSUMS), _checksums(archive)):
            raise Refusal("has been altered: its checksums do not match")
        text = _read_member(archive, _HEADER)
        _memory.require(_PARSED_BYTES * text.size, "its header")
        names = (name for name in DTYPES if f"{name}.npy" in archive.namelist())
        return json.loads(text.tobytes()), {name: _read_member(archive, name) for name in names}


def _checksums(archive: zipfile.ZipFile) -> NDArray[np.uint32]:
    """zipfile checks each member against its CRC. These tie the members to each other."""
    members = sorted(archive.infolist(), key=lambda member: member.filename)
    return np.array([m.CRC for m in members if m.filename != f"{_CHECKSUMS}.npy"], np.uint32)


def _write_member(archive: zipfile.ZipFile, name: str, parts: Sequence[NDArray[Any]]) -> None:
    dtype, size = _MEMBERS[name], sum(part.size for part in parts)
    with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
        member.write(_npy_header(dtype, size))
        for part in parts:
            member.write(np.ascontiguousarray(part, dtype).ravel().data)


def _npy_header(dtype: np.dtype[Any], size: int) -> bytes:
    """As NumPy writes it."""
    text = f"{{'descr': '{dtype.str}', 'fortran_order': False, 'shape': ({size},), }}"
    return b"\x93NUMPY\x01\x00\x76\x00" + text.encode().ljust(0x75) + b"\n"


def _read_member(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    """Not by `numpy.load`, which allocates whatever an array's header asks for."""
    data = archive.read(f"{name}.npy")
    stream = io.BytesIO(data)
    npy.read_magic(stream)
    shape, _, dtype = npy.read_array_header_1_0(stream)
    array = np.frombuffer(data, _MEMBERS[name], offset=stream.tell())
    if (shape, dtype) != (array.shape, array.dtype):
        raise Refusal(f"has been altered: its {name} is not what it says")
    return array.view(np.uint8) != 0 if name == "bool" else array
