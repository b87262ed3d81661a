"""Files as real systems export them: each is read rightly, or the error names the option that does."""

import bz2
import decimal
import gzip

import pandas as pd
import pytest

import fastrec as fr
from fastrec._messages import Option, message_of
from fastrec.io.model_inputs import read_pairs

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
TWO = [["ann", "tea", 5], ["bob", "jam", 4]]


def rows(table):
    return table.to_frame().astype(object).to_numpy().tolist()


def answered(reader, path, cause, *answers, **options):
    """What is read once each error in turn has been given an answer, which it must have offered."""
    for answer in answers:
        with pytest.raises(ValueError, match=cause) as refusal:
            reader(path, **options)
        offered = [part for part in message_of(refusal.value).parts if isinstance(part, Option)]
        assert "\n" not in str(refusal.value)
        assert all(Option(name, value) in offered or Option(name) in offered for name, value in answer.items())
        options, cause = options | answer, None
    return reader(path, **options)


@pytest.mark.parametrize("above", ["cy,gin,1\n", "7,8,1\n", "Title\ncy,gin,1\ndi,rum,2\n"])
def test_a_title_never_has_the_shape_of_the_table(above, write):
    path = write(f"{above}user,item,rating\nann,tea,5\nbob,jam,4\n")
    assert rows(answered(fr.read_ratings, path, "looks like data", {"header": True})) == TWO


@pytest.mark.parametrize("again", ["user,item,rating", "\ufeffUser,Item,Rating", '"user","item","rating"'])
def test_joined_exports(again, write):
    assert rows(fr.read_ratings(write(f"user,item,rating\n1,7,5\n{again}\n2,8,4\n"))) == [[1, 7, 5], [2, 8, 4]]
    with pytest.raises(ValueError, match="line 5 is 'bad'"):
        fr.read_ratings(write(f"user,item,rating\n1,7,5\n{again}\n\n2,8,bad\n"))
    with pytest.raises(ValueError, match="line 3, in another order"):
        fr.read_ratings(write("user,item\n1,7\nitem,user\n8,2\n"))


@pytest.mark.parametrize("names", ["Date,Time", "order_date,order_time"])
def test_a_date_and_a_time_of_day(names, write):
    path = write(f"{names},Customer,Item\n2024-01-05,18:00:00,ann,tea\n2024-03-09,9:30,ann,jam\n")
    expected = pd.to_datetime(["2024-01-05 18:00", "2024-03-09 09:30"]).tolist()
    assert fr.read_ratings(path).events()["time"].tolist() == expected
    assert fr.Ratings(pd.read_csv(path, parse_dates=[0])).events()["time"].tolist() == expected


@pytest.mark.parametrize(
    "text",
    [
        "13/01/2024 00:30:00 +0100",
        "1/12/24 6:30 PM -05:00",
        "1/13/2024 12:30 am +01",
        "Sat Jan 13 2024 00:30:00 GMT+0100 (CET)",
        "Sat Jan 13 00:30:00 +0100 2024",
        "Sat, 13 Jan 2024 05:00:00 +0530",
        "2024-01-12 23:30:00 UTC",
        "2024-01-13T00:30:00.000+01:00",
        "January 12th, 2024 at 11:30 pm",
        "20240112T233000Z",
    ],
)
def test_zones(text, write):
    path = write(f'user,item,date\n1,1,"{text}"\n')
    times = fr.read_ratings(path, dayfirst=False if text.startswith("1/12") else None).events()["time"]
    assert times.tolist() == [pd.Timestamp("2024-01-12 23:30")]


@pytest.mark.parametrize("text", ["2024-01-12 18:30 EST", "Jan 12 2024 18:30 CET", "18:30:00", "Jan 12", "today"])
def test_nothing_is_filled_into_a_time(text, write):
    path = write(f"user,item,time\n1,1,2024-01-01\n\n1,2,{text}\n")
    assert answered(fr.read_ratings, path, "line 4 is not a date", {"time": False}).times is None


