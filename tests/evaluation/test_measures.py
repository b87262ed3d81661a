import numpy as np
import pandas as pd
import pytest
import scipy.stats

import fastrec as fr
from fastrec.evaluation.scale import exponents
from tests.reference import dense


@pytest.mark.parametrize(("n", "relevant"), [(1, None), (10, 4), (500, 3)])
def test_metrics_match_their_definitions(n, relevant, planted):
    strangers = pd.DataFrame({"user": [-1, 1], "item": [1, -1], "rating": 5.0})
    test = pd.concat([planted[1].to_frame()[["user", "item", "rating"]], strangers])
    model, wanted = fr.LFM().fit(planted[0]), test[test["rating"] >= (relevant or 0)].groupby("user")["item"].agg(set)
    lists = model.recommend(wanted.index, n)
    each = pd.DataFrame({u: dense.list_metrics(items, wanted[u], n) for u, items in lists.groupby("user")["item"]}).T
    each = each.drop(columns=["hit_rate", "mrr"])
    errors = model.predict(test["user"], test["item"]) - test["rating"]
    expected = {
        "rmse": (errors**2).mean() ** 0.5,
        "mae": errors.abs().mean(),
        "coverage": lists["item"].nunique() / 200,
    }
    assert fr.evaluate(model, test, n=n, relevant=relevant) == pytest.approx(expected | dict(each.mean()))
    per_user = fr.evaluate(model, test, n=n, relevant=relevant, per_user=True).set_index("user")
    np.testing.assert_allclose(per_user[list(each)].dropna(), each)
    np.testing.assert_allclose(per_user["mae"], errors.abs().groupby(test["user"]).mean())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"metrics": ["rsme"]}, "Did you mean 'rmse'"),
        ({"metrics": "mae"}, "does not predict"),
        ({"relevant": 9}, "Nothing"),
    ],
)
def test_impossible_metrics(options, cause, planted):
    with pytest.raises(ValueError, match=cause):
        fr.evaluate(fr.Popular().fit(planted[0]), planted[1], **options)


def without_times(results):
    return results.drop(columns=["fit_seconds", "predict_seconds"])


def test_compare_gives_all_models_the_same_splits(planted):
    models = {"a": fr.LFM(), "b": fr.LFM(), "c": fr.Popular()}
    results = fr.compare(models, planted[0], splits=3)
    assert results["model"].tolist() == list("aaabbbccc") and results["rmse"][6:].isna().all()
    assert results["rmse"][:3].tolist() == results["rmse"][3:6].tolist() and (results["fit_seconds"] > 0).all()
    assert without_times(fr.compare(models, splits=fr.split.kfold(planted[0], 3))).equals(without_times(results))
    assert not hasattr(models["a"], "user_factors_")


@pytest.mark.parametrize("backend", ["threading", "loky", "multiprocessing"])
def test_a_users_own_model_on_joblib_backends(backend, planted):
    import joblib

    class Constant(fr.Model):
        def __init__(self, level=3.0):
            self.level = level

        def _score_users(self, users):
            return np.ones((len(users), len(self.items_)))

        def _score_pairs(self, users, items):
            return np.full(len(users), self.level)

    with joblib.parallel_config(backend, n_jobs=2):
        tuning = fr.tune(Constant(), {"level": [1.0, 3.5, 5.0]}, planted[0], splits=2)
    assert tuning.best_params == {"level": 3.5} and tuning.best_model.predict(1, 1) == 3.5
    assert tuning.results["rmse"].is_monotonic_increasing and tuning.best_score == tuning.results["rmse"][0]


def test_significance():
    rng = np.random.default_rng(0)
    base = rng.random(400)
    scores = {
        "base": base,
        "same": base,
        "close": base + rng.normal(0.008, 0.1, 400),
        "better": base + rng.normal(0.05, 0.1, 400),
    }
    results = pd.DataFrame(scores).rename_axis("user").reset_index().melt("user", var_name="model", value_name="ndcg")
    table = fr.significance(pd.concat([results, results]), "base", n_resamples=5000).set_index("model")
    oracle = scipy.stats.ttest_rel(scores["close"], base)
    assert table.loc["close", "p_value"] == pytest.approx(oracle.pvalue, abs=0.02)
    assert table.loc["close", ["low", "high"]].tolist() == pytest.approx(oracle.confidence_interval(), abs=1e-3)
    assert (table["p_corrected"] / table["p_value"]).tolist() == pytest.approx([1, 2, 3]) and table["p_value"][
        "same"
    ] == 1


def test_a_sweep_turns_trouble_into_rows_and_resumes(planted, tmp_path):
    class Stubborn(fr.Popular):
        trouble: str = ""

        def _fit(self, ratings):
            hoard = np.ones(10**8) if self.trouble == "memory cap" else None
            if self.trouble == "refused":
                raise MemoryError("too large")
            while self.trouble != "failed":
                __import__("time").sleep(0.01)
            raise KeyError(hoard)

    troubles, journal = ["time cap", "memory cap", "refused", "failed"], tmp_path / "sweep.json"
    options = {"fractions": [1], "max_seconds": 2, "max_gb": 0.6, "resume": journal}
    first = fr.scale({name: Stubborn(trouble=name) for name in troubles[:2]}, planted[0], **options)
    second = fr.scale({name: Stubborn(trouble=name) for name in troubles}, planted[0], **options)
    assert second["status"].tolist() == troubles and second["note"].tolist()[2:] == ["too large", "KeyError: None"]
    assert second[:2].equals(first)


def test_exponents():
    sizes = np.array([10.0, 100, 1000])
    measures = {"fit_seconds": sizes**2, "recommend_seconds": 3 * sizes, "peak_gb": 1.0}
    found = exponents(pd.DataFrame({"model": "m", "threads": 1, "ratings": sizes, "status": "ok", **measures}))
    assert found.iloc[0, 2:].tolist() == pytest.approx([2, 1, 0], abs=1e-9)
