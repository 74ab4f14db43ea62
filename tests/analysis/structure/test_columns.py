import csv
import json
from pathlib import Path

import numpy as np
import pytest

import bnx
from bnx.formats.table.header import guess_header

ROWS = "Rain,Wet\nno,no\nyes,yes\nyes,no\nno,no\n"


@pytest.mark.parametrize(
    ("cells", "states"),
    [
        ("yes no", "no yes"),
        ("TRUE FALSE", "FALSE TRUE"),
        ("10 2.0 2 -1 NA None", "-1 2 10"),
        ("02 01", "01 02"),
        ("1 3+ 0 2", "0 1 2 3+"),
        (">10 <5 5-10", "<5 5-10 >10"),
        ("high low medium", "low medium high"),
        ("Severe None Mild", "None Mild Severe"),
        ("yes None no", "no yes"),
        ("Yes yes YES yes no", "no yes"),
        ("aa Aa AA", "AA Aa aa"),
        ("w10 w9 a", "a w9 w10"),
        ("Wed Mon Fri", "Mon Wed Fri"),
        ("120/80 90/60 130/85", "90/60 120/80 130/85"),
        ("0 1 2 3 4 5 6 7 8 9", "0 1 2 3 4 5 6 7 8 9"),
        ("0 1 2 3 4 5 6 7 8 9 10", ""),
        ("0.5 1 2", ""),
        ("0.5 1 2 >3 None", ""),
    ],
)
def test_a_column_is_typed_and_its_states_ordered(tmp_path, cells, states):
    (tmp_path / "d.csv").write_text("\n".join(["X", *cells.split() * 2]))
    assert bnx.learn(tmp_path / "d.csv").model["X"].states == tuple(states.split())


NAMES = [
    "bill length (mm)",
    "Sepal.Width",
    "and",
    "pi",
    "exp",
    "no",
    "1",
    "a-b",
    "a",
    "b",
    "<<",
    "*",
    "x: y",
    "#1",
    "größe",
    "A->B",
    "it's",
    "`q`",
    "learn",
    "L" * 200,
]
STATES = [
    "*",
    "<<",
    "null x",
    "a, b",
    'say "hi"',
    'it\'s "so"',
    "a|b",
    ">5",
    "!=",
    "x: y",
    "[",
    "=1+1",
    "1e3x",
    "a",
    "-",
    "é",
]


