"""Paths on this machine and URLs of object stores, behind one interface."""

import math
import os
import re
import shutil
import sys
from pathlib import Path
from typing import Any

from daskcorr.errors import InputError, MissingExtraError

_URL = re.compile(r"(\w[\w+.-]+)://([^/]*)")


def is_path(value: Any) -> bool:
    """Whether `value` names a file or a store."""
    is_url = isinstance(value, getattr(sys.modules.get("upath"), "UPath", ()))
    return is_url or isinstance(value, str | os.PathLike)


def is_remote(path: Any) -> bool:
    """Whether a path from `located` is a URL."""
    return not isinstance(path, Path)


def located(path: Any) -> Path:
    """An absolute path, or a URL that acts like one. Credentials never travel in it."""
    if not (url := _URL.match(str(path))) or url[1] == "file":
        return Path(str(path).removeprefix("file://")).expanduser().absolute()
    if "@" in str(path).partition("//")[2].rpartition("/")[0] + url[2] or "?" in str(path):
        raise InputError(
            f"a {url[1]}:// URL must hold no credentials or options, which would end up in logs; "
            "set them in the environment, such as AWS_ACCESS_KEY_ID and AWS_ENDPOINT_URL"
        )
    return _reached(path, url[1])


def _reached(url: Any, protocol: str) -> Any:
    from upath import UPath

    if isinstance(url, UPath):
        return url
    try:
        found = UPath(url, use_listings_cache=False)  # workers write where the client lists
        found.fs.info(found.path)
    except FileNotFoundError:
        pass
    except ImportError as error:
        raise MissingExtraError(
            f'{protocol}:// needs another package ({error}); for S3, pip install "daskcorr[s3]"'
        ) from error
    except Exception as error:  # each store has errors of its own, and some quote the request
        raise InputError(
            f"{url} cannot be reached ({type(error).__name__}); check the address, and the "
            "credentials and endpoint in the environment"
        ) from None
    return found


def is_same(one: Any, other: Any) -> bool:
    """Whether two paths name one thing, through links or in another letter case."""
    if is_remote(one) or is_remote(other):
        return str(one).rstrip("/") == str(other).rstrip("/")
    try:
        return bool(one.samefile(other))
    except OSError:
        return bool(one.resolve() == other.resolve())


def is_within(inner: Any, outer: Any) -> bool:
    """Whether `inner` is `outer` or lies below it, as it is named or where its links lead."""
    ways = [inner] if is_remote(inner) else [Path(os.path.abspath(inner)), inner.resolve()]  # noqa: PTH100
    return any(is_same(each, outer) for way in ways for each in (way, *way.parents))


def for_zarr(path: Any) -> Any:
    """What zarr opens for a path."""
    return str(path) if is_remote(path) else path


def free_bytes(path: Path) -> float:
    """The room on the disk where `path` is, or would be."""
    if is_remote(path):
        return math.inf
    return shutil.disk_usage(next(p for p in (path, *path.parents) if p.exists())).free


def files_under(path: Any) -> dict[str, int]:
    """The size of each file below a folder, by its name from there."""
    if is_remote(path):
        found, top = path.fs.find(path.path, detail=True), path.path.rstrip("/") + "/"
        return {name.partition(top)[2]: about["size"] for name, about in found.items()}
    files = (file for file in path.rglob("*") if file.is_file())
    return {file.relative_to(path).as_posix(): file.stat().st_size for file in files}


def tail(path: Any, nbytes: int) -> bytes:
    """The last bytes of a file."""
    if is_remote(path):
        return bytes(path.fs.cat_file(path.path, start=-nbytes))
    with path.open("rb") as file:
        file.seek(-nbytes, os.SEEK_END)
        return bytes(file.read())


def remove_tree(path: Any) -> None:
    """Delete a file, or a folder with all that is in it."""
    if not is_remote(path):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    elif path.exists():
        path.fs.rm(path.path, recursive=True)


def move(source: Any, target: Any) -> None:
    """In an object store, put a file or folder in place of `target`. With none, remove that."""
    if not source.is_file():
        remove_tree(target)
    names = list(files_under(source)) if source.is_dir() else []
    # Until the metadata at the top is there, nobody takes a store for whole.
    for batch in ([n for n in names if "/" in n], [n for n in names if "/" not in n]):
        if batch:
            source.fs.copy(*([(top / name).path for name in batch] for top in (source, target)))
    if source.is_file():
        source.fs.copy(source.path, target.path)
    remove_tree(source)
