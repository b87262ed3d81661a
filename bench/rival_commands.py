"""What a user of the peers would write in place of each command: ``rival_commands.py JOB DATA FOLDER``."""

import os
import pickle
import sys
from pathlib import Path
from typing import Any

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as implicit asks


def _matrix(frame: Any, users: Any, items: Any) -> Any:
    import scipy.sparse

    pairs = users.get_indexer(frame["user"]), items.get_indexer(frame["item"])
    return scipy.sparse.csr_matrix(([1.0] * len(frame), pairs), (len(users), len(items)), "float32")


def _fitted(frame: Any, n_factors: int = 64) -> tuple[Any, Any, Any, Any]:
    import pandas as pd
    from implicit.cpu.als import AlternatingLeastSquares

    users, items = pd.Index(frame["user"].unique()), pd.Index(frame["item"].unique())
    model, matrix = AlternatingLeastSquares(n_factors, 30, alpha=4), _matrix(frame, users, items)
    model.fit(matrix, show_progress=False)
    return model, matrix, users, items


def _with_surprise(job: str, data: Path) -> None:
    from surprise import SVD, Dataset, Reader
    from surprise.model_selection import GridSearchCV, cross_validate

    ratings = Dataset.load_from_file(data, Reader(sep=",", skip_lines=1, rating_scale=(-1e9, 1e9)))
    if job == "tune":
        GridSearchCV(SVD, {"n_factors": [8, 32]}, ["rmse"], 3, refit=True, n_jobs=-1).fit(ratings)
    else:
        print(cross_validate(SVD(n_factors=32), ratings, ["rmse"], cv=5, n_jobs=-1)["test_rmse"].mean())


def _with_a_saved_model(job: str, data: Path, folder: Path) -> None:
    import numpy as np
    import pandas as pd

    model, matrix, users, items = pickle.loads((folder / "rival").read_bytes())
    if job == "recommend":
        lists, scores = model.recommend(np.arange(len(users)), matrix)
        pd.DataFrame({"user": users.repeat(10), "item": items[lists.ravel()], "score": scores.ravel()}).to_csv(
            folder / "theirs.csv"
        )
    elif job == "similar":
        print(items[model.similar_items(0)[0]])
    elif job == "explain":
        print(model.explain(0, matrix, 0)[:2])
    elif job == "predict":
        pairs = pd.read_csv(data, engine="pyarrow")
        rows, columns = users.get_indexer(pairs["user"]), items.get_indexer(pairs["item"])
        pairs.assign(rating=np.einsum("ij,ij->i", model.user_factors[rows], model.item_factors[columns])).to_csv(
            folder / "theirs.csv"
        )
    else:
        new = _matrix(pd.read_csv(folder / "new.csv"), users, items)
        touched, matrix = np.flatnonzero(new.getnnz(1)), matrix.maximum(new)
        model.partial_fit_users(touched, matrix[touched])
        (folder / "rival-updated").write_bytes(pickle.dumps((model, matrix, users, items)))


def _from_the_data(job: str, data: Path, folder: Path) -> None:
    import pandas as pd

    frame = pd.read_csv(data, engine="pyarrow", usecols=["user", "tag" if job == "tags" else "item"])
    if job == "fit":
        (folder / "rival").write_bytes(pickle.dumps(_fitted(frame)))
    elif job == "evaluate":
        from implicit.evaluation import ranking_metrics_at_k

        test = frame.sample(frac=0.2)
        model, matrix, users, items = _fitted(frame.drop(test.index))
        test = test[test["user"].isin(users) & test["item"].isin(items)]
        print(ranking_metrics_at_k(model, matrix, _matrix(test, users, items), show_progress=False))
    elif job == "rules":
        import fim

        baskets = frame.groupby("user")["item"].agg(list)
        print(pd.DataFrame(fim.fpgrowth(baskets, target="r", supp=10, conf=50, zmin=2, zmax=2, mode="o", report="scl")))
    else:
        counts = frame.value_counts(["user", "tag"]).reset_index()
        popular = counts["tag"].value_counts()[:10]
        print(pd.DataFrame({"user": counts["user"].unique()}).merge(popular.reset_index(), how="cross"))


if __name__ == "__main__":
    name, path, place = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    if name in ("compare", "tune"):
        _with_surprise(name, path)
    elif name in ("fit", "evaluate", "rules", "tags"):
        _from_the_data(name, path, place)
    else:
        _with_a_saved_model(name, path, place)
