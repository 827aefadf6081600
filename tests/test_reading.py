"""A file as people save it gives the clean file's table, or an error that names the cause."""

import cProfile
import gzip
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal
from pyarrow.parquet import write_table

from covshift_nb.io import formats
from covshift_nb.io.tables import read_inputs
from covshift_nb.tables.cells import ReadOptions, parse_number, settle_spelling

generator = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "income": generator.normal(2000, 3000, 40).round(2),
        "town": generator.choice(["Zürich", "São Paulo", "New York, NY", "None"], 40),
        "joined": pd.date_range("2021-01-03", periods=40, freq="17D", unit="us"),
        "visits": generator.integers(900, 3000, 40).astype(float),
    }
)
CLEAN.loc[[3, 9], ["income", "visits"]] = np.nan
TEXT = CLEAN.to_csv(index=False, lineterminator="\n")
HEADER, *ROWS = TEXT.splitlines()


def csv(table=CLEAN, **keywords):
    return table.to_csv(index=False, lineterminator="\n", **keywords)


def continental(number):
    return f"{number:,.2f}".translate(str.maketrans(".,", ",."))


SPELLINGS = {
    "clean": TEXT,
    "byte-order mark": "\ufeff" + TEXT,
    "windows lines": TEXT.replace("\n", "\r\n"),
    "old mac lines": TEXT.replace("\n", "\r"),
    "tabs": csv(sep="\t"),
    "bars": csv(sep="|"),
    "semicolons": csv(sep=";"),
    "decimal commas": csv(sep=";", decimal=","),
    "quoted decimal commas": csv(decimal=","),
    "thousands points": csv(sep=";", float_format=continental),
    "thousands commas": csv(float_format="{:,.2f}".format),
    "currency": csv(float_format="${:,.2f}".format),
    "title": "Customers, 2024\n\n" + TEXT,
    "title over two lines": '"Customers\n2024",,,\n,,,\n' + TEXT,
    "empty rows": "\n".join([HEADER, "", *ROWS[:5], ",,,", "   ", *ROWS[5:], ",,,", ""]),
    "trailing separator": TEXT.replace("\n", ",\n"),
    "trailing separator below the header": "\n".join([HEADER, *(row + "," for row in ROWS)]),
    "space after the separator": TEXT.replace(",", ", ").replace(",  NY", ", NY"),
    "header case": "\n".join([HEADER.upper().replace(",", " , "), *ROWS]),
    "column order": csv(CLEAN.iloc[:, ::-1]),
    "index column": CLEAN.to_csv(),
    **{f"gap {word}": csv(na_rep=word) for word in ["NA", "n/a", "?", "-", "#N/A", "None", "."]},
    **{
        f"date {layout}": csv(date_format=layout)
        for layout in ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y", "%Y/%m/%d"]
    },
    "date with zone": csv(date_format="%Y-%m-%dT02:00:00+02:00"),
}


@pytest.fixture
def train(tmp_path):
    (tmp_path / "train.csv").write_text(TEXT, encoding="utf-8")
    return tmp_path / "train.csv"


