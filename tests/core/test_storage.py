import io
import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import fastrec as fr
from fastrec.models.papers import by_name

SAVED = Path(__file__).parent.parent / "models" / "saved" / "format-1"
FIRST_MODELS = sorted(path.stem for path in SAVED.glob("*.fastrec"))


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewritten(source, target, changes):
    """A copy with other members, and checksums that are right for them."""
    with zipfile.ZipFile(target, "w") as archive:
        for name, content in (members(source) | changes).items():
            if isinstance(content, np.ndarray):
                np.save(stream := io.BytesIO(), content)
                content = stream.getvalue()
            archive.writestr(name, content)
    return target


def exercise(model):
    lists = model.recommend(n=3)
    if model.rates:
        model.predict(lists["user"], lists["item"])
    return lists


@pytest.mark.parametrize("path", sorted(SAVED.parent.glob("*/*.fastrec")), ids=lambda path: "/".join(path.parts[-2:]))
def test_files_of_each_format_still_open(path):
    """Never regenerate these files: they stand for what users have on disk."""
    expected = pd.DataFrame(json.loads(path.with_name("lists.json").read_text())[path.stem])
    found = fr.load(path).recommend(expected["user"].unique(), n=3, titles="title" in expected)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-4)


@pytest.mark.parametrize("name", sorted(answers := json.loads((SAVED / "predictions.json").read_text())))
def test_migrated_models_predict_what_they_did(name, tmp_path):
    """The figures are those of the release that wrote the files."""
    fr.load(SAVED / f"{name}.fastrec").save(tmp_path / "again")
    for model in (fr.load(SAVED / f"{name}.fastrec"), fr.load(tmp_path / "again")):
        assert model.predict(answers[name]["user"], answers[name]["item"]) == pytest.approx(
            answers[name]["rating"], abs=1e-5
        )


def test_a_cut_or_flipped_file_is_refused_or_unharmed(tmp_path):
    whole, path, rng = (SAVED / "LFM.fastrec").read_bytes(), tmp_path / "model", np.random.default_rng(0)
    expected = exercise(fr.load(SAVED / "LFM.fastrec"))
    for length in range(0, len(whole), 97):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="damaged"):
            fr.load(path)
    for place in rng.integers(len(whole), size=400):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << rng.integers(8)]) + whole[place + 1 :])
        try:
            model = fr.load(path)
        except ValueError as error:
            assert "damaged" in str(error)
        else:
            assert exercise(model).equals(expected)  # the bit was in the zip's own bookkeeping


@pytest.mark.parametrize("name", fr.MODELS)
@pytest.mark.parametrize("is_new", [False, True], ids=["format 1", "today's"])
def test_no_altered_array_reaches_a_kernel(name, is_new, tmp_path):
    source = SAVED / f"{name}.fastrec"
    if is_new:
        generate = fr.datasets.synthetic_tags if isinstance(by_name(name), fr.TagModel) else fr.datasets.synthetic
        by_name(name).fit(generate((40, 30, 500))).save(source := tmp_path / "source")
    elif name not in FIRST_MODELS:
        pytest.skip("this model is newer")
    for member, content in members(source).items():
        if not member.endswith(".npy") or not (array := np.load(io.BytesIO(content))).ndim or not array.size:
            continue
        spoilt = [array[:-1], array.astype("complex64"), array.astype(object)]
        if array.dtype.kind == "f":
            spoilt.append(array * np.nan)
        elif array.dtype.kind == "i" and not re.search("counts|branches|times", member):
            spoilt += [np.full_like(array, -1), np.full_like(array, 10**6)]
        for change in spoilt:
            with pytest.raises(ValueError, match="damaged"):
                fr.load(rewritten(source, tmp_path / "model", {member: change}))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 3}, "format 3.*upgrade fastrec"),
        ({"model": "os.system"}, "not defined here"),
        ({"params": {"n_factors": -1}}, "damaged.*n_factors"),
        ({"params": {"n_factors": 99}}, "damaged.*n_factors"),
        ({"state": {"user_ids_": [1, "a"]}}, "damaged"),
    ],
)
def test_an_altered_manifest(change, cause, tmp_path):
    manifest = json.loads(members(SAVED / "LFM.fastrec")["manifest.json"]) | change
    with pytest.raises(ValueError, match=cause):
        fr.load(rewritten(SAVED / "LFM.fastrec", tmp_path / "model", {"manifest.json": json.dumps(manifest)}))


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX resource limits")
@pytest.mark.parametrize("on_full_disk", ["SIG_IGN", "SIG_DFL"], ids=["error", "killed"])
def test_a_failed_save_leaves_the_old_file_whole(on_full_disk, tmp_path):
    (path := tmp_path / "model").write_bytes(b"the old model")
    program = f"""
import resource, signal, fastrec as fr
model = fr.load({str(SAVED / "LFM.fastrec")!r})
signal.signal(signal.SIGXFSZ, signal.{on_full_disk})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
model.save({str(path)!r})
"""
    outcome = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "File too large" in outcome.stderr if on_full_disk == "SIG_IGN" else outcome.returncode < 0
    assert path.read_bytes() == b"the old model"
    assert on_full_disk == "SIG_DFL" or list(tmp_path.iterdir()) == [path]


