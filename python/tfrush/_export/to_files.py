"""`export`. Everything is made in a hidden folder, and moved into place when it is whole and synced."""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import secrets
import shutil
import struct
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Unpack

from .._dataset import Dataset, ReadOptions
from .._dataset.dataset import Features
from .._files import Files, is_url
from .._write.files import PathLike
from .folder import MANIFEST, files_of, manifest_text, read_manifest, stems
from .one_pass import OnePass, columns_of, gather, name_of
from .stores import sync


def export(files: Files | Dataset, out: PathLike, features: Features = None, **options: Unpack[ReadOptions]) -> str:
    """Writes all the records as columns, in bounded memory, and returns the path. It appears only when whole.

    Args:
        files: As for `read`, or a Dataset, of which it takes one epoch.
        out: A `.npz` or `.parquet` file, or else a folder, which gets a `NAME.npy` for each column. `load` opens the
            folder and the `.npz` file. An earlier export there is replaced.
        features: As for `read`.
        options: Those of `read`.
    """
    given = os.path.expanduser(os.fsdecode(out).removeprefix("file://"))
    if is_url(given) or not given:
        raise ValueError("out must be a path on this machine")
    target, suffix = Path(os.path.realpath(given)), os.path.splitext(given)[1].lower()
    if suffix == ".npy":
        raise ValueError(f"each column gets its own .npy file, so out must be a folder or a .npz file, not {given!r}")
    source = OnePass(files, features, dict(options))
    if suffix not in (".npz", ".parquet"):
        _to_folder(source, target)
    elif target.exists() and not target.is_file():
        number = errno.EISDIR if target.is_dir() else errno.EEXIST
        raise OSError(number, os.strerror(number), given)
    else:
        with _staging(target.parent) as staging:
            (_to_npz if suffix == ".npz" else _to_parquet)(source, staging / "whole")
            sync(staging / "whole")
            with contextlib.suppress(OSError):
                shutil.copymode(target, staging / "whole")
            os.replace(staging / "whole", target)
            sync(target.parent)
    return given


@contextlib.contextmanager
def _staging(parent: Path) -> Iterator[Path]:
    # Not mkdtemp: this folder may become the export, which should have the usual permissions.
    staging = parent / f".tmp-{secrets.token_hex(6)}"
    staging.mkdir(parents=True)
    try:
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _write_arrays(source: OnePass, folder: Path, kept: set[str]) -> tuple[str, dict[Any, Any]]:
    """Returns the manifest and the layouts. No file may get one of the names `kept`."""
    with contextlib.closing(source.named_batches()) as batches:
        first = next(batches)
        addresses = list(columns_of(first))
        names = [name_of(address) for address in addresses]
        if len(set(names)) < len(names):
            raise ValueError(f"two columns would have one name: {names}")
        starts = stems(names)
        _check_free(kept, {f"{stem}.npy" for stem in starts}, folder.parent)
        places = {
            address: source.place(address, folder / stem) for address, stem in zip(addresses, starts, strict=True)
        }
        rows, layouts = gather(itertools.chain([first], batches), places)
    named = dict(zip(names, layouts.values(), strict=True))
    return manifest_text(rows, named), named


def _check_free(kept: set[str], names: set[str], folder: Path) -> None:
    for name in sorted(kept & names):
        raise FileExistsError(errno.EEXIST, "not part of an earlier export, so it is not replaced", str(folder / name))


def _to_folder(source: OnePass, target: Path) -> None:
    exists = target.exists()
    earlier = _earlier_export(target) if exists else set()
    kept = set(os.listdir(target)) - earlier if exists else set()
    _check_free(kept, {MANIFEST}, target)
    # A folder that exists stays: it may hold other files, or be a mount point or somebody's working folder.
    with _staging(target if exists else target.parent) as staging:
        (staging / MANIFEST).write_text(_write_arrays(source, staging, kept)[0])
        names = set(os.listdir(staging))
        _check_free(kept, names, target)
        for name in names:
            sync(staging / name)
        if not exists:
            sync(staging)
            staging.rename(target)
            return sync(target.parent)
        # The manifest goes first and comes last, so that `load` never opens a mix of two exports.
        aside = staging / "earlier"
        aside.mkdir()
        leaving = [(target / name, aside / name) for name in sorted(earlier, key=MANIFEST.__ne__)]
        _move_all(leaving + [(staging / name, target / name) for name in sorted(names, key=MANIFEST.__eq__)])
        sync(target)


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    with contextlib.ExitStack() as undo:
        for old, new in moves:
            old.rename(new)
            undo.callback(new.rename, old)
        undo.pop_all()


def _earlier_export(folder: Path) -> set[str]:
    """The files in `folder` that an export wrote."""
    present = set(os.listdir(folder))
    try:
        layouts = read_manifest((folder / MANIFEST).read_bytes())
        return present & {MANIFEST, *(name for layout in layouts.values() for name in files_of(layout))}
    except (FileNotFoundError, LookupError, TypeError, ValueError):
        return set()


def _to_npz(source: OnePass, path: Path) -> None:
    # An archive holds one member after the other, and the columns come side by side.
    manifest, layouts = _write_arrays(source, path.parent, set())
    with path.open("xb") as file, zipfile.ZipFile(file, "w") as archive:
        for name in (name for layout in layouts.values() for name in files_of(layout)):
            member = zipfile.ZipInfo(name)
            # Aligns the array: a member's header has 30 bytes, its name, this padding field, and 20 for large sizes.
            padding = -(file.tell() + 30 + len(name.encode()) + 4 + 20) % 64
            member.extra = struct.pack("<HH", 0xA11E, padding) + bytes(padding)
            with (path.parent / name).open("rb") as array, archive.open(member, "w", force_zip64=True) as copy:
                shutil.copyfileobj(array, copy, 1 << 20)
            (path.parent / name).unlink()
        # Plain arrays under their own names need no manifest, and `numpy.load` then lists nothing else.
        if any(layout != {"kind": "array", "file": f"{name}.npy"} for name, layout in layouts.items()):
            archive.writestr(zipfile.ZipInfo(MANIFEST), manifest)


def _to_parquet(source: OnePass, path: Path) -> None:
    from .parquet import write_parquet

    write_parquet(source, path)
