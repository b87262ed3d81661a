"""One point of a scaling sweep: the program that the sweep starts in a fresh process."""

import json
import pickle
import sys
from pathlib import Path
from typing import Any

from fastrec._files import replacing
from fastrec.data.ratings import Ratings
from fastrec.mining.profiles import genre_profiles
from fastrec_kernels.runtime.jit import timed


def _with_profiles(model: Any, data: Any) -> tuple[Any, str]:
    """MovieLens has no demographics from ML-10M on, so a model that needs them gets liked genres."""
    params = model.get_params()
    needs_them = params.get("classes") == "attributes" or params.get("cold_start") == "communities"
    if needs_them and data.user_attributes is None and data.item_attributes is not None:
        return Ratings(data, user_attributes=genre_profiles(data)), "genre profiles as user attributes"
    return data, ""


def main(folder: Path) -> None:
    model, data = (pickle.loads((folder / name).read_bytes()) for name in ("model.pickle", "data.pickle"))
    figures: dict[str, Any] = {}

    def report(**more: Any) -> None:
        figures.update(more)
        with replacing(folder / "report.json") as file:
            file.write(json.dumps(figures).encode())

    try:
        data, note = _with_profiles(model, data)
        report(note=note)
        report(fit_seconds=timed(lambda: model.fit(data))[1])
        report(recommend_seconds=timed(model.recommend)[1])
    except (MemoryError, ValueError) as error:
        report(status="refused", note=str(error))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
