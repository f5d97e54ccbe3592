import pytest

from maskwright.cli.rows import Template, read_rows

ROWS = [{"name": "Zoë", "note": 'a, b; "c"\nd'}, {"name": "Al", "note": ""}]
CSV = 'name,note\nZoë,"a, b; ""c""\nd"\nAl,\n'
SEMICOLONS = CSV.replace("name,", "name;").replace("ë,", "ë;").replace("Al,", "Al;")
LINES = '{"name": "Zoë", "note": "a, b; \\"c\\"\\nd"}\n{"name": "Al", "note": ""}\n'


@pytest.fixture
def read(tmp_path):
    def run(contents, name="rows.csv", encoding=None):
        (tmp_path / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return read_rows(str(tmp_path / name), encoding)

    return run


@pytest.mark.parametrize(
    "contents",
    [
        CSV,
        CSV.replace("\n", "\r\n").encode("utf-8-sig"),
        CSV.replace("\n", "\r"),
        SEMICOLONS,
        "sep=;\n" + SEMICOLONS,
        SEMICOLONS.replace("e;", "e\t").replace("ë;", "ë\t").replace("l;", "l\t").encode("utf-16"),
        "\n" + CSV.replace("name,note", "name , note,,").replace("Al,", ",,,\nAl") + "\n,\n",
    ],
    ids=["plain", "excel", "old mac", "semicolons", "named delimiter", "unicode text", "blanks"],
)
def test_csv_is_read_as_spreadsheets_save_it(read, contents):
    assert read(contents) == ROWS


def test_json_lines_are_known_by_their_name_or_their_start(read):
    assert (
        read(LINES.replace("\n{", "\r\n\r\n{").encode("utf-8-sig"), "a.jsonl") == read(LINES, "a.txt") == ROWS
    )


def test_one_column_keeps_its_commas_and_a_cell_may_be_long(read):
    assert read("text\nGood, cheap\n" + "x" * 200_000) == [{"text": "Good, cheap"}, {"text": "x" * 200_000}]


@pytest.mark.parametrize(
    ("contents", "row"),
    [
        ("name;price, EUR\ntea;1,5", {"name": "tea", "price, EUR": "1,5"}),
        ("id,name,a;b\n1,'x';'y',2", {"id": "1", "name": "'x';'y'", "a;b": "2"}),
        ('"a,\nb,"|c\n1,2|3', {"a,\nb,": "1,2", "c": "3"}),
    ],
)
def test_the_header_decides_the_delimiter(read, contents, row):
    assert read(contents) == [row]


def test_a_number_reaches_the_prompt_with_every_digit(read):
    (row,) = read('{"a": 1.10, "b": [0.12345678901234567890]}', "a.jsonl")
    assert Template("{a} {b}", row).fill(row) == "1.10 [0.12345678901234567890]"


def test_another_encoding_must_be_named(read):
    with pytest.raises(ValueError, match=r"line 2.*--encoding cp1252"):
        read(CSV.encode("cp1252"))
    assert read(CSV.encode("cp1252"), encoding="cp1252") == ROWS


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("a.csv", "a,b\n1,2\n1,2,3\n", "line 3: 3 cells under a header of 2"),
        ("a.csv", 'a,b\n1,"2\n3,4\n', "line 2: .*close each quote"),
        ("a.csv", "```csv\na\n1\n```", "Markdown"),
        ("a.csv", "a,a\n1,2\n", "duplicate column 'a'"),
        ("a.csv", "a,b\n", "no rows"),
        ("a.xlsx", b"PK\x03\x04\xff", "save the sheet as CSV"),
        ("a.jsonl", '{"a": 1}\n{"a": 2,}\n', "line 2, column 8: JSON allows no trailing comma"),
        ("a.jsonl", '// Rows\n{"a": 1}', "line 1, column 1: JSON has no comments"),
        ("a.csv", "\n", "a.csv is empty"),
        ("a.jsonl", '{"a": 1, "a": 2}', "duplicate key 'a'"),
        ("a.json", '[{"a": 1}]', "one JSON object on each line"),
    ],
)
def test_a_fault_is_named_with_its_line(read, name, contents, message):
    with pytest.raises(ValueError, match=message):
        read(contents, name)


def test_a_template_fills_columns_and_leaves_other_braces():
    template = Template('{a} {{ Price (€) }} as {"x": {"y": 1}} or {}', ["a", "Price (€)"])
    assert template.fill({"a": "{a}", "Price (€)": [1, None]}) == '{a} [1, null] as {"x": {"y": 1}} or {}'
    assert Template("{a}<{note}>", ["a", "Note"]).fill({"a": 0, "Note": None}) == "0<>"
    with pytest.raises(ValueError, match="no field 'a'"):
        template.fill({})
    with pytest.raises(ValueError, match=r"did you mean \{review\}"):
        Template("{reveiw}", ["review"])
    with pytest.raises(ValueError, match="the same for every row"):
        Template("Rate it.", ["review"])
