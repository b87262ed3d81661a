import json
import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

import fastrec as fr
from fastrec.cli import cli, main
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


@pytest.fixture
def shop(run):
    lines = [f"{user},{item},2\n" for user in range(9) for item in "7ABCD"[user % 3 :][:3]]
    Path("orders.csv").write_text("Kunde,Artikel,Menge\n" + "".join(lines))
    Path("products.csv").write_text("Artikel,name,kind\n7,=1+1,x\nA,a\x1b[2J,x\nB,Bun,y\nC,,y\nD,Dill,y\n")
    columns = "--user-column Kunde --item-column Artikel --rating-column none"
    run(f"fit orders.csv {columns} --item-attributes products.csv -o shop")
    return fr.load("shop")


def test_titles_stay_text(run, shop):
    printed = run("recommend shop -u 2")
    assert r"a\x1b[2J" in printed and "\x1b" not in printed and "=1+1" in printed
    run("recommend shop -u 2 -o plain.csv")
    run("recommend shop -u 2 --titles -o titled.csv")
    assert "title" not in Path("plain.csv").read_text() and '"\'=1+1"' in Path("titled.csv").read_text()
    assert "Bun" in run("similar shop -i C") and "Bun" in run("explain shop -u 0 -i C")
    assert run("similar shop -u 0 -n 2").split()[5::4] == ["3", "6"]


@pytest.mark.parametrize(
    ("option", "text", "expected"),
    [
        ("--items", "7\n", {"items": ["7"]}),
        ("--items", "\ufeffArtikel\r\n7\r\n\r\nD\r\n", {"items": ["7", "D"]}),
        ("--items", "stock;sku\n5;7\n1;A\n", {"items": ["7", "A"]}),
        ("--items", "Kunde,Artikel\n2,7\n99,A\n99,B\n", {"items": {2: ["7"], 99: ["A", "B"]}}),
        ("--exclude A --exclude-file", "item\n7\n", {"exclude": ["7", "A"]}),
        ("--exclude-file", "item;reason\n", {}),
        ("--exclude-file", "", {}),
        ("--users", "Kunde\n", {"users": []}),
        ("--exclude-file", "user,item\n2,7\n", {"exclude": {2: ["7"]}}),
        (
            "--max-per kind=1 --diversity 0.5 --users",
            "2\n0\n",
            {"users": [2, 0], "max_per": {"kind": 1}, "diversity": 0.5},
        ),
    ],
)
def test_filters_from_files(option, text, expected, run, shop):
    Path("file").write_bytes(text.encode())
    run(f"recommend shop {option} file -o out.parquet")
    assert pd.read_parquet("out.parquet").equals(shop.recommend(**expected))


def test_filters_that_cannot_be_followed(run, shop):
    Path("file").write_text("7,3\n8,1\n")
    assert "needs a header" in run("recommend shop --items file", fails=True)
    assert "Did you mean 'kind'" in run("recommend shop --max-per kinds=1", fails=True)
    assert "also an input" in run("recommend shop --items products.csv -o products.csv", fails=True)


def test_update(run, shop):
    Path("today.csv").write_text("Kunde,Artikel,Menge\n50,7,1\n50,8,1\n")
    Path("new.csv").write_text("Artikel,name\n8,Egg\n")
    before = Path("shop").read_bytes()
    assert "no file" in run("update shop never.csv", fails=True) and Path("shop").read_bytes() == before
    assert "also an input" in run("update shop today.csv -o today.csv", fails=True)
    run("update shop today.csv --item-attributes new.csv")
    lists = fr.load("shop").recommend(50, exclude_seen=False, titles=True).set_index("item")["title"]
    assert lists[["8", "B"]].tolist() == ["Egg", "Bun"] and "7" not in fr.load("shop").top(50)[0]


def test_updates_of_one_file_take_turns(run):
    for user in range(1000, 1004):
        Path(f"{user}.csv").write_text(f"user,item,rating\n{user},1,4\n")
    with ThreadPoolExecutor(4) as pool:
        assert not any(
            pool.map(
                lambda user: cli.main(["update", "lfm.fastrec", f"{user}.csv"], standalone_mode=False),
                range(1000, 1004),
            )
        )
    assert fr.load("lfm.fastrec").users_[-4:].tolist() == [1000, 1001, 1002, 1003]


def test_rules_choose_their_support_or_say_what_to_lower(run, capsys):
    Path("baskets.txt").write_text("".join(f"a{n % 60} b{n % 60} c{n % 7}\n" for n in range(1260)))
    assert "(120 rules" in run("rules baskets.txt --layout lists") and "b3" in run(
        "rules baskets.txt --layout lists --cart a3"
    )
    assert "420 maximal sets" in run("rules baskets.txt --layout lists --kind maximal --min-count 2")
    for options, advice in {
        "--min-support 0.5": "lower --min-support",
        "--min-count 2 --min-lift 99": "is 60; lower --min-lift",
    }.items():
        assert (
            main(["rules", "baskets.txt", "--layout", "lists", *options.split()]) == 0
            and advice in capsys.readouterr().err
        )
    Path("baskets.txt").write_text("a b\na\na\nb\nb\n")
    assert main(["rules", "baskets.txt"]) == 0 and "0.333; lower --min-confidence" in capsys.readouterr().err
