"""Parameters and fitted state, by scikit-learn's conventions."""

import dataclasses
import functools
import inspect
from typing import Any, ClassVar, NamedTuple, Self, dataclass_transform

import numpy as np

from fastrec._checks import Threads, check, rules_of, unknown_name
from fastrec_kernels.sparse.csr import writable


class Layout(NamedTuple):
    kind: str
    shape: tuple[str | int, ...]
    indexes: str | None


def fitted(kind: str, *shape: str | int, indexes: str | None = None) -> Any:
    """Declare a piece of learned state, which the base then saves, and checks when loading.

    ``kind`` is a NumPy dtype, ``"csr"`` or ``"json"``. A named dimension, such as ``"users"``, has one
    size throughout the model. ``indexes`` names the dimension that the array's values are positions in.
    """
    return dataclasses.field(init=False, metadata={"layout": Layout(kind, shape, indexes)})


@dataclass_transform(kw_only_default=True, eq_default=False)
class _Keywords:
    """Gives a subclass a constructor that only stores its annotated fields."""

    def __init_subclass__(cls) -> None:
        if inspect.get_annotations(cls):
            dataclasses.dataclass(kw_only=True, eq=False, repr=False)(cls)


class Estimator(_Keywords):
    n_threads: Threads = None

    subclasses: ClassVar[dict[str, type[Any]]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        Estimator.subclasses[cls._saved_name()] = cls

    @classmethod
    def _saved_name(cls) -> str:
        ours = cls.__module__.startswith("fastrec.")
        return cls.__name__ if ours else f"{cls.__module__}.{cls.__qualname__}"

    @classmethod
    @functools.cache
    def _defaults(cls) -> dict[str, Any]:
        parameters = list(inspect.signature(cls.__init__).parameters.values())[1:]
        named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
        return {p.name: p.default for p in sorted(named, key=lambda p: p.name == "n_threads")}

    @classmethod
    def _layouts(cls) -> dict[str, Layout]:
        return {f.name: f.metadata["layout"] for f in dataclasses.fields(cls) if f.metadata}  # type: ignore[arg-type]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's keywords and their values."""
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **params: Any) -> Self:
        """Change keywords. Any but ``n_threads`` takes effect at the next ``fit``."""
        for name in params.keys() - self._defaults().keys():
            raise unknown_name(f"{type(self).__name__} parameter", name, self._defaults())
        vars(self).update(params)
        return self

    def clone(self, **changes: Any) -> Self:
        """An unfitted model with the same keywords, but for ``changes``."""
        return type(self)(**self.get_params()).set_params(**changes)

    def __repr__(self) -> str:
        defaults = self._defaults()
        changed = [f"{k}={v!r}" for k, v in self.get_params().items() if repr(v) != repr(defaults[k])]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __getstate__(self) -> dict[str, Any]:
        # Caches are rebuilt on use, which also restores their alignment.
        return {name: value for name, value in vars(self).items() if not self._is_cache(name)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({k: writable(v) if isinstance(v, np.ndarray) else v for k, v in state.items()})

    @classmethod
    def _is_cache(cls, name: str) -> bool:
        return hasattr(getattr(cls, name, None), "attrname")

    def _check_params(self) -> None:
        rules, defaults = rules_of(type(self)), self._defaults()  # type: ignore[arg-type]
        for name, value in self.get_params().items():
            if value is not defaults[name]:
                check(name, value, rules.get(name))

    def _adopt(self, fresh: Self) -> Self:
        """Take over a finished fit. Fitting a clone first leaves this model whole if the fit fails."""
        params = {name: value for name, value in fresh.get_params().items() if name != "n_threads"}
        self.__dict__ = {**vars(fresh), "_fitted_with": params}
        return self

    def _require_fit(self) -> None:
        if "_fitted_with" not in vars(self):
            raise ValueError(f"This {type(self).__name__} is not fitted; call fit first")
        for name, value in vars(self)["_fitted_with"].items():
            if getattr(self, name) is not value and not np.array_equal(getattr(self, name), value):
                raise ValueError(f"{name} has changed since this {type(self).__name__} was fitted; call fit again")
        if self.n_threads is not None:
            check("n_threads", self.n_threads, Threads)

    def _cannot(self, method: str, hook: str) -> NotImplementedError:
        """The error for a missing ability, which names the models that have it."""
        base = next(cls for cls in reversed(type(self).__mro__) if hook in vars(cls))
        import fastrec

        models = [getattr(fastrec, name) for name in fastrec.MODELS]
        able = [cls.__name__ for cls in models if getattr(cls, hook, None) not in (None, getattr(base, hook))]
        return NotImplementedError(f"{self!r} cannot {method}. These models can: {', '.join(able)}.")
