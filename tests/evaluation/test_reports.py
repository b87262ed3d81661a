import base64
import html
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import fastrec as fr
from fastrec.cli import main
from fastrec.evaluation import intervals
from fastrec.evaluation.reports import with_radius

HOSTILE = "<script>alert(1)</script> | $x$ [a](b) *c* _d_\n# e www.f.org"


def plots_in(page):
    drawings = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', page)
    return [ElementTree.fromstring(base64.b64decode(each)) for each in drawings]


def test_intervals_are_students():
    x, y = np.random.default_rng(0).random((2, 7))
    assert intervals.of_mean([*y, np.nan])[1:] == pytest.approx(scipy.stats.ttest_1samp(y, 0).confidence_interval())
    line = scipy.stats.linregress(x, y)
    assert intervals.of_slope(x, y).high == pytest.approx(line.slope + scipy.stats.t.ppf(0.975, 5) * line.stderr)
    assert intervals.of_ratio([2, 8]).estimate == pytest.approx(4) and np.isnan(intervals.of_mean([1]).low)


def test_standard_errors_agree_with_resampled_users(planted):
    model, frame = fr.LFM().fit(planted[0]), planted[1].to_frame()
    found = fr.evaluate(model, planted[1], std_errors=True)
    squares = ((model.predict(frame["user"], frame["item"]) - frame["rating"]) ** 2).groupby(frame["user"])
    sums, sizes = squares.sum().to_numpy(), squares.size().to_numpy()
    draws = np.random.default_rng(0).integers(len(sums), size=(4000, len(sums)))
    assert found["rmse_std_error"] == pytest.approx(np.sqrt(sums[draws].sum(1) / sizes[draws].sum(1)).std(), rel=0.05)
    assert found["ndcg_std_error"] == pytest.approx(
        fr.evaluate(model, planted[1], per_user=True)["ndcg"].sem(), rel=0.01
    )


@pytest.mark.parametrize(
    ("options", "over"),
    [({"splits": 3}, "folds"), ({"splits": "time"}, "test users"), ({"splits": 2, "per_user": True}, "test users")],
)
def test_a_comparison(options, over, planted, tmp_path):
    results = fr.compare({HOSTILE: fr.LFM(n_factors=4), 7: fr.Popular()}, planted[0], n=5, random_state=3, **options)
    fr.write_report(results, tmp_path / "page.html", title=HOSTILE)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "<script" not in page and not re.search(r'(src|href)="(?!data:)', page) and f"over the {over}" in page
    text = re.sub(r"<[^>]+>", " ", page)
    ndcg = intervals.intervals_by_model(results, "ndcg")[7]
    assert ndcg.radius > 0 and ndcg.estimate == pytest.approx(results["ndcg"][results["model"] == 7].mean(), rel=0.05)
    for fact in (
        with_radius(ndcg),
        repr(planted[0]),
        results.attrs["split"],
        "list length  5",
        "seed  3",
        "Numba",
        "cores",
    ):
        assert fact in html.unescape(text)
    (drawing,) = plots_in(page)
    assert "<script>" in "".join(drawing.itertext()) and not [e for e in drawing.iter() if "script" in e.tag]


def test_markdown_keeps_text_as_text(planted, tmp_path):
    fr.write_report(fr.compare({HOSTILE: fr.Bias()}, planted[0], 2), tmp_path / "my report.md")
    page = (tmp_path / "my report.md").read_text(encoding="utf-8")
    assert r"| \<script\>alert(1)\</script\> \| \$x\$ \[a\](b) \*c\* \_d\_\\n\# e www\.f.org |" in page
    assert "](my%20report_files/plot-1.svg)" in page and (tmp_path / "my report_files/plot-1.svg").is_file()


def test_reports_from_the_command_line(planted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fr.write_table(planted[0].to_frame(), "mine.csv")
    for line, expected in {
        "tune mine.csv -g n_epochs=1,20": "The best is n_epochs=20,",
        "scale mine.csv -m popular --fraction 0.5 --fraction 1": "0.5 of users",
        "compare mine.csv -m published:CF": "published:CF",
        "evaluate mine.csv -m bias": "rmse",
    }.items():
        assert main([*line.split(), "-o", "page.html"]) == 0
        page = (tmp_path / "page.html").read_text(encoding="utf-8")
        assert expected in page and "mine.csv" in page and len(plots_in(page)) == ("evaluate" not in line)


def test_what_cannot_be_a_page(tmp_path):
    with pytest.raises(ValueError, match=r"\.html or \.md"):
        fr.write_report(pd.DataFrame({"a": [1]}), tmp_path / "page.pdf")
    with pytest.raises(ValueError, match="up to 100,000 rows"):
        fr.write_report(pd.DataFrame({"a": range(100_001)}), tmp_path / "page.md")


@pytest.mark.parametrize("splits", [1, 3])
def test_a_reordered_tuning_keeps_each_rows_figures(splits, planted, tmp_path):
    results = fr.tune(fr.LFM(), {"n_epochs": [1, 5, 20]}, planted[0], splits=splits).results
    fr.write_report(results[:0:-1].reset_index(drop=True), tmp_path / "page.md")
    page, second = (tmp_path / "page.md").read_text(encoding="utf-8"), results.iloc[1]
    figure = with_radius(intervals.around(second["rmse"], second["std_error"], {1: np.inf, 3: 2}[splits]))
    assert "The best is n_epochs=5," in page and f"| 5 | {figure} |" in page and "±" in figure


def test_comparisons_that_were_joined_or_emptied(planted, tmp_path):
    results = fr.compare([fr.Popular()], planted[0], 2)
    with pytest.raises(ValueError, match="two rows for one fold"):
        fr.write_report(pd.concat([results, results]), tmp_path / "page.md")
    fr.write_report(results[:0], tmp_path / "page.md")
    assert "| model | fold |" in (tmp_path / "page.md").read_text(encoding="utf-8")