@pytest.mark.parametrize(
    ("text", "dayfirst", "expected"),
    [
        ("01/02/2024 00:30:00 +0100", True, "2024-01-31 23:30"),
        ("24-01-31", False, "2024-01-31"),
        ("31.01.24", True, "2024-01-31"),
    ],
)
def test_dates_with_two_readings(text, dayfirst, expected, write):
    frame = pd.DataFrame({"user": [1], "item": [1], "date": [text]})
    sources = write(frame.to_csv(index=False)), write(frame.to_parquet(), "data.parquet")
    for reader, source in [(fr.Ratings, frame), *((fr.read_ratings, path) for path in sources)]:
        assert answered(reader, source, "ambiguous", {"dayfirst": dayfirst}).times[0] == pd.Timestamp(expected)


def test_ids_that_a_frame_wrote_as_floats(write):
    path = write("CustomerID,item\n101.0,tea\n102.0,tea\n101,jam\n")
    ratings, as_text = fr.read_ratings(path), fr.read_ratings(path, ids="string")
    assert ratings.users.tolist() == [101, 102] and as_text.users.tolist() == ["101", "101.0", "102.0"]
    assert read_pairs(path, as_text.user_ids, ratings.item_ids)["user"].tolist() == ["101.0", "102.0", "101"]
    assert read_pairs(path, ratings.user_ids, ratings.item_ids)["user"].tolist() == [101, 102, 101]


def test_an_id_column_wins_over_a_name_and_equals_are_asked_about(write):
    body = "\n1,t1,The Owls,3\n2,t2,The Owls,9\n"
    ratings = fr.read_ratings(write("user_id,track_id,artist_name,plays" + body))
    assert ratings.items.tolist() == ["t1", "t2"]
    assert ratings.column_names == {"user": "user_id", "item": "track_id", "rating": "plays"}
    for track, artist in ("track_id", "artist_id"), ("track", "artist"):
        assert (
            answered(fr.read_ratings, write(f"user,{track},{artist},plays{body}"), "Both", {"item": track}).n_items == 2
        )


def test_columns_without_a_header_keep_their_places(write):
    clicks = fr.read_ratings(write("1,7,5,1700000000\n"), rating=False)
    assert rows(clicks) == [[1, 7, 1, 1_700_000_000]] and clicks.column_names == {}
    assert fr.read_ratings(write("1,7,5\n"), rating=False).times is None
    assert rows(answered(fr.read_ratings, write("1,7,5,9,x\n"), "5 fields", {"layout": "long"})) == [[1, 7, 5, 9]]


def test_a_matrix(write):
    ratings = answered(fr.read_ratings, write("5,3,0,1,4,2\n4,0,0,1,3,3\n1,1,0,5,2,4\n"), "Line 1", {"layout": "wide"})
    assert len(ratings) == 14 and rows(ratings)[:3] == [[0, 0, 5], [0, 1, 3], [0, 3, 1]]
    assert rows(fr.read_ratings(write(",tea,jam\nann,5,\nbob,0,4\n"), layout="wide"))[1:] == [TWO[1], ["bob", "tea", 0]]
    path = write("10,20,30\n1,5,0\n2,0,4\n3,3,0\n")
    read = answered(fr.read_ratings, path, "first", {"header": True}, {"user": 0}, layout="wide")
    assert rows(read) == [[1, 20, 5], [2, 30, 4], [3, 20, 3]]


def test_a_line_for_each_user(write):
    ratings = answered(fr.read_ratings, write("0 7 6 7\n1 5 9\n2\n3 6\n"), "Line 2", {"layout": "lists"})
    assert ratings.is_implicit and ratings.users.tolist() == [0, 1, 3]
    assert ratings.events()[["item", "time"]].to_numpy().tolist() == [[7, 0], [6, 1], [7, 2], [5, 0], [9, 1], [6, 0]]
    assert rows(fr.read_ratings(write("u1,7,8\nu2,7\n"), layout="lists", time=False))[2] == ["u2", 7, 1]
    assert len(answered(fr.read_ratings, write("1\t7 8\n2\t7 9\n"), "one item", {"sep": " "}, layout="lists")) == 4
    with pytest.raises(ValueError, match="Line 3 is a second one for the user 1"):
        fr.read_ratings(write("1 7 5\n\n1 8 4\n"), layout="lists")


