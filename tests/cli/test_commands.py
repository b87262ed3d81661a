import json
import shlex
from pathlib import Path

import pandas as pd
import pytest

import fastrec as fr
from fastrec.cli import main
from tests.processes import python


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, planted, planted_tags):
    monkeypatch.chdir(tmp_path)
    fr.write_table(planted[0].to_frame(), "ratings.csv")
    fr.write_table(planted_tags[0].to_frame(), "tags.csv")
    fr.LFM().fit(planted[0]).save("lfm.fastrec")

    def command(line, fails=False):
        assert bool(main(shlex.split(line))) == fails, capsys.readouterr().err
        printed = capsys.readouterr()
        return printed.err if fails else printed.out

    return command


def test_compare(run, planted):
    expected = fr.compare([fr.LFM(n_factors=4)], planted[0], 2)
    assert f"{expected['rmse'].mean():.4f}" in run("compare ratings.csv -m lfm,n_factors=4 -m published:CF --folds 2")
    run("compare ratings.csv -m lfm,n_factors=4 -m popular --folds 2 -o out.json --plot out.png")
    assert [row["ndcg"] for row in json.loads(Path("out.json").read_text())][:2] == expected["ndcg"].tolist()
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")
    assert "bcf" in run("compare synthetic:80x60x2000") and "precision" in run("compare tags.csv -m atrecom")


def test_fit_predict_and_recommend(run):
    assert "Blend" in run("fit ratings.csv -o shop.fastrec")
    run("recommend shop.fastrec --user 42 -u 7 -n 3 -o out.parquet")
    assert pd.read_parquet("out.parquet").equals(fr.load("shop.fastrec").recommend([42, 7], 3))
    assert len(run("recommend shop.fastrec --history 1 --history 2 -n 4").splitlines()) == 5
    expected = fr.load("lfm.fastrec").predict([5, 1, 5], [2, 3, 2])
    assert f"{expected[0]:.4f}" in run("predict lfm.fastrec -u 5 -i 2 -i 3")
    Path("pairs.csv").write_text("item;user\n2;5\n3;1\n2;5\n")
    run("predict lfm.fastrec pairs.csv -o out.csv")
    assert pd.read_csv("out.csv")["prediction"].tolist() == pytest.approx(expected)


def test_string_ids_stay_text(run):
    Path("shop.csv").write_text("user,item,rating\n007,a\x1b[2J,5\n7,b,1\n")
    Path("pairs.csv").write_text("user,item\n7,b\n")
    run("fit shop.csv -m bias -o shop.fastrec")
    assert r"a\x1b[2J" in run("recommend shop.fastrec -u 7") and " b " in run("recommend shop.fastrec -u 007")
    assert f"{fr.load('shop.fastrec').predict('7', 'b')[0]:.4f}" in run("predict shop.fastrec pairs.csv")


def test_tags_rules_and_communities(run, planted, planted_tags):
    model = fr.ATRecom().fit(planted_tags[0])
    assert model.recommend(3, 1)["tag"][0] in run("tags tags.csv -u 3 -n 1")
    assert model.suggest(["drama-1"], 1, item=4)["tag"][0] in run("tags tags.csv -t drama-1 -i 4 -n 1")
    Path("baskets.txt").write_text("tea jam\ntea jam\ntea\n")
    assert run("rules baskets.txt --min-confidence 0.9").splitlines()[-1].split() == [
        "jam",
        "tea",
        "0.6667",
        "1.0000",
        "1.0000",
    ]
    assert "FrequentItemsets" in run("rules tags.csv --window 50D --min-count 20 --itemsets")
    assert str(fr.link_communities(planted[0])) in run("communities ratings.csv --plot curve.svg")
    assert "partition density" in Path("curve.svg").read_text()


