"""A table in memory means what its CSV means."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bnx
from bnx.formats.table.typed import encode

MODEL = bnx.loads("""
variables:
  Flu: {probability: 0.2}
  Dose: {states: [0, 1, 2.5], table: [0.5, 0.3, 0.2]}
  Sex: {states: [0, 1], table: [0.5, 0.5]}
  Ward: {states: [north, None, south], parents: [Flu], table: {no: [0.6, 0.4, 0], yes: [0.2, 0.3, 0.5]}}
  Heat: {normal: {mean: 37 + 2 * Flu - 0.3 * Dose + 0.1 * Sex, sd: 0.5}}
""")
CSV = "Dose,Ward,Heat\n1,north,38.1\n,south,\n2.5,,36.6\n0,None,40\n"
COLUMNS = {"Dose": [1, None, 2.5, 0], "Ward": ["north", "south", None, "None"], "Heat": [38.1, None, 36.6, 40]}  # fmt: skip
FRAME = pd.DataFrame(COLUMNS)
ARROW = pa.table(COLUMNS)
KINDS = {
    "lists": COLUMNS,
    "arrays": {name: own.to_numpy() for name, own in FRAME.items()},
    "series": dict(FRAME.items()),
    "pandas": FRAME,
    "objects": FRAME.astype(object),
    "nullable": FRAME.convert_dtypes(),
    "arrow-backed": FRAME.convert_dtypes(dtype_backend="pyarrow"),
    "categories": FRAME.astype("category"),
    "float32": FRAME.astype({"Heat": "float32", "Dose": "Float32"}),
    "text": pd.DataFrame({"Dose": ["1.0", "NA", " 2.5", "0"], "Ward": ["NORTH", "south", "", "None"], "Heat": ["38.1", "nan", "36.6", "40"]}),
    "mixed": pd.DataFrame({"Dose": [np.int8(1), pd.NA, "2.5", 0.0], "Ward": ["north", "south", pd.NaT, "None"], "Heat": [np.float32(38.1), np.nan, "36.6", 40]}, dtype=object),
    "index": FRAME.set_index(["Ward", "Dose"]),
    "polars": pl.DataFrame(COLUMNS, strict=False),
    "polars-categories": pl.DataFrame(COLUMNS, strict=False).cast({"Ward": pl.Categorical, "Heat": pl.Float32}),
    "arrow": ARROW,
    "arrow-slices": pa.concat_tables([pa.concat_tables([ARROW] * 3).combine_chunks()[8:11], ARROW[3:]]),
    "batch": ARROW.to_batches()[0],
    "records": FRAME.convert_dtypes().to_dict("records"),
    "rows": [row for _, row in FRAME.iterrows()],
}  # fmt: skip


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_reads_as_the_file(kind, tmp_path):
    (path := tmp_path / "cases.csv").write_text(CSV)
    wanted = list(bnx.infer_cases(MODEL, path, query="Flu"))
    assert list(bnx.infer_cases(MODEL, KINDS[kind], query="Flu")) == wanted
    assert wanted[1]["posteriors"]["Flu"]["yes"] == 1


@pytest.mark.parametrize("kind", ["lists", "pandas", "polars", "arrow", "batch", "records"])
def test_predict_gives_the_csvs_columns_in_the_same_kind(kind, run, tmp_path):
    (tmp_path / "m.yaml").write_text(bnx.convert(MODEL, "yaml").text)
    text = run("infer", "m.yaml", "--cases", "-", "--keep", "Heat", "-q", "Flu", "-q", "p90(Heat)", stdin=CSV).stdout  # fmt: skip
    wanted = pl.read_csv(text.encode()).to_pandas()
    found = bnx.predict(MODEL, KINDS[kind], ["Flu", "p90(Heat)"], keep="Heat")
    assert type(found) is type(KINDS[kind])
    found = found.to_pandas() if hasattr(found, "to_pandas") else pd.DataFrame(found)
    pd.testing.assert_frame_equal(found.astype(float), wanted)


def test_predict_keeps_the_index_the_types_and_every_row():
    frame = pd.DataFrame({7: pd.Categorical(["a", "b", None]), "Flu": [True, None, None]}, index=["x", "x", "z"])  # fmt: skip
    found = bnx.predict(MODEL, frame, "Ward=south", keep=[7])
    assert found.index.equals(frame.index)
    assert found[7].equals(frame[7])
    assert found["Ward=south"].tolist() == pytest.approx([0.5, 0.1, 0.1])
    assert bnx.predict(MODEL, frame[:0], "Ward=south", keep=[7]).shape == (0, 4)


def test_chunks_and_workers_keep_the_order():
    heat = np.random.default_rng(0).normal(38, 1, 20_000)
    found = bnx.predict(MODEL, pl.DataFrame({"Flu": heat > 38, "Sex": heat > 39, "Dose": [0] * len(heat), "Heat": heat}), "mean(Heat)", jobs=2)  # fmt: skip
    assert (found["mean(Heat)"].to_numpy() == heat).all()


def test_booleans_name_the_states_0_and_1():
    assert bnx.predict(MODEL, {"Sex": np.array([True, False])}, "Sex=1")["Sex=1"].tolist() == [1, 0]


@pytest.mark.parametrize("kind", [np.float16, np.float32])
def test_a_narrow_float_is_its_shortest_numeral(kind):
    bits = np.random.default_rng(1).bytes(40_000)
    narrow = np.append(np.frombuffer(bits, kind), np.array([0.1, 1000, 0, 1e-3, np.inf], kind))
    np.testing.assert_array_equal(encode(narrow).values, narrow.astype(str).astype(float))


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"Ward": ["north", "west"]}), r"row 1 \(counting from 0\): Ward has no state 'west'"),
        (pd.DataFrame({"Heat": [1, np.inf]}), r"row 1 .*Heat.*inf"),
        (pd.DataFrame({"Heat": [1, True]}), r"row 1 .*Heat.*True"),
        (pd.DataFrame({"Heat": pd.to_datetime(["2020-01-01"])}), r"row 0 .*Heat.*2020"),
        ({"Heat": np.array(["2020-01-01"], "datetime64[ns]")}, r"row 0 .*Heat.*2020"),
        (pl.DataFrame({"Dose": [1.5]}), "row 0 .*Dose has no state '1.5'"),
        ({"Heat": ["1,200"]}, "row 0 .*decimals or thousands"),
        ({"Heat": [30.0, 31, 32, 33, 126]}, "row 4 .*looks like a total"),
        (pd.DataFrame({"Heat": [30, 31]}, index=["a", "Total"]), "row 1 .*summary row"),
        (pd.DataFrame([[1]]), r"<frame>: there is no variable '0'.*column with `keep`"),
        (pd.DataFrame([[1, 2]], columns=["Heat", "heat"]), "the column 'Heat' is repeated"),
        (pd.DataFrame(), "there are no columns"),
        ({"Flu": "yes"}, "the column 'Flu' must be a list or an array"),
        ({"Flu": ["yes"], "Heat": [1, 2]}, "'Heat' has 2 cells, but 'Flu' has 1"),
        ({"Flu": FRAME["Heat"], "Heat": FRAME["Heat"][::-1]}, "different indexes"),
        (np.ones((2, 2)), "`frame` must be a path, a pandas .*; not a numpy ndarray"),
        (FRAME["Heat"], "not a pandas Series"),
        (pl.LazyFrame({"Heat": [1]}), "not a polars LazyFrame"),
    ],
)  # fmt: skip
def test_faults(frame, message):
    with pytest.raises(bnx.BnxError, match=message):
        bnx.predict(MODEL, frame, "Flu")


def test_a_row_without_an_answer_is_an_error_or_a_warning():
    frame = pl.DataFrame({"Flu": ["yes", "no"], "Ward": ["south", "south"]})
    with pytest.raises(bnx.ImpossibleEvidenceError, match=r"row 1 .*Flu=no and Ward=south"):
        bnx.predict(MODEL, frame, "Sex")
    with pytest.warns(UserWarning, match="no answer for 1 row; the first is <frame> row 1"):
        assert bnx.predict(MODEL, frame, "Sex", on_error="warn")["Sex=1"].to_list() == [0.5, None]


def test_without_a_model_an_index_is_data_unless_it_only_labels_rows():
    frame = pd.DataFrame({"id": [1, 2, 3], "A": ["x", "x", "y"], "B": ["u", "v", "v"]})
    assert bnx.learn(frame.set_index(["id", "A"])).model.names == ("A", "B")


def test_a_column_decides_its_decimal_mark():
    found = bnx.predict(MODEL, {"Heat": ["1.200", "37,5"]}, "mean(Heat)")
    assert found["mean(Heat)"].tolist() == [1200, 37.5]


def test_no_library_is_imported_for_anothers_frame():
    script = """
import sys, bnx
model = {"variables": {"A": {"probability": 0.2}, "B": {"normal": {"mean": "A", "sd": 1}}}}
columns = {"A": ["yes", None], "B": [None, 1.5]}
bnx.predict(model, columns, "A")
assert not {"pandas", "polars", "pyarrow"} & sys.modules.keys()
import polars
bnx.predict(model, polars.DataFrame(columns), "A")
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
