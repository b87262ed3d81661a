"""A model's keywords, by scikit-learn's conventions."""

import dataclasses
import inspect
from typing import Any, Self, dataclass_transform

from fastrec._checks import check, memoized, rules_of, unknown_name


@dataclass_transform(kw_only_default=True, eq_default=False)
class Parameters:
    """Gives a subclass a constructor that only stores its annotated attributes. An annotation is its rule."""

    def __init_subclass__(cls) -> None:
        annotations = inspect.get_annotations(cls)
        # To a dataclass, a new default without an annotation would be no field, and so be ignored.
        inherited: Any = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
        for field in inherited:
            name = field.name
            if field.init and name not in annotations and getattr(cls, name, field.default) is not field.default:
                annotations[name] = rules_of(cls).get(name, field.type)
                check(name, getattr(cls, name), annotations[name])
                cls.__annotations__ = annotations
        if annotations:
            dataclasses.dataclass(kw_only=True, eq=False, repr=False)(cls)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's keywords and their values."""
        return {name: getattr(self, name) for name in defaults_of(type(self))}

    def set_params(self, **params: Any) -> Self:
        """Change keywords. Any but ``n_threads`` takes effect at the next ``fit``."""
        for name in params.keys() - defaults_of(type(self)).keys():
            raise unknown_name(f"{type(self).__name__} parameter", name, defaults_of(type(self)))
        vars(self).update(params)
        return self

    def clone(self, **changes: Any) -> Self:
        """An unfitted model with the same keywords, but for ``changes``."""
        return type(self)(**self.get_params()).set_params(**changes)

    def __repr__(self) -> str:
        defaults = defaults_of(type(self))
        changed = [f"{k}={v!r}" for k, v in self.get_params().items() if repr(v) != repr(defaults[k])]
        return f"{type(self).__name__}({', '.join(changed)})"


@memoized
def defaults_of(cls: type[Parameters]) -> dict[str, Any]:
    parameters = list(inspect.signature(cls.__init__).parameters.values())[1:]
    named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    return {p.name: p.default for p in sorted(named, key=lambda p: p.name == "n_threads")}


def check_params(model: Parameters) -> None:
    rules, defaults = rules_of(type(model)), defaults_of(type(model))
    for name, value in model.get_params().items():
        if value is not defaults[name]:
            check(name, value, rules.get(name))
