"""A model's files on the hub: which there are, and fetching them."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from huggingface_hub import hf_hub_download, list_repo_tree, snapshot_download
from huggingface_hub.errors import LocalEntryNotFoundError


def sizes(name: str, patterns: Sequence[str]) -> dict[str, int]:
    """The bytes of each file that fits a pattern. With no hub, those that were fetched before."""
    try:
        found = {entry.path: getattr(entry, "size", 0) for entry in list_repo_tree(name)}
    except Exception:
        found = {}
        with suppress(LocalEntryNotFoundError):
            folder = Path(
                snapshot_download(name, allow_patterns=[*patterns], local_files_only=True)
            )
            found = {file.name: file.stat().st_size for file in folder.iterdir()}
        if not found:
            raise
    return {file: size for file, size in found.items() if any(fnmatch(file, p) for p in patterns)}


def download(name: str, files: Iterable[str]) -> Path:
    """Return their folder, which is named after their revision.

    On this thread Ctrl-C ends a download at once. A snapshot's threads would finish it.
    """
    folders = {Path(hf_hub_download(name, file)).parent for file in files}
    if len(folders) != 1:
        raise OSError("its files are not all of one revision; try again")
    return folders.pop()
