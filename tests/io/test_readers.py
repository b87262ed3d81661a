import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastrec as fr

EXPECTED = [[1, 10, 4.5], [1, 20, 3.0], [2, 10, -1.0]]
FORMS = {
    "comma": "user,item,rating\n1,10,4.5\n1,20,3\n2,10,-1\n",
    "no header, no last newline": "1\t10\t4.5\n1\t20\t3\n2\t10\t-1",
    "colons": "1::10::4.5\n1::20::3\n2::10::-1\n",
    "colons and a blank line": "1::10::4.5\n\n1::20::3\n2::10::-1\n",
    "bars": "1|10|4.5\n1|20|3\n2|10|-1\n",
    "spaces": "  1   10  4.5 \n1 20 3\n\n 2  10 -1\n",
    "padded": "user, item, rating\n1, 10, 4.5\n1, 20, 3\n2, 10, -1\n",
    "decimal commas": "User;Item;Rating\n1;10;4,5\n1;20;3\n2;10;-1\n",
    "decimal commas, no header": "1;10;4,5\n1;20;3,0\n2;10;-1,0\n",
    "quoted decimal commas": 'user,item,rating\n1,10,"4,5"\n1,20,3\n2,10,-1\n',
    "reordered": 'Note,STARS,Product ID,customer_id\n"a, b",4.5,10,1\n"two\nlines",3,20,1\n,-1,10,2\n',
    "title": "Ratings, March 2024\n\nuser,item,rating\n1,10,4.5\n1,20,3\n2,10,-1\n",
    "title, no header": "Export\n1,10,4.5\n1,20,3\n2,10,-1\n",
    "spreadsheet": "\ufeffExport;;\r\n;;\r\nuser;item;rating\r\n1;10;4.5\r\n;;\r\n1;20;3\r\n2;10;-1\r\n;;\r\n",
    "all quoted": '"user","item","rating"\n"1","10","4.5"\n"1","20","3"\n"2","10","-1"\n',
    "old mac": "user,item,rating\r1,10,4.5\r1,20,3\r2,10,-1\r",
    "index column": ",user,item,rating\n0,1,10,4.5\n1,1,20,3\n2,2,10,-1\n",
    "exponents": "1,10,45e-1\n1,20,+3.\n2,10,-1.0\n",
}


def rows(table):
    return table.to_frame().astype(object).to_numpy().tolist()


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(form, write):
    assert rows(fr.read_ratings(write(FORMS[form]))) == EXPECTED
    assert rows(fr.read_ratings(write(gzip.compress(FORMS[form].encode()), "data.csv.gz"))) == EXPECTED


@pytest.mark.parametrize("odd", ["007", "NA", "null", "Zoë", "+7", "0x10", "-0", "1.5", "-07", "1e3"])
def test_one_odd_id_makes_the_column_text(odd, write):
    numbers = "".join(f"{user},1,3\n" for user in range(40_000))
    assert {odd, "7"} <= set(fr.read_ratings(write(f"{numbers}{odd},1,3\n")).users)


def test_integer_ids(write):
    path = write(f"user,item\n{10**25},-4\n3,{2**63 - 1}\n")
    assert rows(fr.read_ratings(path)) == [[3, 2**63 - 1, 1], [10**25, -4, 1]]
    assert fr.read_ratings(path, ids="string").users.tolist() == [str(10**25), "3"]