@pytest.mark.parametrize("options", [{}, {"structure": "tan", "target": "x: y"}])
def test_awkward_names_and_states_load_and_read_the_data_back(tmp_path, options):
    random = np.random.default_rng(0)
    last, columns = random.normal(size=300), {}
    for place, name in enumerate(NAMES):
        last = 0.9 * last + 0.4 * random.normal(size=300)
        words = np.roll(STATES, place)[np.digitize(last, [-0.5, 0.5])]
        columns[name] = words if place % 3 == 0 else last
    with open(tmp_path / "d.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([NAMES, *zip(*columns.values())])
    found = bnx.learn(tmp_path / "d.csv", prior_weight=0, **options)
    (tmp_path / "m.yaml").write_text(found.text, encoding="utf-8")
    again = bnx.learn(tmp_path / "m.yaml", tmp_path / "d.csv", prior_weight=0)
    assert list(again.model.names) == NAMES
    assert len(found.links) >= len(NAMES) - 3
    assert again.log_likelihood[0] == pytest.approx(found.log_likelihood[1], abs=0.01)


@pytest.mark.parametrize(
    ("text", "header"),
    [
        ("a,b\n1,2\n3,4", (0, ",")),
        ("a,2020,b\nx,y,z\nx,y,z", (0, ",")),
        ("a;b\n1,5;2,5\n3,5;4,5", (0, ";")),
        ("a\tb\nx, y\tz\nx, w\tz", (0, "\t")),
        ("Our survey of the wards\n\na,b\nx,y\nx,z", (2, ",")),
        ("Survey, spring\na,b,c\nx,y,z\nx,y,z", (1, ",")),
        ("Survey,\na,b\nx,y", (1, ",")),
        ("Survey,,\n,,\na,b,c\nx,y,z", (2, ",")),
        (",a\n0,x\n1,y", (0, ",")),
        (",Shift,Load\nalpha,day,NaN\nbeta,night,1.5", (0, ",")),
        ("a,b\n0,x,y\n1,y,y\n2,x,y", (0, ",")),
        ("a b c\n1 2 3\n4 5 6", (0, " ")),
        ("a\n1,5\n2,5", (0, ";")),
        ("a, b\nx, y\nx, z", (0, ",")),
    ],
)
def test_the_header_is_found_without_a_model(text, header):
    assert guess_header((text + "\n").splitlines(keepends=True)) == header


@pytest.mark.parametrize("above", ["sep=,", "Details,Values,"])
def test_a_line_that_a_spreadsheet_puts_above_the_header(above):
    lines = [above, "Shift,Load,Heat", "day,1611.6,26.35", "night,1500.5,21.2"]
    assert guess_header([line + "\n" for line in lines]) == (1, ",")


def test_every_kind_of_table_gives_one_model(run):
    cases = [
        {"Rain": n % 3 == 0, "Level": n % 3 + n % 2, "Depth": n % 3 + n / 7} for n in range(30)
    ]
    Path("a.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
    lines = [
        "Readings",
        "Rain;Level;Depth",
        *(";".join(map(str, c.values())).replace(".", ",") for c in cases),
    ]
    Path("a.csv").write_text("\ufeff" + "\r\n".join(lines) + "\r\n;;\r\n", encoding="utf-8")
    columns = {key: [case[key] for case in cases] for key in cases[0]}
    text = bnx.learn(columns).text
    assert run("learn", "a.jsonl").stdout == run("learn", "a.csv").stdout == text
    assert (
        run("learn", "-", stdin=Path("a.csv").read_bytes()).stdout == bnx.learn(cases).text == text
    )


def test_columns_that_are_no_variables_are_left_out_with_a_note(run):
    rows = (f"R{n},{n},,2.5,x,{'yes' if n % 2 else 'no'}\n" for n in range(20))
    Path("d.csv").write_text("id[0],n,blank,same,one,Wet\n" + "".join(rows))
    result = run("learn", "d.csv")
    assert bnx.loads(result.stdout).names == ("n", "same", "one", "Wet")
    assert "'id[0]' is left out, as its text differs in every row" in result.stderr
    assert "'blank' is left out, as it is empty" in result.stderr
    assert "if it only numbers the rows, add --ignore 'n'" in result.stderr


def test_a_tally_may_list_each_state_once():
    model = bnx.learn({"Colour": ["red", "blue"], "n": [3, 1]}, weight="n", prior_weight=0).model
    assert bnx.infer(model).posteriors["Colour"] == pytest.approx({"blue": 0.25, "red": 0.75})


def test_json_gives_the_scores_and_no_model(run):
    Path("d.csv").write_text(ROWS)
    found = json.loads(
        run(
            "learn", "d.csv", "--require", "Wet->Rain", "--prior-weight", "0", "--format", "json"
        ).stdout
    )
    likelihood = np.log([2 / 4, 1 / 4, 1 / 4, 2 / 4]).sum()
    assert found.pop("links") == [["Wet", "Rain"]]
    assert found == pytest.approx(
        {"log_likelihood": likelihood, "bic": likelihood - 1.5 * np.log(4)}, abs=1e-4
    )


@pytest.mark.parametrize(
    ("text", "arguments", "says"),
    [
        (ROWS, "d.csv --require Rain->Wet --require Wet->Rain", "cycle, Rain -> Wet -> Rain"),
        (ROWS, "d.csv --require Rain->Rain", "cycle, Rain -> Rain"),
        (ROWS, "d.csv --require Rain->Wet --forbid Rain->Wet", "both required and forbidden"),
        (ROWS, "d.csv --require Rain->Wet --max-parents 0", "over --max-parents"),
        (ROWS, "d.csv --forbid Rian->Wet", "did you mean 'Rain'"),
        (ROWS, "d.csv --forbid Rain-", "the shell takes > for a redirection"),
        (ROWS, "d.csv --structure tan", "needs --target"),
        (ROWS, "d.csv --structure naive --target Dry", "no variable 'Dry'"),
        (ROWS, "d.csv --target Wet", "--target needs --structure"),
        (ROWS, "d.csv --fix Wet", "the numbers of Wet are left to the data"),
        (ROWS, "d.csv -o d.json", "--format json gives its scores"),
        (ROWS, "clinic.yaml", "is a model; give the data"),
        (ROWS, "clinic.yaml d.csv --max-parents 2", "need --structure search"),
        (ROWS + "no,no,no\n", "d.csv", "d.csv:6:1: the row has 3 cells"),
        ("Rain,Rain\nno,no\nno,no\n", "d.csv", "'Rain' is repeated"),
        ("Rain,Wet\n", "d.csv", "there are no cases"),
        ("Id\na\nb\n", "d.csv", "no column is left"),
        ("Depth\n1.5\n2.5\n3.5\ntbd\n", "d.csv", "d.csv:5:1: Depth is numeric"),
        ("Site,Depth\na,1.5\na,2\nb,1\nTotal,4.5\n", "d.csv", "summary row"),
    ],
)
def test_bad_input_is_named(run, text, arguments, says):
    Path("d.csv").write_text(text)
    assert says in run("learn", *arguments.split(), status=2).stderr


def test_a_table_past_the_memory_limit_is_refused(tmp_path):
    (tmp_path / "d.csv").write_text("A,B\n" + "".join(f"r{n},s{n % 2}\n" for n in range(5000)))
    with pytest.raises(bnx.LimitError, match="cases fit"):
        bnx.learn(tmp_path / "d.csv", max_memory=1e5)


def test_a_total_follows_from_its_parts():
    first, second = np.random.default_rng(0).normal(size=(2, 100))
    found = bnx.learn({"A": first, "B": 3 * second, "Sum, net": first + 3 * second})
    assert found.links == [["A", "Sum, net"], ["B", "Sum, net"]]
    assert "Sum, net follows exactly from A and B" in found.notes[0]
    given = bnx.infer(found.model, {"A": 1, "B": 2}).posteriors["Sum, net"]
    assert (given["mean"], given["sd"]) == pytest.approx((3, 0), abs=1e-4)


def test_a_frame_may_declare_the_order_of_states():
    pandas = pytest.importorskip("pandas")
    sizes = pandas.Categorical(list("LSMS"), ["S", "M", "L", "XL"], ordered=True)
    assert bnx.learn(pandas.DataFrame({"Size": sizes})).model["Size"].states == ("S", "M", "L")


@pytest.mark.parametrize("last", ["1.5", ">9"])
def test_a_large_file_of_numbers_reads_as_its_columns_do(tmp_path, last):
    numbers = np.random.default_rng(0).normal(size=60_000)
    columns = {
        "X": [*map(repr, numbers.tolist()), last],
        "Sign": [*np.where(numbers > 1, "up", "down"), "up"],
    }
    (tmp_path / "d.csv").write_text(
        "X,Sign\n" + "".join(f"{x},{y}\n" for x, y in zip(*columns.values()))
    )
    options = {"structure": "naive", "target": "Sign"}
    assert bnx.learn(tmp_path / "d.csv", **options).text == bnx.learn(columns, **options).text


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"weight": "Nothing"}, "no case with a weight above 0"),
        ({"require": "Town->X"}, "Town has 1,200 states"),
    ],
)
def test_what_cannot_be_learned_is_refused(options, says):
    columns = {
        "Town": [f"t{n // 2}" for n in range(2400)],
        "X": np.arange(2400) / 7,
        "Nothing": [0] * 2400,
    }
    with pytest.raises(bnx.BnxError, match=says):
        bnx.learn(columns, **options)