@pytest.mark.parametrize("name", ["reviews.jsonl", "reviews.json.gz", "reviews.txt"])
def test_json_lines(name, write):
    text = (
        b'{"overall": 5.0, "reviewerID": "ann", "asin": "tea", "text": "a, b"}\n\n'
        b'{"overall": 4, "reviewerID": "bob", "asin": "jam", "votes": [1, 2]}\n'
    )
    path = write(gzip.compress(text) if name.endswith("gz") else text, name)
    assert rows(fr.read_ratings(path, rating="overall")) == TWO
    with pytest.warns(UserWarning, match="rating='overall'"):
        fr.read_ratings(path)
    with pytest.raises(ValueError, match="item id is missing in line 4"):
        fr.read_ratings(write(text + b'{"reviewerID": "cy"}\n', "more.jsonl"), rating=False)
    with pytest.raises(ValueError, match=r"Line 4, .* is not one JSON object"):
        fr.read_ratings(write(text + b'{"asin": "gin",}\n', "more.jsonl"))
    assert len(answered(fr.read_ratings, write('{"who": 1, "item": 2}', "odd.jsonl"), "no user", {"user": "who"})) == 1


def test_parquet_as_other_tools_write_it(write, tmp_path):
    frame = pd.DataFrame({"user": [1, 2], "item": [7, 8], "rating": [5.0, 4.0], "time": [0, 1]})
    expected = frame.to_numpy().tolist()
    for index in ("time", "rating", ["user", "item"]):
        assert rows(fr.read_ratings(write(frame.set_index(index).to_parquet(), "data.parquet"))) == expected
    decimals = frame.assign(user=[decimal.Decimal(1), decimal.Decimal("2.00")])
    assert rows(fr.read_ratings(write(decimals.to_parquet(), "data.parquet"))) == expected
    with pytest.raises(ValueError, match="no Parquet parts"):
        fr.read_ratings(tmp_path)
    frame.to_parquet(tmp_path, partition_cols=["user"], index=False)
    (tmp_path / "_SUCCESS").touch()
    assert rows(fr.read_ratings(tmp_path)) == expected


def test_typed_headers_upper_case_endings_and_long_fields(write):
    text = "user_id:token\titem_id:token\trating:float\ttimestamp:float\n1\t7\t3\t1700000000\n"
    for name, pack in ("a.inter", bytes), ("A.CSV.GZ", gzip.compress), ("a.BZ2", bz2.compress):
        assert rows(fr.read_ratings(write(pack(text.encode()), name))) == [[1, 7, 3, 1_700_000_000]]
    for quote in ("", '"'):
        assert (
            rows(
                fr.read_ratings(
                    write(f"user,note,item,rating\nann,{quote}{'x ' * 1_250_000}{quote},tea,5\nbob,,jam,4\n")
                )
            )
            == TWO
        )
    items = fr.read_attributes(write("item_id:token\tyear:token\tclass:token_seq\tprice:float\n1\t1995\ta b\t2\n"))
    assert items.loc[1].to_dict() == {"year": "1995", "class": ["a", "b"], "price": 2}


@pytest.mark.parametrize("bad", [",gin,1", " ,gin,1", "3,,1", "3,gin,", "3,gin,NA", "Total,,9"])
def test_rows_that_lack_something(bad, write):
    path = write(f'Title\nuser,item,rating,note\n1,tea,5,"two\nlines"\n,,,\n\n{bad},\n2,jam,4,\n')
    with pytest.warns(UserWarning, match="Dropped 1 of 3 rows"):
        ratings = answered(fr.read_ratings, path, "missing in line 7", {"missing": "drop"})
    assert rows(ratings) == [[1, "tea", 5], [2, "jam", 4]]


def test_other_readers_drop_rows_too(write):
    path = write("order_id,user,item,tag\n1,1,7,jazz\n2,1,,live\n")
    for reader in (fr.read_tags, fr.read_baskets):
        with pytest.warns(UserWarning, match="Dropped 1 of 2 rows with no item id"):
            assert len(answered(reader, path, "line 3", {"missing": "drop"})) == 1


def test_hints_for_an_order_table(write):
    path = write("InvoiceNo,StockCode,Quantity,InvoiceDate,CustomerID\n536365,tea,6,2010-12-01 08:26:00,17850.0\n")
    with pytest.warns(UserWarning, match="Pass rating='Quantity'"):
        assert rows(fr.read_ratings(path)) == [[17850, "tea", 1, pd.Timestamp("2010-12-01 08:26")]]
    with pytest.warns(UserWarning, match="Pass time='ShipDate'"):
        fr.read_ratings(write("user,item,ShipDate\n1,2,2024-01-31\n"))


