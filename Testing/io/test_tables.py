import codecs
import csv
import io

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bonerisk.errors import InputError
from bonerisk.io import read_table
from bonerisk.io.tables.sheets import read_text

CLEAN = "subject,age,neck_bmd\n007,54,0.815\nMüller,72,\ns3,61.5,1.102\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN.encode(),
    "byte-order mark": codecs.BOM_UTF8 + CLEAN.replace("\n", "\r\n").encode(),
    "Windows-1252": GERMAN.encode("cp1252"),
    "Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "old Mac": CLEAN.replace("\n", "\r").encode(),
    "sep line": ("sep=;\n" + GERMAN).encode(),
    "title": ("Subject list, site A, 2024\n\n" + GERMAN).encode(),
    "empty rows and columns": ("\n,,,\n" + CLEAN.replace("\n", ",\n,,,\n\n")).encode(),
    "headings": CLEAN.replace("subject,age,neck_bmd", ' SUBJECT ,Age (years),"Neck\nBMD [g/cm²]"').encode(),
    "guarded": CLEAN.replace("007", '="007"').replace("72,", "72,NA").replace("s3", "\u200bs3\xa0").encode(),
    "quoted commas": b'subject,age,neck_bmd\n007,54,"0,815"\nMu\xcc\x88ller,72\n# a note\ns3,"61,5","1,102"',
    "comments": CLEAN.replace("s3", "# left out, see notes\n# s2,60,0.9\n#end\ns3").encode(),
    "joined": CLEAN.replace("s3", "subject,age,neck_bmd\ns3").encode(),
    "spaces": CLEAN.replace("72,", "72,NA").replace(",", "   ").encode(),
}


@pytest.fixture
def table_of(tmp_path):
    def read(content, required=("subject",)):
        (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / "t.csv", required)

    return read


def assert_clean(table):
    assert table.columns["subject"] == ["007", "Müller", "s3"]
    np.testing.assert_array_equal(table.numbers("age"), [54, 72, 61.5])
    np.testing.assert_array_equal(table.numbers("neck_bmd"), [0.815, np.nan, 1.102])
    assert not table.problems


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_clean_table(way, table_of):
    assert_clean(table_of(SAVED[way], ["subject", "age"]))


def test_a_workbook_with_notes_a_title_and_a_formatted_code(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me", "first"])
    sheet = book.create_sheet("Data")
    rows = [["Study"], [], ["Subject", "Age", "Neck BMD"], [7, 54, 0.815, None, "note"], ["Müller", "72"], []]
    for row in [*rows, ["s3", 61.5, 1.102]]:
        sheet.append(row)
    sheet["A4"].number_format = "000"
    book.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx", ["subject"])
    assert_clean(table)
    assert table.rows == [4, 5, 7]
    book.copy_worksheet(sheet)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="could each be the table"):
        read_table(tmp_path / "t.xlsx", ["subject"])


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "987.5"], [1234, 987.5]),
        (["1.234", "2.345,5"], [1234, 2345.5]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1 234,5", "−1,5e-3"], [1234.5, -0.0015]),
    ],
)
def test_a_column_shows_what_its_marks_mean(cells, values, table_of):
    assert table_of("subject;x\na;{}\nb;{}".format(*cells)).numbers("x").tolist() == values


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a;1,234;7", 'Row 2: x "1,234" could be 1.234 or 1234'),
        ("a;1.234;0,5", 'Row 2: x "1.234" could be 1.234 or 1234'),
        ("a;about 5;7", "is not a number"),
        ("a;inf;7", "is not a number"),
        ("a;1_000;7", "is not a number"),
        ("a;1;2;3\nb;1;2", "Row 2: It has more cells"),
    ],
)
def test_doubtful_cells_are_named(row, message, table_of):
    table = table_of("subject;x;y\n" + row)
    table.numbers("x")
    with pytest.raises(InputError, match=message):
        table.problems.raise_any()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("subject,age\n", "no rows"),
        ("id,age\n1,2", 'no column subject. Its columns are "id", "age"'),
        ("subject,Subject\n1,2", "Two columns are called subject"),
        ('subject,note\na,"open\nb,x\nc,y\n', "quote"),
        (b"\xd0\xcf\x11\xe0" + bytes(99), "Save it as plain .xlsx"),
        (b"PK\x03\x04" + bytes(99), "damaged"),
    ],
)
def test_unusable_files_say_why(content, message, table_of):
    with pytest.raises(InputError, match=message):
        table_of(content).problems.raise_any()


@given(
    st.lists(
        st.tuples(st.from_regex(r'[a-zé骨][a-z ,;"\t|]{0,8}[a-z]', fullmatch=True), st.floats(-999, 999)), min_size=1
    ),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_what_a_csv_writer_wrote_comes_back(tmp_path_factory, rows, delimiter, encoding):
    text, path = io.StringIO(), tmp_path_factory.getbasetemp() / "written.csv"
    csv.writer(text, delimiter=delimiter).writerows([("subject", "x"), *rows])
    path.write_bytes(text.getvalue().encode(encoding))
    table = read_table(path, ["subject", "x"])
    assert list(zip(table.columns["subject"], table.numbers("x"), strict=True)) == rows


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["€\né", "±3°;×", "“x”", "\t", "subject\n" + "a\n" * 9999 + "Müller"], ids=len)
def test_odd_and_late_letters_are_decoded(text, encoding, tmp_path):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "t.csv") == text