def beside(train, content, name="target.csv"):
    train.with_name(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return train.with_name(name)


def assert_clean(table):
    # pandas 2 and 3 give a workbook's dates different units.
    assert table["joined"].dtype.kind == "M"
    types = {"town": str, "joined": "datetime64[us]"}
    assert_frame_equal(table.astype(types), CLEAN.astype(types), check_exact=True)


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings_give_the_clean_table(train, name):
    assert_clean(read_inputs(train, beside(train, SPELLINGS[name])).X_target)


@pytest.mark.parametrize("name", ["t.csv.gz", "t.csv.bz2", "t.csv.xz", "t.zip", "t.xlsx", "t.pq"])
def test_formats_give_the_clean_table(train, name):
    write = {"t.xlsx": CLEAN.to_excel, "t.pq": CLEAN.to_parquet}.get(name, CLEAN.to_csv)
    write(train.with_name(name), index=False)
    assert_clean(read_inputs(train, train.with_name(name)).X_target)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_named_and_then_read(train, encoding):
    target = beside(train, TEXT.encode(encoding))
    with pytest.raises(ValueError, match=rf"target\.csv.*--encoding {encoding}"):
        read_inputs(train, target)
    assert_clean(read_inputs(train, target, target_options=ReadOptions(encoding)).X_target)


REFUSED = {
    "is empty": "",
    "header but no rows": HEADER,
    "row 42 is a total": TEXT + "Total,,,12\n",
    "row 42 has 1 of 4": TEXT + "Source: our books\n",
    "row 41 has 3 of 4": TEXT[:-9],
    "row 42 has more values": TEXT + "1,New York, NY,2021-01-01,5\n",
    "row 2 has 'EUR'": "\n".join([HEADER, "EUR,,,", *ROWS]),
    "row 41 opens a quote": csv(CLEAN[["income", "joined", "visits", "town"]][:39])
    + '1,,1,"a\n'
    + "1,,1,b\n",
    "fewer names": "\n".join([HEADER, *(f"r,{row}" for row in ROWS)]),
    "several columns are named 'town'": TEXT.replace("visits", "town"),
    "no column 'town'": csv(CLEAN[["income"]]),
    "no column 'income'": "\n".join(ROWS),
    "holds dates in the other table, but none here": csv(CLEAN.assign(joined=44000)),
    "--date-order": csv(CLEAN.assign(joined="03/04/2021")),
    "day first and others": csv(CLEAN.assign(joined=["13/04/2021", "04/13/2021"] * 20)),
    "--decimal": csv(CLEAN.assign(income="25.234", visits=1), sep=";"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_unclear_files_are_refused_by_name_and_cause(train, cause):
    with pytest.raises(ValueError, match=rf"target\.csv: .*{cause}"):
        read_inputs(train, beside(train, REFUSED[cause]))


@pytest.mark.parametrize("name", ["t.csv.gz", "t.xz", "t.zip", "t.xlsx", "t.parquet", "t.svm"])
def test_damaged_files_are_named(train, name):
    with pytest.raises(ValueError, match=name):
        read_inputs(beside(train, gzip.compress(TEXT.encode())[:60], name))


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.zip", "t.xlsx", "t.parquet", "t.svm"])
def test_empty_files_are_called_empty(train, name):
    with pytest.raises(ValueError, match=f"{name}: it is empty"):
        read_inputs(beside(train, b"", name))


def test_workbooks_without_a_table_are_explained(train):
    with pytest.raises(ValueError, match=r"not a readable workbook.*\.csv"):
        read_inputs(beside(train, TEXT, "t.xlsx"))
    pd.DataFrame().to_excel(train.with_name("t.xlsx"))
    with pytest.raises(ValueError, match="it is empty"):
        read_inputs(train.with_name("t.xlsx"))


@pytest.mark.parametrize(
    ("categorical", "read"), [((), [7, 8]), (("y",), ["7", "8"])], ids=["numbers", "codes"]
)
def test_a_typed_label_with_a_gap_stays_whole(train, categorical, read):
    pd.DataFrame({"x": 1, "y": [7, None, 8]}).to_parquet(path := train.with_name("t.parquet"))
    inputs = read_inputs(path, label="y", options=ReadOptions(categorical=categorical))
    assert inputs.training_rows()[1].tolist() == read


def test_an_empty_label_is_named(train):
    with pytest.raises(ValueError, match="label column 'y' is empty"):
        read_inputs(beside(train, "y,x\n,1\nNA,2\n"), label="y")


def test_options_settle_unclear_files(train):
    path = beside(train, "a;b;zip\n1.234;03/04/2021;01234\n-999;05/04/2021;99501\n")
    options = ReadOptions(decimal=",", date_order="dmy", missing=("-999",), categorical=("ZIP",))
    X = read_inputs(path, options=options).X
    assert X.iloc[0].tolist() == [1234, pd.Timestamp("2021-04-03"), "01234"]
    assert np.isnan(X["a"][1])


def test_a_workbook_of_two_tables_needs_a_sheet(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "both.xlsx") as book:
        CLEAN[:20].to_excel(book, sheet_name="old", index=False)
        CLEAN.to_excel(book, sheet_name="new", index=False, startrow=3, startcol=2)
    with pytest.raises(ValueError, match="--sheet"):
        read_inputs(path)
    assert_clean(read_inputs(path, options=ReadOptions(sheet="new")).X)


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (["01", "2"], ["01", "2"]),
        (["-1", "+1"], [-1, 1]),
        (["TRUE", "TRUE", "true", "FALSE"], ["TRUE", "TRUE", "TRUE", "FALSE"]),
        (["a", "A", "None", "NA", ""], ["a", "A", "None"]),
        (["1.5", "n/a", "2"], [1.5, 2]),
    ],
)
def test_labels_keep_their_spelling(train, written, read):
    path = beside(train, "x,y\n" + "".join(f"1,{label}\n" for label in written))
    assert read_inputs(path, label="y").training_rows()[1].tolist() == read


def test_svmlight_files_agree_on_their_columns(train):
    paths = beside(train, "1 0:1 2:3\n", "a.svm"), beside(train, "0 2:3 5:1\n", "b.svm")
    inputs = read_inputs(*paths)
    assert inputs.X.toarray().tolist() == [[1, 0, 3, 0, 0, 0]]
    assert inputs.X_target.toarray().tolist() == [[0, 0, 3, 0, 0, 1]]


def test_the_size_limit_sees_through_compression(train, monkeypatch):
    monkeypatch.setattr(formats, "MAX_BYTES", 20_000)
    large = pd.DataFrame(np.zeros((5000, 3)), columns=list("abc"))
    large.to_csv(train.with_name("t.csv.gz"), index=False)
    large.to_parquet(train.with_name("t.parquet"))
    for name in ("t.zip", "t.xlsx"):
        with zipfile.ZipFile(train.with_name(name), "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("content", csv(large))
    for path in train.parent.glob("t.*"):
        assert path.stat().st_size < formats.MAX_BYTES
        with pytest.raises(ValueError, match="the limit"):
            read_inputs(path)


def test_formatted_numbers_read_back():
    for number in (generator.normal(size=200) * 10.0 ** generator.integers(-2, 9, 200)).round(2):
        assert parse_number(f"{number:,.2f}", ".") == number
        assert parse_number(continental(number), ",") == number
        assert parse_number(f"{number:.16e}", ".") == number


def read_pair(folder, first, second, **options):
    """The column x of two files with these contents."""
    paths = [
        beside(folder / "_", text, name) for text, name in [(first, "a.csv"), (second, "b.csv")]
    ]
    inputs = read_inputs(*paths, options=ReadOptions(**options))
    return inputs.X["x"].tolist(), inputs.X_target["x"].tolist()


def lines(separator, cells, other="7"):
    return f"x{separator}other\n" + "".join(
        f'"{cell}"{separator}"{other}"\n' for cell in cells.split()
    )


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (lines(",", "2.125 7.500", "1,5"), lines(",", "3.250"), ([2.125, 7.5], [3.25])),
        (lines("\t", "2.125 7.500"), lines("|", "3.250"), ([2.125, 7.5], [3.25])),
        (lines(",", "2.125 7.500"), lines(",", "2125 7500"), ([2.125, 7.5], [2125, 7500])),
        (lines(";", "2.125 7.500", "1,5"), lines(";", "3.25 6.5"), ([2.125, 7.5], [3.25, 6.5])),
        (lines(";", "2.125 7.500"), lines(";", "3,25 6,5"), ([2.125, 7.5], [3.25, 6.5])),
        (lines(";", "2.125 7.500"), lines(",", "3250.5 6500"), ([2125, 7500], [3250.5, 6500])),
        (lines(",", "2.5 7.25"), lines(",", "3,250 6,500"), ([2.5, 7.25], [3.25, 6.5])),
        (lines(",", "2,125 980"), lines(",", "3,250"), ([2125, 980], [3250])),
        (lines(";", "2.125e3"), lines(";", "3,250e3"), ([2125], [3250])),
    ],
)
def test_a_mark_is_settled_by_the_columns_own_cells(tmp_path, first, second, expected):
    assert read_pair(tmp_path, first, second) == expected