def test_a_private_file_stays_private(tmp_path, planted):
    (path := tmp_path / "model").touch(0o600)
    by_name("popular").fit(planted[0]).save(path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_own_models_save_what_they_declare(tmp_path, planted):
    class Declared(fr.Model):
        weights_: np.ndarray = fr.fitted("float64", "items")

        def _fit(self, ratings):
            self.weights_ = np.arange(ratings.n_items) / 2

    class Undeclared(fr.Model):
        def _fit(self, ratings):
            self.weights_ = 1

    Declared().fit(planted[0]).save(tmp_path / "model")
    assert fr.load(tmp_path / "model").weights_[3] == 1.5
    with pytest.raises(ValueError, match="declare weights_"):
        Undeclared().fit(planted[0]).save(tmp_path / "model")


class Own(fr.Model):
    form: str = "csr_matrix"

    levels_: np.ndarray = fr.fitted("float64", "items")
    weights_: object = fr.fitted("csr", "items", "items")

    def _fit(self, ratings):
        self.levels_ = np.r_[-np.inf, np.nan, np.zeros(ratings.n_items - 2)]
        rng = np.random.default_rng(0)
        weights = rng.normal(size=(ratings.n_items,) * 2) * (rng.random((ratings.n_items,) * 2) < 0.02)
        self.weights_ = getattr(scipy.sparse, self.form)(weights)

    def _score_users(self, users):
        return scipy.sparse.csr_matrix(self.ratings_.take_rows(users).to_dense()) @ self.weights_


@pytest.mark.parametrize("form", ["csr_matrix", "csc_matrix", "coo_array"])
def test_own_models_may_hold_infinity_and_give_or_hold_scipy_matrices(form, tmp_path, planted):
    (model := Own(form=form).fit(planted[0])).save(tmp_path / "model")
    loaded, expected = fr.load(tmp_path / "model"), planted[0].to_csr() @ model.weights_.toarray()
    assert type(loaded.weights_) is type(model.weights_) and np.array_equal(
        loaded.levels_, model.levels_, equal_nan=True
    )
    assert np.array_equal(loaded.weights_.toarray(), model.weights_.toarray())
    found = loaded.recommend(n=200, exclude_seen=False)["score"].to_numpy().reshape(300, 200)
    np.testing.assert_allclose(found, -np.sort(-expected), atol=1e-5)


def test_an_own_model_of_the_first_format_opens(tmp_path, planted):
    """That format wrote a SciPy matrix's arrays as they were."""
    (model := Own().fit(planted[0])).save(tmp_path / "new")
    manifest = json.loads(members(tmp_path / "new")["manifest.json"]) | {"format": 1, "state": {}}
    changes = {"manifest.json": json.dumps(manifest), "weights_.indptr.npy": model.weights_.indptr}
    assert fr.load(rewritten(tmp_path / "new", tmp_path / "old", changes)).recommend().equals(model.recommend())


def test_what_would_not_load_does_not_save(tmp_path, planted):
    model = Own().fit(planted[0])
    model.levels_ = np.zeros(3)
    with pytest.raises(ValueError, match="cannot be saved: levels_ has 3 items"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", fr.MODELS)
def test_loading_learns_nothing(name, tmp_path, planted, planted_tags, monkeypatch):
    model = by_name(name)
    expected = exercise(model.fit((planted_tags if isinstance(model, fr.TagModel) else planted)[0]))
    model.save(tmp_path / "model")
    for learner in (
        "core.baseline.fit_biases",
        "models.neighbor.neighborhood.Neighborhood.trust",
        "mining.profiles.regress",
    ):
        monkeypatch.setattr(f"fastrec.{learner}", None)
    assert exercise(fr.load(tmp_path / "model")).equals(expected)
