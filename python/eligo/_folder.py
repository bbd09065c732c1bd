"""Keeps the finished parts of a sweep, as JSON. docs/experiments.md has the format."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from eligo import _atomic, _checks, _fingerprint, _scores, _tables
from eligo._parts import Indices
from eligo._scores import Records

FORMAT = 1
_MANIFEST = "sweep.json"


class Folder:
    """It is refused at once if it holds another sweep, but nothing is written until `claim`."""

    def __init__(
        self, path: str | os.PathLike[str], settings: Mapping[str, object], seed: int | None
    ) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"path must be the name of a folder, got {_checks.show(path)}")
        self._path = _checks.path("path", path).absolute()
        if self._path.exists() and not self._path.is_dir():
            raise ValueError(f"path must be a folder, got the file {str(path)!r}")
        manifest = self._path / _MANIFEST
        kept = _read(manifest, "use another folder") if manifest.exists() else None
        self.seed = _checks.seed(kept["seed"] if kept and seed is None else seed)
        self._settings = {
            name: {"value": _tables.label(value)[:200], "digest": _fingerprint.of(value)}
            for name, value in {**settings, "seed": self.seed}.items()
        }
        self._sweep = _checksum({name: each["digest"] for name, each in self._settings.items()})
        self._is_new = kept is None
        if kept and kept["sweep"] != self._sweep:
            raise ValueError(
                f"path={str(path)!r} holds a sweep with other settings "
                f"({'; '.join(_changes(kept['settings'], self._settings))}): "
                "use the same ones, or another folder"
            )

    def claim(self) -> None:
        if self._is_new:
            self._path.mkdir(parents=True, exist_ok=True)
            self._write(_MANIFEST, {"seed": self.seed, "settings": self._settings})

    def parts(self, stage: str) -> Iterator[tuple[Indices, Records]]:
        remedy = "delete it, and its runs will be made again"
        for file in sorted(self._path.glob(f"{stage}-*.json")):
            kept = _read(file, remedy)
            if (kept["sweep"], kept.get("stage")) != (self._sweep, stage):
                raise ValueError(f"{file} is part of another sweep: {remedy}")
            yield np.array(kept["indices"]), np.array([*map(tuple, kept["runs"])], _scores.RECORD)

    def keep(self, stage: str, indices: Indices, runs: Records) -> None:
        contents = {"stage": stage, "indices": indices.tolist(), "runs": runs.tolist()}
        self._write(f"{stage}-{indices[0]}.json", contents)

    def _write(self, name: str, contents: dict[str, Any]) -> None:
        contents = {"format": FORMAT, "sweep": self._sweep, **contents}
        with _atomic.replacing(self._path / name) as file:
            file.write(json.dumps(contents | {"checksum": _checksum(contents)}).encode())


def _checksum(contents: object) -> str:
    return hashlib.sha256(json.dumps(contents, sort_keys=True).encode()).hexdigest()


def _read(file: Path, remedy: str) -> dict[str, Any]:
    try:
        contents = json.loads(file.read_bytes())
    except (ValueError, RecursionError):
        raise ValueError(f"{file} is cut short, or is not JSON: {remedy}") from None
    if not isinstance(contents, dict) or not isinstance(contents.get("format"), int):
        raise ValueError(f"{file} was not written by eligo.sweep: {remedy}")
    if contents["format"] > FORMAT:
        raise ValueError(
            f"{file} has the newer format {contents['format']}, and this eligo reads {FORMAT}: "
            "upgrade eligo"
        )
    if contents.pop("checksum", None) != _checksum(contents):
        raise ValueError(f"{file} has been altered: {remedy}")
    return contents


def _changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    absent = {"value": "left out", "digest": None}
    for name in {**old, **new}:
        was, now = old.get(name, absent), new.get(name, absent)
        if was["digest"] != now["digest"]:
            if was["value"] == now["value"]:
                yield f"the code or data behind {name} has changed"
            else:
                yield f"{name} was {was['value']} and is now {now['value']}"
