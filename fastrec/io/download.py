"""Where a public data set is: in the user's own folder, in the cache, or still at its publisher."""

import os
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

from fastrec_kernels.runtime.cache import someone_is_watching

SERVER = "https://files.grouplens.org/datasets"


class Archive(NamedTuple):
    path: str
    folder: str
    checksum: str | None


ARCHIVES = {
    "ml-100k": Archive(
        "movielens/ml-100k.zip", "ml-100k", "sha256:50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229"
    ),
    "ml-1m": Archive(
        "movielens/ml-1m.zip", "ml-1m", "sha256:a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20"
    ),
    "ml-10m": Archive(
        "movielens/ml-10m.zip", "ml-10M100K", "sha256:813c411ccb6122564edfe752e7f80c4dcc5aa25fa94c93622f6877a7ba252862"
    ),
    "ml-20m": Archive(
        "movielens/ml-20m.zip", "ml-20m", "sha256:96f243c338a8665f6bcc89c53edf6ee39162a846940de6b7c8c48aeada765ff3"
    ),
    "ml-25m": Archive(
        "movielens/ml-25m.zip", "ml-25m", "sha256:8b21cfb7eb1706b4ec0aac894368d90acf26ebdfb6aced3ebd4ad5bd1eb9c6aa"
    ),
    "ml-32m": Archive("movielens/ml-32m.zip", "ml-32m", "md5:d472be332d4daa821edc399621853b57"),
    # The publisher replaces this archive from time to time, so only the zip's own checksums guard it.
    "ml-latest-small": Archive("movielens/ml-latest-small.zip", "ml-latest-small", None),
    "lastfm-2k": Archive(
        "hetrec2011/hetrec2011-lastfm-2k.zip",
        "hetrec2011-lastfm-2k",
        "sha256:6738f48195667ff03caaab4d32ca9a3133d8cc026b7c3cdaf6ce1010e913c59c",
    ),
}  # fmt: skip


def _cache() -> Path:
    import pooch

    return Path(os.environ.get("FASTREC_CACHE") or pooch.os_cache("fastrec"))


def find_local(name: str) -> Path | None:
    """A data set's folder under ``FASTREC_DATA`` or in the cache, if it is there."""
    folder = ARCHIVES[name].folder
    if own := os.environ.get("FASTREC_DATA"):
        for path in (Path(own).expanduser() / folder, Path(own).expanduser() / name):
            if path.is_dir():
                return path
    return _cache() / folder if (_cache() / folder).is_dir() else None


def locate(name: str) -> Path:
    """A data set's folder, downloaded if need be. A folder appears in the cache whole or not at all."""
    if found := find_local(name):
        return found
    import pooch

    archive, cache = ARCHIVES[name], _cache()
    url = f"{SERVER}/{archive.path}"
    pooch.get_logger().setLevel("WARNING")
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="partial-", dir=cache) as scratch:
            download = pooch.retrieve(url, archive.checksum, "archive.zip", scratch, progressbar=someone_is_watching())
            unpacked = Path(scratch, "unpacked")
            with zipfile.ZipFile(download) as zipped:
                zipped.extractall(unpacked)
            # MovieLens archives hold one folder, and HetRec's hold bare files.
            content = unpacked / archive.folder if (unpacked / archive.folder).is_dir() else unpacked
            content.rename(cache / archive.folder)
    except (OSError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        if found := find_local(name):  # another process was first
            return found
        cause = "the download is damaged" if not isinstance(error, OSError) else type(error).__name__
        raise OSError(
            f"Could not fetch {name} ({cause}). Download {url} yourself, unpack it so that its files are in a "
            f"folder {archive.folder}, and set FASTREC_DATA to the folder above that one."
        ) from error
    return cache / archive.folder