def test_tune_and_scale(run):
    assert run("tune ratings.csv -g n_epochs=1,20 --save best.fastrec").splitlines()[1].split()[0] == "20"
    assert fr.load("best.fastrec").n_epochs == 20
    printed = run("scale ratings.csv -m popular --fraction 0.5 --fraction 1 --plot scale.png")
    assert printed.count(" ok") == 2 and "exponents" in printed


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("compare missing.csv", "no file missing.csv"),
        ("compare ml100k", "neither a file nor"),
        ("compare -m lfn", "Did you mean 'lfm'"),
        ("compare -m lfm,n_factors=many", "n_factors must be"),
        ("compare -m lfm -m atrecom", "run them apart"),
        ("compare --folds zero", "--folds"),
        ("compare -o out.xlsx", ".csv"),
        ("compare ratings.csv -o ratings.csv", "also an input"),
        ("compare ratings.csv --user-column who", "--user-column"),
        ("compare lfm.fastrec", "--encoding"),
        ("fit ratings.csv -o nowhere/model", "no folder"),
        ("fit ratings.csv -m lfm,learning_rate=9 -o model", "diverged"),
        ("recommend ratings.csv", "not a fastrec model"),
        ("recommend lfm.fastrec -u ann", "ids are integers"),
        ("recommend lfm.fastrec -u 9999 --unknown raise", "Unknown user 9999"),
        ("predict lfm.fastrec", "Give either"),
        ("rules synthetic --min-support 7", "min_support must be"),
        ("tune ratings.csv -g n_factor=1", "Did you mean 'n_factors'"),
        ("frobnicate", "No such command"),
    ],
)
def test_a_mistake_is_one_line(line, cause, run):
    message = run(line, fails=True)
    assert cause in message and message.count("\n") == 1


def test_a_users_text_is_not_taken_for_an_option(run):
    Path("shop.csv").write_text("user,item\nann,tea\nbob,jam\n")
    run("fit shop.csv -o shop.fastrec")
    assert "Unknown user 'sep=True'" in run("recommend shop.fastrec -u sep=True --unknown raise", fails=True)
    assert "lower --relevant" in run("compare ratings.csv -m popular --relevant 9", fails=True)


def test_a_file_that_ends_early_is_not_taken_for_ctrl_c(run, monkeypatch):
    def fail(*_):
        raise EOFError("Ran out of input")

    monkeypatch.setattr(fr.LFM, "_score_users", fail)
    assert "Ran out of input" in run("recommend lfm.fastrec", fails=True)


def test_splits_by_time_and_test_files(run, planted):
    train, test = fr.split.by_time(planted[0])
    fr.write_table(train.to_frame(), "early.csv")
    fr.write_table(test.to_frame(), "late.csv")
    model = fr.ItemKNN().fit(train)
    model.save("early.fastrec")
    fr.write_table(model.recommend(test.users), "lists.csv")
    expected = f"{fr.evaluate(model, test)['ndcg']:.4f}"
    for line in (
        "compare ratings.csv -m itemknn --split time",
        "compare early.csv -m itemknn --test late.csv",
        "tune ratings.csv -m itemknn -g n_neighbors=200 --split time",
        "tune early.csv -m itemknn -g n_neighbors=200 --test late.csv",
        "evaluate ratings.csv -m itemknn --split time",
        "evaluate early.fastrec --test late.csv",
        "evaluate early.csv late.csv --lists lists.csv",
    ):
        assert expected in (printed := run(line)) and "random" not in printed, line
    assert "mrr@5" in run("evaluate early.fastrec late.csv -n 5 -n 10 --metric mrr --include-seen")
    assert "a random fifth" in (printed := run("compare ratings.csv -m popular")) and "--split time" in printed
    assert "give one" in run("compare ratings.csv --split time --folds 3", fails=True)
    assert "also an input" in run("compare early.csv --test late.csv -o late.csv", fails=True)


def test_a_test_file_whose_string_ids_look_like_numbers(run):
    Path("train.csv").write_text("user,item\n1,10\n1,A\n2,10\nx,7\n2,7\n3,A\n")
    Path("test.csv").write_text("user,item\n1,7\n")
    assert "1.0000" in run("evaluate train.csv test.csv -m popular --metric mrr")


def test_ids_that_a_pipe_cannot_encode(tmp_path):
    fr.Popular().fit({"user": [1, 2], "item": ["茶", "jam"]}).save(tmp_path / "model")
    program = (
        f"import sys; sys.argv[1:] = ['recommend', {str(tmp_path / 'model')!r}]; from fastrec.cli import run; run()"
    )
    assert r"\u8336" in python(program, PYTHONIOENCODING="cp1252").stdout


def test_a_raw_order_export_in_one_command(run, real):
    options = "--item-column StockCode --rating-column none --missing drop --split time -m popular -m itemknn"
    printed = run(f"compare {real('online-retail/online-retail.csv.gz')} {options}")
    assert "4,372 users" in printed and "last fifth of the events" in printed and "itemknn" in printed
