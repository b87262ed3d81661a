"""The model file: a zip of ``.npy`` arrays and a JSON manifest. See docs/model-files.md."""

import io
import json
import math
import operator
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from fastrec import __version__
from fastrec._files import PathLike, replacing
from fastrec.core.estimator import Estimator, Layout
from fastrec.data.ids import Ids
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr

FORMAT = 1
_MANIFEST = "manifest.json"
_CSR_PARTS = {"indptr": "int64", "indices": "int32", "values": "float32"}


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    what = "a function" if callable(value) else f"a {type(value).__name__}"
    raise ValueError(f"A model that holds {what} cannot be saved: model files hold data, never code")


def save(model: Estimator, path: PathLike) -> None:
    layouts, params = model._layouts(), model.get_params()
    if lost := [name for name in model.__getstate__() if name not in (*layouts, *params, "_fitted_with")]:
        raise ValueError(f"{type(model).__name__} cannot be saved: declare {lost[0]} with fastrec.fitted")
    params.pop("n_threads", None)  # it describes the machine, not the model
    state: dict[str, Any] = {}
    arrays: dict[str, Array] = {}
    for name, layout in layouts.items():
        value = getattr(model, name)
        if layout.kind == "json":
            state[name] = value
        elif layout.kind == "ids" and value.values.dtype == object:
            state[name] = value.values.tolist()
        elif layout.kind == "csr":
            arrays |= {f"{name}.{part}": getattr(value, part) for part in _CSR_PARTS}
        else:
            arrays[name] = value.values if layout.kind == "ids" else np.asarray(value, layout.kind, order="C")
    manifest = {"format": FORMAT, "written_by": __version__, "model": model._saved_name(), "params": params}
    text = json.dumps({**manifest, "state": state}, default=_plain, allow_nan=False)
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), text)
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


def _require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


class _NeedsOtherCode(Exception):
    """The file may be sound, but this program cannot open it."""


class _Reader:
    """Reads a file's pieces, and checks each against its declared layout before any kernel sees it."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.manifest = json.loads(self.member(_MANIFEST))
        self.sizes: dict[str | int, int] = {}
        self.highest: list[tuple[str, str, int]] = []

    def member(self, name: str) -> bytes:
        _require(name in self.archive.namelist(), f"{name} is missing")
        # Without compression, no member can take more memory than the file takes on disk.
        _require(self.archive.getinfo(name).compress_type == zipfile.ZIP_STORED, f"{name} is compressed")
        return self.archive.read(name)

    def array(self, name: str, dtype: str, shape: tuple[str | int, ...]) -> Array:
        content = self.member(f"{name}.npy")
        stream = io.BytesIO(content)
        np.lib.format.read_magic(stream)
        found, is_fortran, found_dtype = np.lib.format.read_array_header_1_0(stream)
        _require(found_dtype == dtype and not is_fortran, f"{name} is not a C-ordered array of {dtype}")
        _require(len(found) == len(shape), f"{name} has {len(found)} dimensions, not {len(shape)}")
        for dimension, size in zip(shape, found, strict=True):
            self.measure(name, dimension, size)
        array = np.frombuffer(content, dtype, offset=stream.tell())
        _require(array.size == math.prod(found), f"{name} is not as long as its header says")
        _require(array.dtype.kind != "f" or np.isfinite(array).all(), f"{name} holds NaN or infinity")
        return array.reshape(found).copy()

    def measure(self, name: str, dimension: str | int, size: int) -> None:
        expected = dimension if isinstance(dimension, int) else self.sizes.setdefault(dimension, size)
        _require(0 <= size == expected, f"{name} has {size} {dimension}, where {expected} are expected")

    def positions(self, name: str, array: Array, dimension: Any) -> None:
        if array.size:
            _require(array.min() >= 0, f"{name} holds a negative position")
            self.highest.append((name, dimension, int(array.max())))

    def ids(self, name: str, dimension: Any) -> Ids:
        if name in self.manifest["state"]:
            listed = self.manifest["state"][name]
            _require({type(value) for value in listed} in ({str}, {int}), f"{name} is not a list of ids")
            self.measure(name, dimension, len(listed))
            values = np.array(listed, object)
        else:
            values = self.array(name, "int64", (dimension,))
        _require(len(values) and (values[1:] > values[:-1]).all(), f"{name} is empty or out of order")
        return Ids(values, dimension.removesuffix("s"))

    def csr(self, name: str, rows: Any, columns: Any) -> Csr:
        indptr = self.array(f"{name}.indptr", "int64", (f"offsets of {name}",))
        indices = self.array(f"{name}.indices", "int32", (f"entries of {name}",))
        values = self.array(f"{name}.values", "float32", (f"entries of {name}",))
        self.measure(name, rows, len(indptr) - 1)
        matrix = Csr(indptr, indices, values, self.sizes[columns])
        _require(matrix.is_canonical(), f"{name} has an index out of range or out of order")
        return matrix

    def piece(self, name: str, layout: Layout) -> Any:
        if layout.kind == "json":
            return self.manifest["state"][name]
        if layout.kind in ("ids", "csr"):
            return getattr(self, layout.kind)(name, *layout.shape)
        array = self.array(name, layout.kind, layout.shape)
        if layout.indexes:
            self.positions(name, array, layout.indexes)
        return array if layout.shape else array.item()

    def model(self) -> Any:
        name, version = self.manifest["model"], operator.index(self.manifest["format"])
        if version > FORMAT:
            raise _NeedsOtherCode(f"has format {version}, and this fastrec reads up to {FORMAT}; upgrade fastrec")
        _require(version >= 1, f"there is no format {version}")
        if name not in Estimator.subclasses:
            raise _NeedsOtherCode(f"holds a {name}, which is not defined here; import its class first")
        model = Estimator.subclasses[name](**self.manifest["params"])
        model._check_params()
        for field, layout in model._layouts().items():
            setattr(model, field, self.piece(field, layout))
        for field, dimension, highest in self.highest:
            _require(highest < self.sizes[dimension], f"{field} points past the last of the {dimension}")
        model._check_state()
        return model._adopt(model)


def read(path: PathLike) -> Any:
    with Path(path).expanduser().open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _Reader(archive).model()
        except _NeedsOtherCode as error:
            raise ValueError(f"{path} {error}") from None
        except MemoryError:
            raise
        except Exception as error:  # the zip, JSON and .npy parsers each fail in many ways of their own
            raise ValueError(f"{path} is damaged, or is not a fastrec model: {error}") from error