@pytest.mark.parametrize(
    "content",
    [
        lines(";", "2.125 7.500", "1,5"),
        lines(";", "2,125 7,500", "0.5"),
        lines("\t", "2.125 7.500", "1,5"),
        lines(",", "2.125 " + " ".join(map(str, range(900, 930)))),
    ],
)
def test_another_column_settles_no_mark(tmp_path, content):
    with pytest.raises(ValueError, match=r"a\.csv: column 'x'.*--decimal"):
        read_pair(tmp_path, content, content)
    assert read_pair(tmp_path, content, content, decimal=",")[0][0] in (2125, 2.125)


def test_dates_take_their_order_from_the_other_file(tmp_path):
    for known, month in [("25/12/2023", 5), ("12/25/2023", 2)]:
        first, _ = read_pair(tmp_path, lines(",", "02/05/2024"), lines(",", known))
        assert first[0].month == month


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("3 10", "3.0 10.0", "3 10 3 10"),
        ("03 10", "3.0 11.0", "3 10 3 11"),
        ("03 3 10", "3.0 10.0", "03 3 10 3 10"),
        ("03 10", "03 3", "03 10 03 3"),
        ("007 010", "007 011", "007 010 007 011"),
        ("1.1 1.2", "1.10 1.2", "1.1 1.2 1.10 1.2"),
        ("NA EU", "NA AS", "NA EU NA AS"),
        ("NA 1", "NA 2", "nan 1 nan 2"),
    ],
)
def test_codes_match_across_files_and_stay_apart_within_one(tmp_path, first, second, expected):
    read = read_pair(tmp_path, lines(",", first), lines(",", second), categorical=("x",))
    assert list(map(str, read[0] + read[1])) == expected.split()


