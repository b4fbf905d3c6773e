import json

import numpy as np
import pandas as pd
import pytest

from esseen.command.main import main
from esseen.errors import UsageError
from esseen.files.matrices import read_correlations

MATRIX = np.array([[1, 0.6, -0.2], [0.6, 1, 0.1], [-0.2, 0.1, 1]])
NAMED = pd.DataFrame(MATRIX, index=["Nestlé", "B, Inc.", "C"], columns=["Nestlé", "B, Inc.", "C"])
PUT = "price --payoff put --spot 36 --strike 40 --rate 0.06 --volatility 0.2 --maturity 1 --dates 25 --paths 1000"


def titled_sheet(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Notes": ["From daily returns"]}).to_excel(book, sheet_name="notes", index=False)
        pd.DataFrame(["Correlations"]).to_excel(book, sheet_name="matrix", header=False, index=False)
        NAMED.to_excel(book, sheet_name="matrix", startrow=2, startcol=2)


def test_a_weighted_sum_with_a_matrix_from_a_file(tmp_path, capsys):
    """Under Bachelier the sum is normal, so a call at the money is worth its deviation over sqrt(2 pi)."""
    NAMED.to_csv(tmp_path / "matrix.csv")
    terms = "--model bachelier --spot 100,80,10 --volatility 20,10,5 --dates 0.25 --strike 170 --paths 200000 --json"
    arguments = ["price", "--payoff", "x1 + x2 - x3 - strike", "--correlation", str(tmp_path / "matrix.csv")]
    assert main([*arguments, *terms.split()]) == 0
    result, exposures = json.loads(capsys.readouterr().out), np.array([20, 10, -5])
    assert (result["payoff"], result["method"]) == ("max(x1 + x2 - x3 - 170, 0)", "lsm")
    value = np.sqrt(0.25 * exposures @ MATRIX @ exposures / (2 * np.pi))
    assert result["lower"] == result["upper"] == pytest.approx(value, abs=6 * result["lower_se"])


def test_the_command(capsys):
    assert main([*PUT.split(), "--method", "lsm", "--steps=5000", "--json"]) == 0
    printed = capsys.readouterr()
    assert (json.loads(printed.out)["upper"] > json.loads(printed.out)["lower"], printed.err) == (True, "")
    assert main([*PUT.split(), "--method=printed", "--steps=300"]) == 0
    assert "The bracket is for exercise on 25 evenly spaced dates" in capsys.readouterr().out
    for correlation, message in [("2", "impossible"), ("-2e0", "impossible"), ("absent.csv", "Cannot read absent.csv")]:
        assert main([*PUT.split(), "--correlation", correlation]) == 2
        assert message in capsys.readouterr().err


def test_the_report_has_the_bounds_and_the_contract(tmp_path, capsys):
    assert main([*PUT.split(), "--method=lsm", "--seed=7", "--json", f"--out={tmp_path}"]) == 0
    result, page = json.loads(capsys.readouterr().out), (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(text in page for text in [f"{result['lower_se']:.2g}", "max(40 - x, 0)", "25 evenly spaced dates"])
    assert main(["verify", str(tmp_path)]) == 0


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("numpy.txt", lambda path: np.savetxt(path, MATRIX, header="a b c")),
        ("named.csv", NAMED.to_csv),
        ("header.csv", lambda path: NAMED.to_csv(path, index=False)),
        ("index.csv", lambda path: NAMED.to_csv(path, header=False)),
        ("numbered.csv", pd.DataFrame(MATRIX).to_csv),
        ("from_one.csv", lambda path: pd.DataFrame(MATRIX, [1, 2, 3], [1, 2, 3]).to_csv(path, index_label=False)),
        ("german.csv", lambda path: NAMED.to_csv(path, sep=";", decimal=",", encoding="cp1252")),
        ("bom.csv", lambda path: NAMED.to_csv(path, index=False, header=False, encoding="utf-8-sig")),
        ("unicode.txt", lambda path: NAMED.to_csv(path, sep="\t", encoding="utf-16")),
        ("r.txt", lambda path: NAMED.to_csv(path, sep=" ", index_label=False, quoting=2)),
        ("titled.csv", lambda path: path.write_text("Correlations, daily\nAs of,2024\n\n" + NAMED.to_csv(), "utf-8")),
        ("titled_bare.csv", lambda path: path.write_text("Correlations,,\n" + NAMED.to_csv(header=False, index=False))),
        ("titled.txt", lambda path: np.savetxt(path, MATRIX, header="Returns from 2019 to 2024\na b c", comments="")),
        ("titled.xlsx", titled_sheet),
        ("sheet.xlsx", lambda path: NAMED.to_excel(path, startrow=2, startcol=1)),
    ],
)
def test_a_matrix_as_programs_save_it(tmp_path, name, save):
    save(tmp_path / name)
    np.testing.assert_allclose(read_correlations(tmp_path / name), MATRIX)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("1\n0.5,1\n", "no square matrix"),
        ("1,\n0.5,1\n", "row 1, column 2 is ''"),
        ("1,50%\n50%,1\n", "row 1, column 2 is '50%'"),
        ("1,0.5,0.2\n0.5,1,0.3\n", "no square matrix"),
        ("1,0.5\n0.5,1\n0.2,0.3\n", "no square matrix"),
        ("2023\n1,0.5\n0.5,1\n2024\n1,0.2\n0.2,1\n", "Give one matrix"),
        ("Title\n1,0.5,0.2\n0.5,1,0.3\n", "no square matrix"),
        (",a,b\nb,1,0.5\na,0.5,1\n", "another order"),
    ],
)
def test_a_file_that_holds_no_matrix(tmp_path, text, message):
    (tmp_path / "matrix.csv").write_text(text)
    with pytest.raises(UsageError, match=message):
        read_correlations(tmp_path / "matrix.csv")
