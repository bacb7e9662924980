"""The disk cache of all that is slow to work out. A failure here costs only time.

An entry is the file `v1/KIND/KEY`: the SHA-256 of its payload, then the payload. KEY is the
SHA-256 of all that the entry depends on.
"""

import contextlib
import enum
import functools
import hashlib
import json
import os
import sys
import typing
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, TypeVar

import attrs
import platformdirs

from tensel.model import DeviceInfo
from tensel.plugins.registry import Registry
from tensel.version import VERSION as CORE_VERSION

T = TypeVar("T")

VERSION = 1
_DIGEST_BYTES = 32


def device_key(info: DeviceInfo, *parts: object) -> str:
    """The key of something that holds for one model of device and one version of its driver."""
    return hashlib.sha256(repr((info.backend, info.name, info.driver, *parts)).encode()).hexdigest()


def key(*parts: object) -> str:
    """The key of something that depends on plain values and attrs classes of them."""
    return hashlib.sha256(json.dumps(parts, default=_plain).encode()).hexdigest()


@functools.lru_cache(64)
def info_key(info: DeviceInfo) -> str:
    """The key of all that is known of a device."""
    return key(info)


@functools.cache
def code_key(package: str, version: str = CORE_VERSION) -> str:
    """The key of an imported package's code: its version, and the size and age of its files."""
    module = Path(getattr(sys.modules.get(package), "__file__", None) or os.devnull)
    files = _files_in(module.parent) if module.stem == "__init__" else filter(Path.exists, [module])
    return key(version, sorted((s.st_size, s.st_mtime_ns) for s in (file.stat() for file in files)))


def _files_in(folder: str | Path) -> Iterator[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for each in entries:
            if each.is_file():
                yield each
            elif each.name not in ("__pycache__", "testing") and not each.is_symlink():
                yield from _files_in(each.path)


@functools.lru_cache(1)
def compiler_key(plugins: Registry) -> str | None:
    """The key of core and the plugins; None if a selector is of no package that has a version."""
    if not all(is_versioned(each.function, plugins) for each in plugins.selectors.values()):
        return None
    return key(
        code_key("tensel"),
        [code_key(*each) for each in plugins.versions.items()],
        [*plugins.selectors],
    )


def is_versioned(code: object, plugins: Registry) -> bool:
    """Whether a class or a function is of core or of an installed plugin."""
    return str(getattr(code, "__module__", "")).partition(".")[0] in ("tensel", *plugins.versions)


def remembered(kind: str, key: str | None, type: Any, make: Callable[[], T]) -> T:
    """What `make` gives, which is kept as JSON. With no key, it is made and not kept."""
    if key and (found := recalled(kind, key, type)) is not None:
        return typing.cast(T, found)
    made = make()
    if key:
        remember(kind, key, made)
    return made


def recalled(kind: str, key: str, type: Any) -> Any:
    """What is kept, or None."""
    stored = load(kind, key)
    return _restorer(type)(json.loads(stored)) if stored else None


def remember(kind: str, key: str, value: object) -> None:
    """Keep a value for `remembered`, in place of any other."""
    store(kind, key, json.dumps(value, default=_plain).encode())


def _plain(value: Any) -> object:
    if attrs.has(type(value)):
        return attrs.astuple(value, recurse=False)
    return value.value if isinstance(value, enum.Enum) else sorted(value)


@functools.cache
def _restorer(type: Any) -> Callable[[Any], Any]:
    """What makes a value of its JSON, by the annotation that it has."""
    origin, inner = typing.get_origin(type), typing.get_args(type)
    if origin is UnionType and inner[1:] == (NoneType,):
        return lambda plain: None if plain is None else _restorer(inner[0])(plain)
    if origin is UnionType or type in (Any, str, int, bool):
        return lambda plain: plain
    if origin:
        item = _restorer(inner[origin is dict])
        if origin is dict:
            return lambda plain: {name: item(each) for name, each in plain.items()}
        return lambda plain: origin(map(item, plain))
    if attrs.has(type):
        fields = [(field.alias, _restorer(field.type)) for field in attrs.fields(type)]
        return lambda plain: type(**{n: f(v) for (n, f), v in zip(fields, plain, strict=True)})
    return typing.cast(Callable[[Any], Any], type)


def _path(kind: str, key: str) -> Path:
    folder = os.environ.get("TENSEL_CACHE_DIR") or platformdirs.user_cache_dir("tensel")
    return Path(folder, f"v{VERSION}", kind, key)


def load(kind: str, key: str) -> bytes | None:
    """An entry's payload; None if it is missing or damaged."""
    try:
        entry = _path(kind, key).read_bytes()
    except OSError:
        return None
    payload = entry[_DIGEST_BYTES:]
    return payload if hashlib.sha256(payload).digest() == entry[:_DIGEST_BYTES] else None


def store(kind: str, key: str, payload: bytes) -> None:
    """Write an entry, which other processes see whole or not at all."""
    path = _path(kind, key)
    partial = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(hashlib.sha256(payload).digest() + payload)
        partial.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            partial.unlink()