TEA = [["jam", "tea"], ["tea"], ["bun", "tea"]]
LISTS, HEADER = {"layout": "lists"}, {"header": True}


@pytest.mark.parametrize(
    ("content", "answers"),
    [
        (
            "InvoiceNo,StockCode,Quantity,Country\n1,tea,2,Peru\n1,jam,1,Peru\n2,tea,1,Peru\n3,tea,1,Peru\n3,bun,6,Peru\n",
            [],
        ),
        ("order_id,product\n1,tea\u00a0\n1,jam\n2,tea\n3,\u00a0tea\n3,bun\n", []),
        ("1::tea::5\n1::jam::3\n2::tea::4\n3::tea::4\n3::bun::4\n", [{"layout": "long"}]),
        (
            "Beleg;Ware\n1;tea\n1;jam\n2;tea\n3;tea\n3;bun\n",
            [{"layout": "long"}, {"basket": "Beleg"}, {"item": "Ware"}],
        ),
        ("tea,jam,bun\n1,1,0\n1,0,0\n1,0,1\n", []),
        (",tea,jam,bun\n0,True,True,False\n1,True,False,False\n2,True,False,True\n", []),
        ("order_id;tea;jam;bun\n7;1;1;\n8;1;;\n9;1;;1\n", []),
        ("tea,jam,bun\n2,1,0\n1,0,0\n3,0,1\n", [{"layout": "wide"}]),
        ("0,1\ntea,jam\ntea,\ntea,bun\n", [LISTS, HEADER]),
        ("Size,Item 1,Item 2\n2,tea,jam\n1,tea,\n2,tea,bun\n", [HEADER, LISTS | {"basket": 0}]),
        ("T1,tea,jam\nT2,tea\nT3,tea,bun\n", [LISTS | {"basket": 0}]),
        ('"tea,jam"\ntea\n"tea,bun"\n', []),
        ("# Exported: 2020-03-15\n# Source: till\ntea,jam\ntea\ntea,bun\n", [HEADER]),
        ("Till report, March\ntea,jam\ntea\ntea,bun\n", [HEADER]),
        ("tea,jam,\ntea\u00a0,,\n,,\ntea, bun,\n", []),
    ],
)
def test_baskets_as_a_person_sees_them(content, answers, write):
    assert [sorted(basket) for basket in answered(fr.read_baskets, write(content), None, *answers)] == TEA


def test_a_hard_space_is_a_space(write):
    assert fr.read_baskets(write("green\u00a0tea,jam\ngreen tea\n")).items.tolist() == ["green tea", "jam"]


def test_one_hot_with_a_header_as_advised(write):
    assert list(fr.read_baskets(write("tea,jam\n1,1\n1,0\n"), header=True)) == [["jam", "tea"], ["tea"]]


def test_categories(write):
    baskets = answered(
        fr.read_baskets, write("smoker,drinker\nyes,no\nno,yes\nyes,\n"), "Line 1", {"layout": "categories"}
    )
    assert list(baskets) == [["drinker=no", "smoker=yes"], ["drinker=yes", "smoker=no"], ["smoker=yes"]]


def test_lines_of_one_length_are_baskets_only_as_fimi_writes_them(write):
    assert len(fr.read_baskets(write("1 3 5 7 9 \n1 4 5 8 9 \n"))) == 2
    assert len(answered(fr.read_baskets, write("1 10 5 17 2\n1 11 3 18 2\n"), "table", LISTS)) == 2
    with pytest.raises(ValueError, match="Each list would be one item, such as 'tea,jam'"):
        fr.read_baskets(write('order,item\n1,"tea,jam"\n2,"tea,bun"\n'))


def test_a_basket_for_each_user_and_day(write):
    text = "user,date,item\n1,2024-01-05,tea\n2,2024-01-05,tea\n1,2024-01-06,tea\n1,2024-01-05,jam\n2,2024-01-05,bun\n"
    path = write(text)
    for source in (path, write(pd.read_csv(path, parse_dates=["date"]).to_parquet(), "data.parquet")):
        assert list(fr.read_baskets(source, basket=["user", "date"])) == TEA


