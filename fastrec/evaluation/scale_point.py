"""One point of a scaling sweep: the program that the sweep starts in a fresh process."""

import json
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fastrec._files import replacing
from fastrec.data.ratings import Ratings
from fastrec.mining.profiles import genre_profiles
from fastrec_kernels.runtime.jit import timed

_SHORT_SECONDS = 0.5


def _with_profiles(model: Any, data: Any) -> tuple[Any, str]:
    """MovieLens has no demographics from ML-10M on, so a model that needs them gets liked genres."""
    params = model.get_params()
    needs_them = params.get("classes") == "attributes" or params.get("cold_start") == "communities"
    if needs_them and data.user_attributes is None and data.item_attributes is not None:
        return Ratings(data, user_attributes=genre_profiles(data)), "genre profiles as user attributes"
    return data, ""


def _warm(call: Callable[[], Any]) -> float:
    """A short call's first run is mostly the filling of caches, so its best of three counts."""
    seconds = timed(call)[1]
    return seconds if seconds > _SHORT_SECONDS else min(seconds, timed(call)[1], timed(call)[1])


def main(folder: Path) -> None:
    (model, with_lists), (data, held_out) = (pickle.loads((folder / name).read_bytes()) for name in ("job", "data"))
    figures: dict[str, Any] = {}

    def report(**more: Any) -> None:
        figures.update(more)
        with replacing(folder / "report.json") as file:
            file.write(json.dumps(figures).encode())

    try:
        data, note = _with_profiles(model, data)
        report(note=note)
        report(fit_seconds=_warm(lambda: model.fit(data)))
        if model.rates and held_out is not None:
            report(predict_seconds=_warm(lambda: model.predict(held_out["user"], held_out["item"])))
        if with_lists:
            report(recommend_seconds=_warm(model.recommend))
    except (MemoryError, ValueError) as error:
        report(status="refused", note=str(error))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
