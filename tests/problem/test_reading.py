import csv
import io
import subprocess
import sys

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stackyard.problem import limits
from stackyard.problem.errors import StackyardError
from stackyard.problem.reading import ReadOptions, read_table

SAVERS = {
    "t.csv": lambda frame, path: frame.to_csv(path, index=False),
    **dict.fromkeys(
        ("t.CSV.gz", "t.csv.bz2", "t.csv.xz", "t.csv.zip"),
        lambda frame, path: frame.to_csv(path, index=False),
    ),
    "t.tsv.gz": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "t.parquet": lambda frame, path: frame.to_parquet(path),
    "indexed.parquet": lambda frame, path: frame.set_index("customer_id").to_parquet(path),
    "t.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "t.jsonl": lambda frame, path: frame.to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_format_gives_the_same_problem(name, customers, build, tmp_path):
    SAVERS[name](customers, tmp_path / name)
    problem, expected = build(read_table(tmp_path / name), "churn"), build(customers, "churn")
    assert problem.fingerprint == expected.fingerprint
    assert problem.ids.tolist() == customers["customer_id"].tolist()
    assert problem.row_hashes.tolist() == expected.row_hashes.tolist()


def as_csv(frame, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def with_line(text, number, line):
    lines = text.splitlines()
    return "\n".join([*lines[: number - 1], line, *lines[number - 1 :]]) + "\n"


HABITS = {
    "semicolons and decimal commas": lambda f: as_csv(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: as_csv(f, decimal=","),
    "pipes": lambda f: as_csv(f, sep="|"),
    "byte-order mark": lambda f: "\ufeff" + as_csv(f),
    "CRLF": lambda f: as_csv(f).replace("\n", "\r\n"),
    "CR": lambda f: as_csv(f).replace("\n", "\r"),
    "title": lambda f: "\nCustomers, March\n\n" + as_csv(f),
    "padded title with CRLF": lambda f: ("Customers,,,,,,,\n,,,,,,,\n" + as_csv(f)).replace(
        "\n", "\r\n"
    ),
    "separator hint": lambda f: "sep=;\n" + as_csv(f, sep=";"),
    "empty rows": lambda f: with_line(with_line(as_csv(f), 5, ""), 9, ",,,,,,,") + "\n  \n",
    "repeated header": lambda f: as_csv(f[:40]) + as_csv(f[40:]),
    "trailing delimiters": lambda f: as_csv(f).replace("\n", ",\n"),
    "trailing delimiters in rows": lambda f: as_csv(f).replace("\n", ",\n").replace(",\n", "\n", 1),
    "spaces": lambda f: as_csv(f, sep="|").replace("|", " | "),
    "spaces before quotes": lambda f: as_csv(f, sep="|", quoting=csv.QUOTE_ALL).replace("|", ", "),
    "question marks": lambda f: as_csv(f, na_rep="?"),
    "NA": lambda f: as_csv(f, na_rep="NA"),
    "lone spaces": lambda f: as_csv(f, na_rep=" "),
    "day first": lambda f: as_csv(f, date_format="%d.%m.%Y"),
    "month first": lambda f: as_csv(f, date_format="%m/%d/%y"),
    "month names": lambda f: as_csv(f, date_format="%a, %d %B %Y"),
    "thousands": lambda f: as_csv(f, float_format="{:,.2f}".format),
    "mixed booleans": lambda f: as_csv(f).replace("True", "Yes", 9).replace("False", "FALSE", 9),
    "mixed target": lambda f: as_csv(f).replace("yes", "Yes", 9).replace("yes", "TRUE", 3),
    "split accents": lambda f: as_csv(f).replace("ö", "o\u0308", 5),
}


@pytest.mark.parametrize("habit", HABITS)
def test_a_file_as_people_save_it_gives_the_clean_problem(habit, customers, build, saved):
    problem = build(read_table(saved(HABITS[habit](customers))), "churn")
    assert problem.fingerprint == build(customers, "churn").fingerprint
    assert problem.ids.tolist() == customers["customer_id"].tolist()


def test_skipped_rows_are_counted(saved):
    table = read_table(saved("Title\na,b\n1,2\n,\na,b\n3,4\n"))
    assert table.frame.to_numpy().tolist() == [["1", "2"], ["3", "4"]]
    assert [note.split(" row")[0] for note in table.notes] == [
        "Skipped 1 title",
        "Skipped 1 empty",
        "Skipped 1 repeated header",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c\n1,2,3\n\n4,5\n6,7,8\n", "Line 4 .* has 2 field"),
        ("a,b,c\n1,2,3\n4,5,6,7\n6,7,8\n", "Line 3 .* has 4 field"),
        ('a,b\n1,"two\nlines"\n2,x\n3\n', "Line 5 .* has 1 field"),
        ("a,b\n" + "1,2\n" * 500 + "1,2,3\n", "Line 502 "),
        ('a,b\n1,x\n2,"open\n3,y\n4,z\n', "Line 3 .* quote"),
        ('a,b\n1,"5 inch\n2,x\n3,"7 inch\n4,z\n', "Line 2 .* quote"),
        ("a,b,c\nr1,1,2,3\nr2,4,5,6\n", "header .* has 3 fields and its rows have 4"),
        ("a,b,a\n1,2,3\n", "more than one column called 'a'"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "last row .* is a total"),
        ("a,b\n", "no rows"),
        ("", "is empty"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(text, message, saved):
    with pytest.raises(StackyardError, match=message):
        read_table(saved(text))


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("score\n0.5\n0.25\n", {"score": ["0.5", "0.25"]}),
        (",score\n0,0.5\n1,0.25\n", {"Unnamed: 0": ["0", "1"], "score": ["0.5", "0.25"]}),
        ("a;b\n1,5;2,5\n", {"a": ["1,5"], "b": ["2,5"]}),
        ("#,b\n#1,2\n", {"#": ["#1"], "b": ["2"]}),
        ("a,b,c,d\n1,,,\n", {"a": ["1"], "b": [""], "c": [""], "d": [""]}),
        ('a,b\n5" pipe,2\n', {"a": ['5" pipe'], "b": ["2"]}),
    ],
)
def test_small_files_keep_their_header_and_rows(text, rows, saved):
    assert read_table(saved(text)).frame.to_dict("list") == rows


@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(
    st.lists(st.text('ab ,;"\n#\té', max_size=8), min_size=1, max_size=6), st.sampled_from(",;\t")
)
def test_whatever_a_csv_writer_wrote_is_read_back(tmp_path_factory, cells, delimiter):
    rows = [[str(number), cell, "z"] for number, cell in enumerate(cells)]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([["n", "cell", "last"], *rows])
    path = tmp_path_factory.mktemp("csv") / "t.csv"
    path.write_bytes(text.getvalue().encode())
    assert [cell.strip() for cell in read_table(path).frame["cell"]] == [c.strip() for c in cells]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("plain_rows", [0, 5_000])
def test_other_encodings_need_the_option(encoding, plain_rows, saved):
    path = saved("city,n\n" + "Bonn,1\n" * plain_rows + "Köln,2\n", encoding=encoding)
    with pytest.raises(StackyardError, match="--encoding"):
        read_table(path)
    assert read_table(path, ReadOptions(encoding=encoding)).frame["city"].iloc[-1] == "Köln"


@pytest.mark.parametrize("name", ["t.csv.gz", "t.csv.xz", "t.csv.zip", "t.parquet", "t.xlsx"])
def test_a_truncated_file_is_an_error(name, customers, tmp_path):
    path = tmp_path / name
    SAVERS.get(name, SAVERS["t.csv"])(customers, path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(StackyardError, match=f"Cannot read .*{name}"):
        read_table(path)


def test_misspelt_names_get_the_nearest(saved):
    path = saved("age,Survived\n1,0\nragged\n", "train.csv")
    with pytest.raises(StackyardError, match=r"Did you mean 'train\.csv'"):
        read_table(path.with_name("trian.csv"))
    with pytest.raises(StackyardError, match="Did you mean 'Survived'"):
        read_table(path, required=["survive"])


def test_json_lines_keep_types_and_name_a_bad_line(saved):
    text = '{"id": "007", "n": 9007199254740993}\n\n{"id": 8}\n'
    frame = read_table(saved(text, "t.jsonl")).frame
    assert (frame["id"].tolist(), frame["n"][0]) == (["007", 8], 9007199254740993)
    with pytest.raises(StackyardError, match="Line 4 "):
        read_table(saved(text + '{"id": \n', "t.jsonl"))


def test_a_workbook_with_notes_a_title_and_merged_cells(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in ([], [None, "Sales"], [None, "region", "y"], [None, "north", 1], [None, None, 2]):
        sheet.append(row)
    sheet.merge_cells("B4:B5")
    book.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx")
    assert table.frame.to_dict("list") == {"region": ["north", "north"], "y": [1, 2]}
    assert "sheet 'Data'" in table.notes[0]


def test_limits_are_stated_when_passed(saved, monkeypatch):
    names = ",".join(f"c{at}" for at in range(limits.MOST_COLUMNS + 1))
    with pytest.raises(StackyardError, match="limit is 20,000"):
        read_table(saved(f"{names}\n"))
    monkeypatch.setattr(limits, "MEMORY_SHARE", 1e-12)
    with pytest.raises(StackyardError, match="memory"):
        read_table(saved("a,b\n1,2\n"))


def test_bad_input_is_refused_before_scikit_learn_is_imported(tmp_path):
    pd.DataFrame({"x": [1, 2, 3], "same": 1, "y": [0, 1, 0]}).to_csv(tmp_path / "t.csv")
    script = """
import sys
from stackyard.problem.building import ProblemSpec, StackyardError, build_problem
from stackyard.problem.reading import read_table
for target, metric in (("z", None), ("same", None), ("y", "auk")):
    try:
        build_problem(read_table("t.csv"), ProblemSpec(target=target, metric=metric))
    except StackyardError:
        print("sklearn" in sys.modules)
"""
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert (run.stdout.split(), run.stderr) == (["False"] * 3, "")


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("text\na\n\nb\n", ["a", "", "b"]),
        ("\ntext\n\na\n\n\nb\n\n\n", ["", "a", "", "", "b"]),
        ('text\na\n""\n', ["a", ""]),
        ("\n\ntext\na\nb\n", ["a", "b"]),
    ],
)
def test_a_blank_line_in_one_column_is_a_row(text, expected, ending, saved):
    assert read_table(saved(text.replace("\n", ending))).frame["text"].tolist() == expected
