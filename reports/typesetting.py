"""Typesets the LaTeX between \\( and \\) as SVG outlines, which need no font or script and can hold no markup."""

import hashlib
import re

import matplotlib
from markupsafe import Markup, escape
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import TextPath

_FORMULA = re.compile(r"\\\((.{1,2000}?)\\\)", re.DOTALL)
_UNITS_PER_EM = 200
_SIZE_IN_TEXT = 1.12
_COMMANDS = {Path.MOVETO: "M", Path.LINETO: "L", Path.CURVE3: "Q", Path.CURVE4: "C", Path.CLOSEPOLY: "Z"}


class Typesetter:
    """Serves one page, on which each formula is drawn once and then referred to."""

    def __init__(self) -> None:
        self._uses: dict[str, Markup] = {}
        self._outlines: list[Markup] = []

    def __call__(self, text: str) -> Markup:
        parts = _FORMULA.split(text)
        return Markup().join(self._formula(part) if index % 2 else escape(part) for index, part in enumerate(parts))

    def definitions(self) -> Markup:
        """Belongs at the end of the page, once all formulas are known."""
        hidden = Markup('<svg width="0" height="0" style="position:absolute" aria-hidden="true"><defs>{}</defs></svg>')
        return hidden.format(Markup().join(self._outlines))

    def _formula(self, latex: str) -> Markup:
        if latex not in self._uses:
            try:
                self._uses[latex] = self._draw(latex)
            except (ValueError, RecursionError):
                self._uses[latex] = Markup("<code>{}</code>").format(latex)
        return self._uses[latex]

    def _draw(self, latex: str) -> Markup:
        with matplotlib.rc_context({"text.parse_math": True}):
            font = FontProperties(math_fontfamily="stix")
            path = TextPath((0, 0), f"${_for_mathtext(latex)}$", size=_UNITS_PER_EM, prop=font, usetex=False)
        segments = [(_COMMANDS[code], points) for points, code in path.iter_segments(simplify=False)]
        xs = [x for command, points in segments if command != "Z" for x in points[::2]]
        ys = [y for command, points in segments if command != "Z" for y in points[1::2]]
        left, right, bottom, top = min(xs) - 8, max(xs) + 8, min(ys) - 4, max(ys) + 4
        outline = "".join(
            command + ("" if command == "Z" else " ".join(f"{value:.0f}" for value in points))
            for command, points in segments
        )
        name = "m" + hashlib.sha256(latex.encode(errors="replace")).hexdigest()[:10]
        self._outlines.append(Markup('<path id="{}" transform="scale(1,-1)" d="{}"/>').format(name, outline))
        em = _SIZE_IN_TEXT / _UNITS_PER_EM
        return Markup(
            '<span class="formula" style="--width:{:.2f}em;vertical-align:{:.2f}em">'
            '<svg class="math" role="img" aria-label="{}" viewBox="{:.0f} {:.0f} {:.0f} {:.0f}">'
            '<use href="#{}"/></svg></span>'
        ).format((right - left) * em, bottom * em, latex, left, -top, right - left, top - bottom, name)


def _for_mathtext(latex: str) -> str:
    """matplotlib spaces a superscript star as if it were a product, and shrinks primes twice."""
    return " ".join(latex.split()).replace("^*", r"^{\!*\!}").replace("''", r"^{\prime\prime}")