def test_a_spelling_holds_no_cells_and_reads_later_rows():
    samples = [pd.Series(["01", "02", "secret"]), pd.Series([1.0, 2.0])]
    saved = pickle.dumps(settle_spelling(samples))
    assert b"secret" not in saved
    assert pickle.loads(saved)[0].read(pd.Series(["03", " new "])).tolist() == ["3", "new"]


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_long_integers_keep_their_digits(tmp_path, name):
    long = [2**62 + 1, None, 2**62 + 3]
    table = pa.table({"key": long, "serial": long, "x": pa.array([0.1, 2, 3], pa.float32())})
    write_table(table, tmp_path / "t.parquet")
    table.to_pandas(types_mapper=pd.ArrowDtype).to_csv(tmp_path / "t.csv", index=False)
    inputs = read_inputs(tmp_path / name, id_column="key")
    for values in (inputs.ids, inputs.X["serial"]):
        assert [int(value) for value in values.dropna()] == long[::2]
    assert inputs.X["x"].dtype == (np.float32 if name == "t.parquet" else float)


@pytest.mark.parametrize("keys", [range(40), range(80, 0, -2), [f"k{n}" for n in range(40)]])
@pytest.mark.parametrize("drop", [True, False])
def test_an_index_saved_in_parquet_is_one_column(train, keys, drop):
    CLEAN.assign(key=keys).set_index("key", drop=drop).to_parquet(path := train.with_name("t.pq"))
    inputs = read_inputs(path, id_column="key")
    assert inputs.ids.tolist() == list(keys)
    assert_clean(inputs.X)


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("blank_line", ["", "\n"])
def test_free_text_is_read_whole(train, separator, blank_line):
    reviews = [f'Said "no, {n}";\r\nthen | a; b,\n\nleft\t, "at once"\n' * 9 for n in range(40)]
    reviews[0] = reviews[30] = "long, " * 50_000
    header, body = csv(CLEAN.assign(review=reviews), sep=separator).split("\n", 1)
    options = ReadOptions(text=("Review",), number=("visits",))
    inputs = read_inputs(*[beside(train, f"{header}\n{blank_line}{body}")] * 2, options=options)
    assert inputs.X["review"].tolist() == [" ".join(review.split()) for review in reviews]
    assert_clean(inputs.X.drop(columns="review"))
    for X in (inputs.X, inputs.X_target):
        assert X.attrs["kinds"] == {"review": "text", "visits": "number"}


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.parquet"])
@pytest.mark.parametrize("column", list(CLEAN))
def test_a_column_that_is_empty_in_the_target_is_missing_values(train, name, column):
    write = {"t.csv": "to_csv", "t.xlsx": "to_excel", "t.parquet": "to_parquet"}[name]
    getattr(CLEAN.assign(**{column: None}), write)(train.with_name(name), index=False)
    inputs = read_inputs(train, train.with_name(name))
    assert inputs.X_target[column].isna().all() and len(inputs.X_target) == 40
    assert inputs.X_target[column].dtype == inputs.X[column].dtype