def test_a_frame_s_index_is_left_out(tmp_path):
    (tmp_path / "d.csv").write_text('"","Wet"\n"1","no"\n"2","yes"\n"3","no"\n')
    found = bnx.learn(tmp_path / "d.csv")
    assert found.model.names == ("Wet",)
    assert "it labels the rows" in found.notes[0]


@pytest.mark.parametrize("heading", ["", "Unnamed: 0", "__index_level_0__"])
def test_a_file_with_row_labels_is_scored_by_the_model_that_it_gave(run, heading):
    Path("d.csv").write_text(f"{heading},Wet,Heat\n7,no,1.5\n2,yes,2.5\n4,no,1.25\n")
    Path("bare.csv").write_text("Wet,Heat\nno,1.5\nyes,2.5\nno,1.25\n")
    assert run("learn", "d.csv", "-o", "m.yaml").stderr.count("it labels the rows") == 1
    for command in ("learn m.yaml", "evaluate --target Wet m.yaml", "infer m.yaml -q Wet --cases"):
        found = run(*command.split(), "d.csv")
        assert found.stdout == run(*command.split(), "bare.csv").stdout
        assert "it labels the rows" in found.stderr


@pytest.mark.parametrize("cells", ["1.5 2.5 3.5 4.5", "no yes no no"])
def test_a_variable_that_lacks_its_heading_is_not_taken_for_row_labels(run, cells):
    Path("d.csv").write_text(",Grass\n" + "".join(f"{cell},wet\n" for cell in cells.split()))
    assert "no heading" in run("infer", "sprinkler.yaml", "--cases", "d.csv", status=2).stderr