@pytest.mark.parametrize(
    "text",
    [
        "show_id,name,kind,year\n1,Red Hill,Movie,1999\n2,Blue Lake,Series,2004\n",
        "show,name,kind\n1,Red Hill,Movie\n2,Blue Lake,Series\n",
        "game_id,artist,kind\n1,Red Hill,Movie\n2,Blue Lake,Series\n",
        "Catalogue,,\nkind,name,item\nMovie,Red Hill,1\nSeries,Blue Lake,2\n",
    ],
)
def test_the_ids_of_an_attribute_file(text, write):
    path, expected = write(text, "items.csv"), {1: "Movie", 2: "Series"}
    assert fr.read_attributes(path)["kind"].to_dict() == expected
    parquet = write(pd.read_csv(path, skiprows=int(text.startswith("Cat"))).to_parquet(), "items.parquet")
    for source in (path, parquet):
        assert (
            fr.read_ratings(write("user,item\n1,1\n"), item_attributes=source).item_attributes["kind"].to_dict()
            == expected
        )


@pytest.mark.parametrize("text", ["1,Red Book\n2,Blue Lake\n", "1,Movie\n2,Series\n", "1::A Song::x\n2::Up now::y\n"])
def test_a_value_is_not_taken_for_the_name_of_the_ids(text, write):
    assert fr.read_attributes(write(text)).index.tolist() == [1, 2]


def test_attributes_that_could_be_lists_or_numbers(write):
    path = write('item_id,genre,title\n1,"Drama, Comedy","Fly, The"\n2,"Drama, Crime",Up\n3,"Comedy, Crime",It\n')
    frame = answered(fr.read_attributes, path, "genre in line 2", {"types": {"genre": "list"}})
    assert frame.loc[1].tolist() == [["Drama", "Comedy"], "Fly, The"]
    path = write("user_id,income\n1,100.5\n2,#DIV/0!\n3,300\n")
    frame = answered(fr.read_attributes, path, "income in line 3 is '#DIV/0!'", {"types": {"income": "number"}})
    assert frame["income"].fillna(-1).tolist() == [100.5, -1, 300]
    assert fr.read_attributes(path, types={"income": "text"})["income"].tolist() == ["100.5", "#DIV/0!", "300"]


def test_a_total_below_attributes(write):
    path = write("id,price\n1,5\n２,6\nTotal,11\n")
    assert len(answered(fr.read_attributes, path, "line 4 is 'Total'", {"ids": "string"})) == 3


def test_online_retail(real):
    path = real("online-retail/online-retail.csv.gz")
    with pytest.warns(UserWarning, match="Dropped 135,080 of 541,909"):
        orders = fr.read_ratings(path, user="CustomerID", item="StockCode", rating=False, missing="drop")
    lines = pd.read_csv(path, usecols=["CustomerID", "StockCode", "InvoiceDate"], parse_dates=["InvoiceDate"]).dropna()
    is_later = lines["InvoiceDate"] >= "2011-11-09"
    for part, expected in zip(
        fr.split.by_time(orders, cutoff="2011-11-09"), (lines[~is_later], lines[is_later]), strict=True
    ):
        latest = expected.groupby(["CustomerID", "StockCode"])["InvoiceDate"].max()
        assert part.to_frame().set_index(["user", "item"])["time"].to_dict() == latest.to_dict()
    assert len(fr.read_baskets(path)) == 25_900


@pytest.mark.parametrize(
    ("name", "shape"),
    [("gowalla/train.txt", (29_858, 40_981, 810_128)), ("amazon-beauty/sequences.txt", (22_363, 12_101, 198_502))],
)
def test_published_lists(name, shape, real):
    ratings = answered(fr.read_ratings, real(name), "Line", LISTS)
    assert (ratings.n_users, ratings.n_items, len(ratings.events())) == shape


@pytest.mark.parametrize(("name", "size"), [("retail", 88_162), ("mushroom", 8_124), ("chess", 3_196)])
def test_fimi_needs_no_option(name, size, real):
    assert len(fr.read_baskets(real(f"fimi/{name}.dat"))) == size
