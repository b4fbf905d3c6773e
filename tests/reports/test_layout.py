"""The printed cover and formulas on a phone, in Chromium and in Firefox."""

import functools
import re
import unicodedata
from dataclasses import replace

import pytest

import esseen
from esseen import Study, checks

ROLES = ["Validator", "Head of model risk", "Auditor", "Model owner", "Developer", "Chief risk officer"]
LONG_SCOPE = "\n\n".join(f"Contract {number} is tested at the money. " * 6 for number in range(20)) + "\n\nNo Greeks."

# How much of each piece of a formula is out of sight, and whether anything shows that it scrolls.
HIDDEN = """() => [...document.querySelectorAll(".top .formula")].map(piece => {
    const right = Math.max(...[...piece.querySelectorAll("mi, mn, mo")].map(e => e.getBoundingClientRect().right));
    const boxes = [piece, piece.firstChild, document.documentElement].map(e => e.getBoundingClientRect().right);
    return [right - Math.min(...boxes), getComputedStyle(piece).backgroundImage !== "none", piece.textContent];
})"""


def normal(centre=0.0):
    return Study.batched(lambda rng, count: rng.normal(centre, 1, count), truth=0, name="pricer", unit="EUR")


@pytest.fixture(scope="module")
def report_of(tmp_path_factory):
    with esseen.unrecorded():
        passed, widened = checks.bias(normal()), checks.bias(normal(), tolerance=0.001, replicates=2000)
        refuted = checks.bias(normal(0.5), absolute=True)

    @functools.cache
    def write(count, scope):
        # The refutation comes last, and must still reach the cover. Figures would only slow the print.
        kinds = [widened if number % 3 else passed for number in range(count - 1)] + [refuted]
        topics = {}
        for number, finding in enumerate(kinds):
            topics.setdefault(f"Topic {number // 3}", []).append(replace(finding, label=str(number), figure_data=None))
        folder = tmp_path_factory.mktemp("cover")
        return esseen.report(topics, folder, title="Validation of the pricer", signoff=ROLES, scope=scope)

    return write


def letters(text):
    """A PDF has ligatures, and its spaces depend on the browser."""
    return re.sub(r"\s", "", unicodedata.normalize("NFKC", text))


@pytest.mark.parametrize("paper", ["A4", "Letter"])
@pytest.mark.parametrize(("count", "scope"), [(5, "One call."), (27, LONG_SCOPE), (700, "One call.")], ids=[5, 27, 700])
def test_the_cover_is_one_page(each_browser, report_of, count, scope, paper):
    cover, after = (letters(page.extract_text()) for page in each_browser.first_pages(report_of(count, scope), paper))
    for words in [
        "Validation of the pricer",
        "1 claim was refuted",
        "Measured: the bias in EUR",
        "Asked: that",
        *ROLES,
    ]:
        assert letters(words) in cover
    assert cover.count("Signature") == len(ROLES)
    assert letters("can change its digest.") in cover, "the last line of the cover"
    assert after.startswith(letters("What was tested" if scope == LONG_SCOPE else "What needs attention"))
    assert (letters("No Greeks.") in after) == (scope == LONG_SCOPE)


def test_a_phone_shows_the_whole_of_a_formula(each_browser, tmp_path):
    bound = r"\(\sup_x |P(\sqrt{t} (\theta_t - \theta^*) / \sigma \le x) - \Phi(x)| + a_1 + a_2 + a_3 \le C t^{-1/2}\)"
    unbreakable = r"\(\sqrt{" + " + ".join(f"x_{{{i}}}" for i in range(30)) + r"}\)"
    page = esseen.report(checks.bias(normal(), title=bound), tmp_path, scope=rf"{unbreakable} \(\text{{100\% sure}}\)")
    (hidden, has_shadow, _), text, *pieces = each_browser.evaluate(page, 390, HIDDEN)
    assert hidden > 100
    assert has_shadow
    assert text[2].split() == ["100%", "sure"]
    assert letters(pieces[-1][2]) == "Ct\N{MINUS SIGN}1/2"
    assert max(piece[0] for piece in pieces) <= 1
