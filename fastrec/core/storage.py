"""The model file: a zip of ``.npy`` arrays and a JSON manifest. See docs/model-files.md."""

import contextlib
import json
import math
import operator
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fastrec._files import PathLike, replacing
from fastrec._version import __version__
from fastrec.core import registry
from fastrec.core.estimator import Estimator, adopt, saved_name
from fastrec.core.migration import from_format_1
from fastrec.core.parameters import check_params
from fastrec.core.pieces import Assembler, Pieces, require, take_apart
from fastrec.core.state import layouts_of, without_derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.runtime.threads import side_by_side

FORMAT = 2
_MANIFEST = "manifest.json"
_CACHED_BYTES = 1 << 19
_BYTES_LIKE_AN_ELEMENT = 20  # reading so many takes about as long as gathering one


class _NeedsOtherCode(Exception):
    """The file may be sound, but this program cannot open it."""


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    what = "a function" if callable(value) else f"a {type(value).__name__}"
    raise ValueError(f"A model that holds {what} cannot be saved: model files hold data, never code")


def save(state: Estimator, path: PathLike) -> None:
    """What is written has passed the checks of loading, so a file that saves also opens."""
    cls, params = type(state), state.get_params()
    try:
        for name in without_derived(state).keys() - {*layouts_of(cls), *params, "_state"}:
            raise ValueError(f"declare {name} with fastrec.fitted")
        pieces = take_apart(state, Pieces({}, {}))
        Assembler(pieces, FORMAT, cls).fields(cls)
    except ValueError as error:
        raise ValueError(f"{cls.__name__} cannot be saved: {error}") from None
    params.pop("n_threads", None)  # it describes the machine, not the model
    manifest = {"format": FORMAT, "written_by": __version__, "model": saved_name(cls), "params": params}
    text = json.dumps({**manifest, "state": pieces.plain}, default=_plain)
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), text)
        for name, array in pieces.arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, np.lib.format.header_data_from_array_1_0(array))
                member.write(array.ravel("A").view(np.uint8).data)  # write_array would copy it first


def _read_array(member: Any, n_bytes: int) -> Array:
    np.lib.format.read_magic(member)
    shape, is_by_column, dtype = np.lib.format.read_array_header_1_0(member)
    size = member.tell() + math.prod(shape) * dtype.itemsize
    require(size == n_bytes, f"{member.name} is not as long as its header says")
    require(not dtype.hasobject, f"{member.name} holds pickled objects")
    array = np.empty(shape, dtype, "F" if is_by_column else "C")
    content = array.ravel("A").view(np.uint8)
    for start in range(0, len(content), _CACHED_BYTES):
        part = content[start : start + _CACHED_BYTES]
        require(member.readinto(part) == len(part), f"{member.name} ends early")
    return array


def _read_arrays(archive: zipfile.ZipFile, file_size: int) -> dict[str, Array]:
    members = [member for member in archive.filelist if member.filename.endswith(".npy")]
    with contextlib.ExitStack() as stack:  # before Python 3.12.9, opening a member disturbs the reading of another
        readers: list = [partial(_read_array, stack.enter_context(archive.open(m)), m.file_size) for m in members]
        arrays = side_by_side(readers, file_size // _BYTES_LIKE_AN_ELEMENT)
    return {member.filename.removesuffix(".npy"): array for member, array in zip(members, arrays, strict=True)}


def _read(archive: zipfile.ZipFile, file_size: int) -> Any:
    # Without compression, no member can take more memory than the file takes on disk.
    require(all(member.compress_type == zipfile.ZIP_STORED for member in archive.filelist), "it is compressed")
    require(sum(member.file_size for member in archive.filelist) <= file_size, "its members are longer than itself")
    manifest = json.loads(archive.read(_MANIFEST))
    name, version = manifest["model"], operator.index(manifest["format"])
    if version > FORMAT:
        raise _NeedsOtherCode(f"has format {version}, and this fastrec reads up to {FORMAT}; upgrade fastrec")
    require(version >= 1, f"there is no format {version}")
    cls = registry.resolve(name) if name in registry.MODELS else Estimator.subclasses.get(name)
    if cls is None:
        raise _NeedsOtherCode(f"holds a {name}, which is not defined here; import its class first")
    state = cls(**manifest["params"])
    check_params(state)
    pieces = Pieces(_read_arrays(archive, file_size), manifest["state"])
    if version == 1:
        from_format_1(cls, pieces)
    vars(state).update(Assembler(pieces, version, cls).fields(cls))
    state._check_state()
    if version < FORMAT:
        state._migrate(version)
    return adopt(state.clone(), state)


def load(path: PathLike) -> Any:
    """Open a model that ``save`` wrote. No code in the file is run, and every index in it is checked."""
    location = Path(path).expanduser()
    with location.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _read(archive, location.stat().st_size)
        except _NeedsOtherCode as error:
            raise ValueError(f"{path} {error}") from None
        except MemoryError:
            raise
        except Exception as error:  # the zip, JSON and .npy parsers each fail in many ways of their own
            raise ValueError(f"{path} is damaged, or is not a fastrec model: {error}") from error
