"""A file as people save it gives the clean file's table, or an error that names the cause."""

import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from covshift_nb.io import formats
from covshift_nb.io.cells import ReadOptions, parse_number
from covshift_nb.io.tables import read_inputs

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
    "fewer names": "\n".join([HEADER, *(f"r,{row}" for row in ROWS)]),
    "several columns are named 'town'": TEXT.replace("visits", "town"),
    "no column 'town'": csv(CLEAN.drop(columns="town")),
    "no column 'income'": "\n".join(ROWS),
    "holds numbers here but dates": csv(CLEAN.assign(joined=44000)),
    "--date-order": csv(CLEAN.assign(joined="03/04/2021")),
    "day first and others": csv(CLEAN.assign(joined=["13/04/2021", "04/13/2021"] * 20)),
    "--decimal": csv(CLEAN.assign(income="1.234", visits=1), sep=";"),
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
