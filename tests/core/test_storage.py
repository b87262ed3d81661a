import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastrec as fr
from fastrec.models.papers import by_name

SAVED = Path(__file__).parent.parent / "models" / "saved" / "format-1"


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


@pytest.mark.parametrize("name", fr.MODELS)
def test_files_of_the_first_format_still_open(name):
    """Never regenerate these files: they stand for what users have on disk."""
    expected = pd.DataFrame(json.loads((SAVED / "lists.json").read_text())[name])
    found = fr.load(SAVED / f"{name}.fastrec").recommend(expected["user"].unique(), n=3)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-4)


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
def test_no_altered_array_reaches_a_kernel(name, tmp_path):
    source = SAVED / f"{name}.fastrec"
    for member, content in members(source).items():
        if not member.endswith(".npy") or not (array := np.load(io.BytesIO(content))).ndim or not array.size:
            continue
        spoilt = [array[:-1], array.astype("complex64"), array.astype(object)]
        if array.dtype.kind == "f":
            spoilt.append(array * np.nan)
        elif array.dtype.kind == "i" and "counts" not in member:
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
