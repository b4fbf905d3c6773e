"""Sets users' text: paragraphs, and the LaTeX between \\( and \\) as MathML. All else stays text."""

import functools
import html
import re
import unicodedata
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element
from markupsafe import Markup, escape

_FORMULA = re.compile(r"\\\((.{1,2000}?)\\\)", re.DOTALL)
_LAID_OUT = re.compile(r"\n(\s|[-*] |\d+[.)] )")
_BREAKS_AFTER = frozenset("=<>≤≥≈≠→⇒,;+\N{MINUS SIGN}\N{TILDE OPERATOR}")
_OPENINGS = frozenset("([{")

# latex2mathml passes on links, styles and raw markup, so only these are written.
_TAGS = re.compile(
    r"math|m(i|n|o|s|text|space|row|frac|sqrt|root|style|padded|phantom|enclose|su[bp]|subsup|under|over|underover"
    r"|table|tr|td)"
)
_ATTRIBUTES = re.compile(
    r"accent(under)?|columnalign|depth|displaystyle|fence|form|height|largeop|linethickness|[lr]space|m(ax|in)size"
    r"|movablelimits|notation|scriptlevel|separator|stretchy|symmetric|voffset|width"
)


def typeset(text: str) -> Markup:
    parts = _FORMULA.split(text)
    return Markup().join(_formula(part) if index % 2 else escape(part) for index, part in enumerate(parts))


def paragraphs(text: str) -> Markup:
    """Blank lines part them. One that holds a list or indented lines keeps its line breaks."""
    blocks = [block for block in re.split(r"\n\s*\n", text) if block.strip()]
    forms = {True: Markup('<p class="lines">{}</p>'), False: Markup("<p>{}</p>")}
    return Markup().join(forms[bool(_LAID_OUT.search(f"\n{block}"))].format(typeset(block)) for block in blocks)


@functools.lru_cache(4096)
def _formula(latex: str) -> Markup:
    braces = re.sub(r"\\.", "", latex)
    try:
        if braces.count("{") != braces.count("}"):
            raise ValueError("The library would drop what an open brace belongs to.")
        # Nobody means a comment in a title, and it would swallow the rest.
        element = convert_to_element(re.sub(r"(?<!\\)%", r"\\%", latex))
        return Markup().join(Markup('<span class="formula">{}</span>').format(_written(each)) for each in _cut(element))
    except Exception:  # The library's errors share no other base.
        return Markup("<code>{}</code>").format(latex)


def _cut(formula: Element) -> list[Element]:
    """The formula in pieces between which a line may break, as in TeX. No browser breaks one by itself."""
    pieces = [Element("math")]
    follows_a_term = False
    for part in [part for row in formula for part in (row if row.tag == "mrow" else [row])]:
        pieces[-1].append(part)
        sign = html.unescape(part.text or "")
        if follows_a_term and sign in _BREAKS_AFTER:
            # An operator at the end of a row would lose its spacing.
            pieces[-1].append(Element("mi"))
            pieces.append(Element("math"))
        follows_a_term = sign not in _BREAKS_AFTER and sign not in _OPENINGS
    return [piece for piece in pieces if len(piece)]


def _written(element: Element) -> Markup:
    text, variant = html.unescape(element.text or ""), element.get("mathvariant", "")
    if not _TAGS.fullmatch(element.tag) or (element.tag == "mi" and re.match(r"\\[a-zA-Z]", text)):
        raise ValueError("The formula has a command that is not known.")
    if element.tag == "mtext":
        text = re.sub(r"\\([%&#$_{}])", r"\1", text)
    attributes = {name: value for name, value in element.items() if _ATTRIBUTES.fullmatch(name)}
    if variant == "normal":
        attributes["mathvariant"] = variant
    elif variant:
        text = "".join(_styled(letter, variant.upper().replace("BOLD-", "BOLD ")) for letter in text)
    if element.tag == "mo" and text in ("|", "\N{DOUBLE VERTICAL LINE}", "/"):
        # Browsers space these as relations, and TeX does not.
        attributes = {"lspace": "0", "rspace": "0", "stretchy": "false"} | attributes
    elif element.tag in ("mi", "mo") and len(text) > 1 and text.isalpha():
        attributes |= {"class": "word", "lspace": "0", "rspace": "0"}
    opening = Markup().join(Markup(' {}="{}"').format(*each) for each in attributes.items())
    return Markup("<{0}{1}>{2}{3}</{0}>").format(element.tag, opening, text, Markup().join(map(_written, element)))


def _styled(letter: str, style: str) -> str:
    """Chromium ignores mathvariant, and wants Unicode's own bold, script or double-struck letter."""
    name = re.sub(r"LATIN |GREEK |LETTER ", "", unicodedata.name(letter, ""))
    for candidate in (f"MATHEMATICAL {style} {name}", f"{style.replace('FRAKTUR', 'BLACK-LETTER')} {name}"):
        try:
            return unicodedata.lookup(candidate)
        except KeyError:
            continue
    return letter