def test_a_missing_header_is_noticed(run):
    Path("d.csv").write_text("5.1,setosa\n4.9,setosa\n6.3,virginica\n5.8,virginica\n")
    assert "is the header missing?" in run("learn", "d.csv").stderr


def test_data_before_the_model_is_named(run):
    Path("d.csv").write_text("Grass\nwet\n")
    assert "the model comes first" in run("learn", "d.csv", "sprinkler.yaml", status=2).stderr


@pytest.mark.parametrize("structure", ["search", "naive", "tan"])
@pytest.mark.parametrize("rest", [0.0, np.nan])
def test_a_fold_may_see_only_one_value_of_a_column(structure, rest):
    random = np.random.default_rng(0)
    kind = random.choice(["a", "b", "c"], 60)
    columns = {"Kind": kind, "Size": random.normal(size=60) + (kind == "a")}
    rare = np.full(60, rest)
    rare[4] = 2.5
    rare[5] = 3.5 if np.isnan(rest) else rest
    options = {"target": "Kind", "folds": 3, "structure": structure}
    found = bnx.evaluate(columns | {"Rare": rare}, **options)
    assert any("of 3 folds, Rare has only one value" in note for note in found.notes)
    assert found.log_loss == pytest.approx(bnx.evaluate(columns, **options).log_loss, abs=0.1)


def test_two_cases_do_not_make_a_number_certain():
    columns = {"Kind": list("abcabc"), "Size": [2.5, 3.5, None, None, None, None]}
    found = bnx.learn(columns, structure="naive", target="Kind")
    assert found.model.to_dict()["variables"]["Size"]["normal"]["sd"] == 0.5
    assert "Size has too few cases" in found.notes[0]


def test_no_small_table_gets_a_model_that_cannot_be_fitted():
    random = np.random.default_rng(0)
    for at in range(60):
        rows = random.integers(2, 7)
        columns = {name: random.choice([0.3, 0.1 + 0.2, 1.5, np.nan], rows) for name in "XY"}
        columns = {name: np.append(own, 0.3) for name, own in columns.items()}
        columns["Kind"] = np.append(random.integers(0, 3, rows), 3)
        options = {"structure": ["naive", "tan"][at % 2], "target": "Kind"} if at % 3 else {}
        assert np.isfinite(bnx.learn(columns, **options).bic)


def test_numbers_that_differ_only_by_rounding_are_one_value():
    [note] = bnx.learn({"X": [0.3, 0.1 + 0.2, 0.3]}).notes
    assert note.startswith("X has only one value")
