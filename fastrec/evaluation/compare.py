"""Several models on the same splits."""

import numbers
from collections.abc import Mapping
from typing import Any

import pandas as pd

from fastrec._checks import Jobs, Seed, checked
from fastrec._cluster import run_jobs
from fastrec.core.parameters import check_params
from fastrec.core.recommender import Recommender
from fastrec.evaluation.metrics import evaluate
from fastrec.split import fold_labels, partition, random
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


def _pairs(model: Recommender, data: Any, splits: Any, random_state: int | None) -> Any:
    if isinstance(splits, numbers.Number):
        if data is None:
            raise ValueError("Pass data to make folds from, or splits=[(train, test), ...]")
        data = model.as_data(data)
        return [random(data, random_state=random_state)] if splits == 1 else _Folds(data, splits, random_state)  # type: ignore[arg-type]
    pairs = list(splits)
    pairs = [tuple(pairs)] if len(pairs) == 2 and not isinstance(pairs[0], tuple | list) else pairs
    if not pairs or not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise ValueError("splits must be a number of folds, or (train, test) pairs")
    return [(model.as_data(train), model.as_data(test)) for train, test in pairs]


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

    ``splits`` is a number of folds (1 holds out a random fifth), or ``(train, test)`` pairs. Other keywords
    go to ``evaluate``. ``fit_seconds`` and ``predict_seconds``, the time of ``evaluate``, leave out
    compilation. ``n_jobs`` is joblib's, so the work runs on whatever backend is active.

    >>> import fastrec as fr
    >>> compare([fr.Bias(), fr.Popular()], fr.datasets.synthetic(), splits=2)["model"].tolist()
    ['Bias()', 'Bias()', 'Popular()', 'Popular()']
    """
    named = named_models(models)
    pairs = _pairs(next(iter(named.values())), data, splits, random_state)
    tasks = [(fold, name) for fold in range(len(pairs)) for name in named]
    frames = run_jobs(_fit_and_evaluate, (pairs, named, options), tasks, n_jobs, "Comparing")
    table = pd.concat([frame for first in range(len(named)) for frame in frames[first :: len(named)]])
    columns = dict.fromkeys([*max(frames, key=lambda frame: frame.shape[1]).columns, *table.columns])
    return table[list(columns)].reset_index(drop=True)
