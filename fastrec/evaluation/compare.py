"""Several models on the same splits."""

import numbers
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from fastrec._checks import Jobs, Seed, checked, unknown_name
from fastrec._cluster import run_jobs
from fastrec.core.parameters import check_params
from fastrec.core.recommender import Recommender
from fastrec.evaluation.metrics import evaluate
from fastrec.split import by_time, fold_labels, last_basket, leave_last, partition, random
from fastrec_kernels.runtime.jit import timed


class _Folds:
    """Folds made on demand, so that only one at a time is in memory or crosses a network."""

    def __init__(self, data: Any, n_splits: int, random_state: int | None) -> None:
        self.data, self.n_splits = data, n_splits
        self.labels = fold_labels(data, n_splits, random_state=random_state)
        self.latest: tuple[int, Any] = (-1, None)

    def __len__(self) -> int:
        return self.n_splits

    def __getitem__(self, fold: int) -> Any:
        latest = self.latest
        if latest[0] != fold:
            self.latest = latest = (fold, partition(self.data, self.labels == fold))
        return latest[1]


def named_models(models: Any) -> dict[str, Recommender]:
    if not isinstance(models, Mapping):
        listed = list(models) if isinstance(models, list | tuple) else [models]
        models = {repr(model): model for model in listed}
        if len(models) < len(listed):
            raise ValueError("Two of the models are the same; pass a dict to name them")
    for model in models.values() or [None]:
        if not isinstance(model, Recommender):
            raise TypeError(f"Expected models, such as fastrec.LFM(), not {model!r}")
        check_params(model)
    return dict(models)


NAMED_SPLITS = {
    "time": (by_time, "the last fifth of the events held out"),
    "last": (leave_last, "each user's last event held out"),
    "last-basket": (last_basket, "each user's last basket held out"),
}


def describe_splits(data: Any, splits: Any) -> str:
    if isinstance(splits, str):
        return NAMED_SPLITS[splits][1]
    if not isinstance(splits, numbers.Number):
        return "the given test data"
    text = "a random fifth held out" if splits == 1 else f"{splits} random folds"
    return text if data.timeline is None else f"{text}, so training sees what came after the test"


def make_splits(
    data: Any, splits: Any, random_state: int | None, read: Callable[[Any], Any] = lambda part: part
) -> Any:
    """A sequence of ``(train, test)``."""
    if isinstance(splits, numbers.Number | str) and data is None:
        raise ValueError("Pass data to split, or splits=[(train, test), ...]")
    if isinstance(splits, str):
        if splits not in NAMED_SPLITS:
            raise unknown_name("split", splits, NAMED_SPLITS)
        return [NAMED_SPLITS[splits][0](data)]  # type: ignore[operator]
    if isinstance(splits, numbers.Number):
        return [random(data, random_state=random_state)] if splits == 1 else _Folds(data, splits, random_state)  # type: ignore[arg-type]
    pairs = list(splits)
    pairs = [tuple(pairs)] if len(pairs) == 2 and not isinstance(pairs[0], tuple | list) else pairs
    if not pairs or not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise ValueError("splits must be a number of folds, a name, or (train, test) pairs")
    return [(read(train), read(test)) for train, test in pairs]


def _fit_and_evaluate(
    shared: tuple[Any, dict[str, Recommender], dict[str, Any]], task: tuple[int, str]
) -> pd.DataFrame:
    (pairs, models, options), (fold, name) = shared, task
    train, test = pairs[fold]
    model, fit_seconds = timed(lambda: models[name].clone().fit(train))
    scores, predict_seconds = timed(lambda: evaluate(model, test, **options))
    frame = scores if isinstance(scores, pd.DataFrame) else pd.DataFrame([scores])
    frame.insert(0, "fold", fold)
    frame.insert(0, "model", [name] * len(frame))
    return frame.assign(fit_seconds=fit_seconds, predict_seconds=predict_seconds)


@checked
def compare(
    models: Any, data: Any = None, splits: Any = 5, *, n_jobs: Jobs = None, random_state: Seed = 0, **options: Any
) -> pd.DataFrame:
    """Fit and evaluate copies of the models, a list or a dict by name, as a frame with a row a model and fold.

    ``splits`` is a number of folds (1 holds out a random fifth), ``"time"``, ``"last"``, ``"last-basket"``, or
    ``(train, test)`` pairs; the frame's ``attrs["split"]`` says which in words. Other keywords go
    to ``evaluate``. ``fit_seconds`` and ``predict_seconds``, the time of ``evaluate``, leave out
    compilation. ``n_jobs`` is joblib's, so the work runs on whatever backend is active.

    >>> import fastrec as fr
    >>> compare([fr.Bias(), fr.Popular()], fr.datasets.synthetic(), splits=2)["model"].tolist()
    ['Bias()', 'Bias()', 'Popular()', 'Popular()']
    """
    named = named_models(models)
    reader = next(iter(named.values())).clone()
    data = None if data is None else reader.as_data(data)
    pairs = make_splits(data, splits, random_state, reader.as_data)
    tasks = [(fold, name) for fold in range(len(pairs)) for name in named]
    frames = run_jobs(
        _fit_and_evaluate, (pairs, named, {"std_errors": len(pairs) == 1} | options), tasks, n_jobs, "Comparing"
    )
    table = pd.concat([frame for first in range(len(named)) for frame in frames[first :: len(named)]])
    columns = dict.fromkeys([*max(frames, key=lambda frame: frame.shape[1]).columns, *table.columns])
    table = table[list(columns)].reset_index(drop=True)
    if errors := [name for name in table if name.endswith("_std_error") and "std_errors" not in options]:
        found = table.set_index("model")[errors].rename(columns=lambda name: name.removesuffix("_std_error"))
        table = table.drop(columns=errors)
        table.attrs["std_errors"] = {model: row.dropna().to_dict() for model, row in found.iterrows()}
    table.attrs["split"] = describe_splits(data, splits)
    table.attrs["models"] = {name: repr(model) for name, model in named.items()}
    setting: dict[str, str] = {
        "data": repr(pairs[0][0] if data is None else data),
        "split": table.attrs["split"],
        "list length": str(options.get("n", 10)),
        **{
            name: str(options[name])
            for name in ("relevant", "exclude_seen", "per_post")
            if options.get(name) is not None
        },
        "seed": str(random_state),
    }
    table.attrs["setting"] = setting
    return table
