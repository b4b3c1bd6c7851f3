"""Writing into a folder without ever replacing or deleting a file that we did not write."""

import hashlib
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ff_ros.errors import InputError
from ff_ros.runtime.atomic import write_text

LEDGER = ".ff_ros_files.json"  # each file that we wrote here, with the digests that it may have
EARLIER = ".ff_ros_earlier_"  # begins the name of a folder of results that were written before there was a ledger
_LEDGER_FORMAT = TypeAdapter(dict[str, dict[str, list[str]]])


@contextmanager
def writing_folder(folder: Path, writer: str, unrecorded: Iterable[str] = ()) -> Iterator[Path]:
    """An empty folder to write files to. Once the block has succeeded, they move to `folder`.

    What the same `writer`, such as "complete", left there earlier goes. A file that somebody has changed since is
    theirs. `unrecorded` names the files that we wrote to a folder without a ledger. Nothing tells whether those were
    changed, so a copy of them is kept.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft", dir=folder) as name:
        draft = Path(name)
        yield draft
        ledger = _read_ledger(folder)
        old = _still_ours(folder, ledger.get(writer), unrecorded)
        new = {path.name: _digest(path) for path in sorted(draft.iterdir())}
        _refuse_to_overwrite(folder, new.keys() - old.keys())
        if old and writer not in ledger:
            _keep_copies(folder, old)
        # Both versions are recorded while the files move, so that a kill leaves none that looks foreign.
        either = {name: [files[name] for files in (old, new) if name in files] for name in old | new}
        write_text(folder / LEDGER, json.dumps(ledger | {writer: either}))
        for name in new:
            (draft / name).replace(folder / name)
        for name in old.keys() - new.keys():
            (folder / name).unlink()
        write_text(folder / LEDGER, json.dumps(ledger | {writer: {name: [new[name]] for name in new}}))


@contextmanager
def writing_file(path: Path) -> Iterator[Path]:
    """A path to write one file to, which then moves to `path`."""
    path = path.expanduser()
    with writing_folder(path.parent, path.name) as draft:
        yield draft / path.name


def check_replaceable(path: Path | None) -> None:
    """Raise now what `writing_file` would raise after the work."""
    if path and (path := path.expanduser()).exists():
        ours = _still_ours(path.parent, _read_ledger(path.parent).get(path.name), ())
        _refuse_to_overwrite(path.parent, {path.name} - ours.keys())


def write_json(path: Path, content: object) -> None:
    with writing_file(path) as draft:
        draft.write_text(json.dumps(content, indent=1), encoding="utf-8")


def _refuse_to_overwrite(folder: Path, names: Iterable[str]) -> None:
    if theirs := sorted(name for name in names if os.path.lexists(folder / name)):
        raise InputError(
            f"results would overwrite {folder / theirs[0]}, which ff_ros did not write or which was changed since;"
            " move it, or write elsewhere"
        )


def _keep_copies(folder: Path, names: Iterable[str]) -> None:
    kept = tempfile.mkdtemp(prefix=EARLIER, dir=folder)
    for name in names:
        shutil.copy2(folder / name, kept)
    logging.getLogger("ff_ros").warning("the earlier results may have been edited, so they are kept in %s", kept)


def _read_ledger(folder: Path) -> dict[str, dict[str, list[str]]]:
    try:
        return _LEDGER_FORMAT.validate_json((folder / LEDGER).read_bytes())
    except FileNotFoundError:
        return {}
    except ValidationError as error:
        raise InputError(
            f"{folder / LEDGER}, the record of which files are ours, is damaged; delete it, or write elsewhere"
        ) from error


def _still_ours(folder: Path, recorded: dict[str, list[str]] | None, unrecorded: Iterable[str]) -> dict[str, str]:
    """The digest of each file in the folder that is as we left it."""
    names = set(unrecorded if recorded is None else recorded)
    present = {path.name: _digest(path) for path in folder.iterdir() if path.name in names and path.is_file()}
    return {name: digest for name, digest in present.items() if recorded is None or digest in recorded[name]}


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