@given(
    st.lists(
        st.tuples(st.integers(-(10**18) + 1, 10**18 - 1), st.integers(0, 99), st.decimals(-99, 99, places=3)),
        min_size=1,
        unique_by=lambda row: row[:2],
    ),
    st.sampled_from([",", "\t", "::", " "]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_plain_numbers_read_as_python_reads_them(write, table, separator, ending):
    path = write(ending.join(separator.join(map(str, row)) for row in table))
    assert rows(fr.read_ratings(path)) == sorted([u, i, np.float32(r)] for u, i, r in table)


def test_lines_across_the_blocks_of_the_parser(write):
    frame = fr.datasets.synthetic().to_frame()
    assert fr.read_ratings(write(frame.to_csv(index=False))).to_frame().equals(frame)


@pytest.mark.parametrize(
    "dates",
    [
        ("2024-02-01", "2024-01-31"),
        ("2024-02-01T01:00:00+01:00", "2024-01-31 00:00"),
        ("01/02/2024", "31/01/2024"),
        ("2/1/2024", "1/31/2024"),
        ("01.02.2024", "31.01.2024"),
        ("1 Feb 2024", "31-Jan-2024"),
        ('"February 1, 2024"', '"January 31, 2024"'),
        ("2024/02/01", "2024/01/31"),
    ],
)
def test_dates(dates, write):
    times = fr.read_ratings(write(f"1,1,5,{dates[0]}\n2,1,5,{dates[1]}\n")).to_frame()["time"]
    assert times.tolist() == [pd.Timestamp("2024-02-01"), pd.Timestamp("2024-01-31")]


def test_clicks_with_times_have_no_ratings(write):
    clicks = fr.read_ratings(write("1,10,1700000000\n2,10,1700000500\n"))
    assert clicks.is_implicit and clicks.times.tolist() == [1_700_000_000, 1_700_000_500]


@pytest.mark.parametrize(
    ("content", "cause", "remedy"),
    [
        ("1,1,5,01/02/2024\n", "dayfirst=", {"dayfirst": True}),
        ("1;1;1,234\n2;1;5\n", "decimal=", {"decimal": ","}),
        ("1;1;1.234\n2;1;5\n", "decimal=", {"decimal": ","}),
        ("user,item\nZoë,1\n".encode("cp1252"), "encoding=", {"encoding": "cp1252"}),
        (b"user,item\n" + b"a,1\n" * 20_000 + b"\xe9,1\n", "encoding=", {"encoding": "cp1252"}),
        ("user,item\n1,2\n".encode("utf-16"), "encoding=", {"encoding": "utf-16"}),
        ("wer,was\nann,tea\nbob,jam\n", "header=", {"header": False}),
        ("wer,was,note\n1,2,3\n", "user=", {"user": "wer", "item": "was", "rating": "note"}),
        ("1~2~3\n", "sep=", {"sep": "~"}),
        ("user,item,time\n1,2,soon\n", "'soon' in line 2 is not a date", {"time": False}),
        ("1,1,5,13/01/2024\n2,1,5,01/13/2024\n", "mix", {"time": False}),
        ("user,item,rating\n1,2,3\n2,2,\n", "rating is missing in line 3", {"missing": "drop"}),
        ("user,item,rating\n1,2,3\n2,2,good\n", "line 3 is 'good'", {"rating": False}),
        ("user,item,rating\n1,2,3\n2,2\n", "Line 3, '2,2', does not have 3 fields", None),
        ("user,item,rating\n1,2,3\n2,2,4,5\n", "does not have 3 fields", None),
        ("1,2\n2,3,4\n3,3,4\n", "Line 2.*layout='lists'", {"layout": "lists"}),
        ("user,item,rating\n1,2,3\n,2,3\n", "user id is missing in line 3", {"missing": "drop"}),
        ('user,item\n1,"tea\n2,jam\n3,gin\n', "quote", None),
        ('user,item,rating,note\n1,1,5,fine\n1,2,4,"so so\n2,1,3,bad\n', "quote", None),
        ("user,item,rating\n", "empty", None),
        ("", "empty", None),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "",
)
@pytest.mark.filterwarnings("ignore:.*rows repeat", "ignore:Dropped")
def test_refusals_name_the_cause_and_the_remedy_works(content, cause, remedy, write):
    with pytest.raises(ValueError, match=rf"^data\.csv: .*{cause}") as refusal:
        fr.read_ratings(write(content))
    assert "\n" not in str(refusal.value)
    assert remedy is None or len(fr.read_ratings(write(content), **remedy))


def test_parquet_and_arff(write):
    frame = pd.DataFrame(EXPECTED, columns=["user", "item", "rating"])
    assert rows(fr.read_ratings(write(frame.to_parquet(), "data.parquet"))) == EXPECTED
    header = (
        "@RELATION r\n@ATTRIBUTE UserId NUMERIC\n"
        + "@ATTRIBUTE 'Rate x'\tNUMERIC\n" * 2
        + "@ATTRIBUTE 'Date x' STRING\n" * 2
    )
    ratings = fr.read_ratings(write(header + "\n@DATA\n{0 7, 2 5, 4 2004-09-15}\n{0 8}\n", "data.arff"))
    assert rows(ratings) == [[7, 2, 5, pd.Timestamp("2004-09-15")]]


def test_attribute_files(write):
    items = write("Catalogue\nitem;title;genres;price;zip\n10;NA;a|b;1,5;01234\n20;Up;b;;99999\n", "items.csv")
    frame = fr.read_ratings(write(FORMS["comma"]), item_attributes=items).item_attributes
    assert frame.loc[10].tolist() == ["NA", ["a", "b"], 1.5, "01234"] and np.isnan(frame.loc[20, "price"])


@pytest.mark.parametrize(
    "content",
    [
        "userId,movieId,tag,timestamp\n1,7,a b,1700000000\n1,7,x:y,1700000000\n",
        "1::7::a b::1700000000000\n1::7::x:y::1700000000000\n",
        "Tag;Date;User;Item\na b;2023-11-14;1;7\nx:y;2023-11-14;1;7\n",
        '"1";"7";"1700000000";"a b,x:y";""\n',
        "".join(f"7|{'ab' * 16}|2023-11-14 02:25:05.37+00|{tag}\n" for tag in ("a b", "no-tag", "x:y")),
    ],
)
def test_tag_files(content, write):
    tags = fr.read_tags(write(content))
    assert tags.to_frame()[["item", "tag"]].to_numpy().tolist() == [[7, "a b"], [7, "x:y"]]
    assert fr.split.is_before(tags.times, "2023-11-15") and not fr.split.is_before(tags.times, "2023-11-14")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("3 1 2 \n\n2\n", [[1, 2, 3], [2]]),
        ("\ufeffwhole milk,jam,\r\ntea,,\r\n", [["jam", "whole milk"], ["tea"]]),
        ('"a,b";007\nNA\n', [["007", "a,b"], ["NA"]]),
        ("Sales\norder_id,product,qty\n1,tea,2\n2,jam,1\n1,jam,1\n", [["jam", "tea"], ["jam"]]),
    ],
)
def test_basket_files(content, expected, write):
    assert list(fr.read_baskets(write(content))) == expected


@pytest.mark.parametrize("income", ['"1,200.5"', '"1.200,5"', '"1\u00a0200,5"', "1.2005e3", "$1200.5", "１２００.５"])
def test_grouped_digits(income, write):
    assert fr.read_attributes(write(f"id,income\n1,{income}\n2,7\n"))["income"].tolist() == [1200.5, 7]


@pytest.mark.parametrize("day", [45_322, 20_240_131])
def test_dates_written_as_numbers_are_not_taken_for_seconds(day, write):
    with pytest.raises(ValueError, match="look like dates"), pytest.warns(UserWarning, match="look like dates"):
        fr.read_tags(write(f"1,7,jazz,{day}\n")).baskets("50D")


def test_tags_that_begin_or_end_with_a_colon(write):
    assert fr.read_tags(write("1::7::ok::5\n1::7:::)::5\n1::7::see:::5\n")).tags.tolist() == [":)", "ok", "see:"]


def test_a_title_over_named_baskets(write):
    path = write("Till report\n# March\ntea,jam\ntea\n")
    with pytest.raises(ValueError, match="header="):
        fr.read_baskets(path)
    assert list(fr.read_baskets(path, header=True)) == [["jam", "tea"], ["tea"]]


def test_a_heading_over_baskets_is_not_taken_for_one(write):
    for content in ("My baskets\n1 2\n2 3\n2\n", "item1,item2\n1,2\n2,3\n2,\n"):
        with pytest.raises(ValueError, match="header="):
            fr.read_baskets(write(content))
        assert list(fr.read_baskets(write(content), header=True)) == [[1, 2], [2, 3], [2]]


PIECES = [
    *'019.,;|\t \n\r"-:{}eé\0',
    "::",
    "user,item,rating\n",
    "1,2,3\n",
    "2024-01-31",
    "@DATA\n",
    "@ATTRIBUTE a NUMERIC\n",
]


@pytest.mark.parametrize("reader", [fr.read_ratings, fr.read_tags, fr.read_baskets, fr.read_attributes])
@settings(max_examples=250)
@given(
    st.lists(st.sampled_from(PIECES), max_size=25),
    st.sampled_from(["data.csv"] * 8 + ["data.arff", "data.gz", "data.json"]),
    st.sampled_from([None, None, "long", "lists", "wide", "categories"]),
    st.sampled_from([None, None, True, False]),
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_any_text_is_read_or_refused_by_name(write, reader, pieces, name, layout, header):
    try:
        assert len(reader(write("".join(pieces), name), layout=layout, header=header)) > 0
    except ValueError as error:
        assert str(error).startswith(name) and "\n" not in str(error)


@pytest.mark.parametrize("last", ["7", "007"])
def test_a_long_file_of_lists_with_blank_stretches(last, tmp_path):
    (path := tmp_path / "lists.txt").write_text("1 2 3\n" * 90_000 + "\n" * 400_000 + f"5 {last}\n")
    baskets = list(fr.read_baskets(path, layout="lists", header=False, basket=False))
    assert len(baskets) == 90_001 and set(baskets[-1]) == ({5, 7} if last == "7" else {"5", "007"})