def test_a_blank_line_is_no_row_but_bare_separators_are(train):
    content = "\n".join([HEADER, "", ROWS[0], ",,,", "  ", "NA,,n/a,-", ROWS[1], ",,,", "", ""])
    inputs = read_inputs(train, beside(train, content))
    assert inputs.target_used.tolist() == [True, False, False, True, False]
    assert len(inputs.X_target) == 2 and "3 of 5 rows have only missing" in inputs.notes[0]


MEASURE = """
import pathlib, sys
from covshift_nb.io.tables import read_inputs
try:
    print(len(read_inputs(pathlib.Path(sys.argv[1])).X), "rows")
except ValueError as error:
    print(error)
print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


def stray_cell(path):
    CLEAN.to_excel(path, index=False)
    book = openpyxl.load_workbook(path)
    book.active["AZ900000"] = "  "
    book.save(path)


def endless_line(path):
    with gzip.open(path, "wb", compresslevel=1) as file:
        file.writelines([TEXT.encode() * 100, *[b"7" * 2**20] * 300])


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@pytest.mark.parametrize(
    ("name", "write", "outcome"),
    [("t.xlsx", stray_cell, "40 rows"), ("t.csv.gz", endless_line, "a line of over 8 MiB")],
)
def test_a_small_file_takes_little_memory(tmp_path, name, write, outcome):
    write(tmp_path / name)
    command = [sys.executable, "-c", MEASURE, tmp_path / name]
    said, kilobytes = subprocess.check_output(command, text=True).splitlines()
    assert outcome in said and int(kilobytes) < 500_000


@pytest.mark.filterwarnings("error")
def test_both_readers_of_workbooks_agree_and_give_no_notice(train):
    CLEAN.to_excel(train.with_name("plain.xlsx"), index=False)
    stray_cell(train.with_name("stray.xlsx"))
    inputs = read_inputs(train.with_name("plain.xlsx"), train.with_name("stray.xlsx"))
    assert_clean(inputs.X)
    assert_clean(inputs.X_target)


@pytest.mark.parametrize("layout", [{}, {"sep": ";", "decimal": ","}, {"na_rep": "NA"}])
def test_the_work_in_python_does_not_grow_with_a_file_of_numbers(train, layout):
    def count_calls(n_rows):
        table = pd.DataFrame(np.random.default_rng(0).normal(size=(n_rows, 2)), columns=["x", "y"])
        table = table.assign(n=range(n_rows), x=table["x"].mask(table.index % 500 == 99))
        path = beside(train, csv(table, **layout))
        with cProfile.Profile() as profile:
            read_inputs(path, path, label="y")
        return sum(entry.callcount for entry in profile.getstats())

    assert count_calls(30_000) < count_calls(10_000) + 5000


def test_a_training_column_that_the_target_lacks_is_left_out_and_named(train):
    inputs = read_inputs(train, beside(train, csv(CLEAN.drop(columns="town"))))
    assert list(inputs.X) == list(inputs.X_target) == ["income", "joined", "visits"]
    assert inputs.notes == ["Only in the training file, so not used: town."]
