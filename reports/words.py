"""Outcomes, conclusions and advice in words. The terminal uses them too, so this imports nothing heavy."""

import decimal
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Record = Mapping[str, Any]

OUTCOMES = {
    "refuted": "Refuted",
    "missed": "Passed, but should not",
    "mended": "Passed, but marked as a bug",
    "broken": "Broken",
    "inconclusive": "Inconclusive",
    "known": "Known bug",
    "certified": "Certified",
    "control": "Controls as expected",
}
"""In the order in which a reader should meet them."""
FILTERS = OUTCOMES | {"widened": "Certified at wider limits than asked"}
THEOREM_STANDINGS = {
    "printed": ("Holds as printed", "holds as printed", "hold as printed"),
    "corrected": ("Holds as corrected", "holds once corrected", "hold once corrected"),
    "consequence": ("A consequence holds", "has a consequence that holds", "have a consequence that holds"),
    "unconfirmed": ("Not confirmed", "is not confirmed", "are not confirmed"),
    "undecided": ("Undecided", "is undecided", "are undecided"),
}
"""The badge, and the words for one theorem and for several."""
_CONTROLS = {"fail": "Refuted, as expected", "broken": "Broken, as expected", "inconclusive": "Undecided, as expected"}
_TALLIED = {
    "missed": ("passed unexpectedly", "passed unexpectedly"),
    "mended": ("marked as a bug, but passed", "marked as bugs, but passed"),
    "known": ("known bug", "known bugs"),
    "control": ("control", "controls"),
}


def outcome(claim: Record) -> str:
    """A claim's standing, with the four ways to fail told apart."""
    if claim["standing"] != "failed":
        return str(claim["standing"])
    if claim["verdict"] == "pass":
        return "mended" if claim.get("known") else "missed"
    return "broken" if claim["broken"] else "refuted"


def is_widened(claim: Record) -> bool:
    """Whether a fixed effort certified it at wider limits than were asked for."""
    return claim["standing"] == "certified" and claim.get("asked") is not None


def marks(*claims: Record) -> list[str]:
    """The filters that show any of these claims."""
    found = set(map(outcome, claims)) | {"widened" for claim in claims if is_widened(claim)}
    return [key for key in FILTERS if key in found]


def asked(claim: Record) -> str:
    """What a widened pass set out to prove. Earlier releases stored only its tolerance."""
    words = claim["phrases"].get("asked")
    return f"Asked: that {words}" if words else f"Asked: a tolerance of {claim['asked']:.6g}"


def found(claim: Record) -> str:
    """What the sentence of a claim says was measured or went wrong, without the limits that its headline has."""
    _, headline, rest = str(claim["sentence"]).partition(f"{claim['headline']}: ")
    return re.split(", and must be |, which would have shown ", rest)[0].removesuffix(".") if headline else ""


def badge(claim: Record) -> str:
    if claim["standing"] == "control":
        return _CONTROLS[claim["expected"]]
    return "Certified at a fixed effort" if is_widened(claim) else OUTCOMES[outcome(claim)]


def counted(count: int, one: str, several: str = "") -> str:
    return f"{count:,} {one if count == 1 else several or one + 's'}"


def listed(parts: Sequence[str]) -> str:
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else "".join(parts)


def tally(claims: Iterable[Record]) -> dict[str, str]:
    """Such as "3 certified", for each outcome that occurs."""
    counts = Counter(map(outcome, claims))
    return {key: counted(counts[key], *_TALLIED.get(key, (key, key))) for key in OUTCOMES if counts[key]}


def renewed_pins(baseline: Record) -> list[str]:
    """Those that `--accept` renewed or dropped, from the key `baseline` of a summary of any release."""
    return [*baseline.get("accepted", []), *baseline.get("dropped", [])] if baseline.get("pinned") else []


def on_theorems(theorems: Iterable[Record]) -> str:
    counts = Counter(theorem["standing"] for theorem in theorems)
    return listed([counted(counts[key], *forms[1:]) for key, forms in THEOREM_STANDINGS.items() if counts[key]])


def conclusion(summary: Record) -> str:
    """What a whole run proved, in one line that claims no more than that."""
    said = _on_outcomes(summary)
    reserved = reservations(summary["claims"])
    if not reserved:
        return f"{said}."
    joint = ", but" if summary["status"] == "pass" else ". Also,"
    return f"{said}{joint} {', and '.join(reserved)}."


def reservations(claims: Sequence[Record]) -> list[str]:
    """A clause for each way in which claims that are as expected fall short of what was asked."""
    clauses = []
    widened = [claim for claim in claims if is_widened(claim)]
    if widened:
        passes = counted(len(widened), "pass was", "passes were")
        clauses.append(f"{passes} widened by a fixed effort{_how_far(widened)}")
    known = sum(claim["standing"] == "known" for claim in claims)
    if known:
        clauses.append(counted(known, "known bug stands", "known bugs stand"))
    return clauses


def _how_far(widened: Sequence[Record]) -> str:
    """There is no factor where the tolerance asked for was 0, or where only another limit moved."""
    factors = [claim["tolerance"] / claim["asked"] for claim in widened if 0 < claim["asked"] < claim["tolerance"]]
    if not factors:
        return ""
    # The first rounding drops the error of the division, which the second would round up.
    most = decimal.Context(prec=2, rounding=decimal.ROUND_CEILING).create_decimal(f"{max(factors):.9g}")
    if len(widened) == 1:
        return f" (to {most:,f} times the tolerance asked for)"
    if len(factors) == len(widened):
        return f" (to at most {most:,f} times the tolerance asked for)"
    others = len(widened) - len(factors)
    return f" ({len(factors):,} to at most {most:,f} times the tolerance asked for, {others:,} in another way)"


def _on_outcomes(summary: Record) -> str:
    """A refutation is a finding, and a test that broke is none."""
    claims, status = summary["claims"], summary["status"]
    if status == "pass":
        return "Every claim is as expected" if claims or summary["command"] else "These results make no claim"
    if status == "usage":
        return "Some input could not be used"
    counts = Counter([*map(outcome, claims), *(f"{problem['kind']} test" for problem in summary["problems"])])
    forms = {
        "refuted": ("claim was refuted", "claims were refuted"),
        "missed": ("control passed unexpectedly", "controls passed unexpectedly"),
        "mended": ("claim that is marked as a known bug passed", "claims that are marked as known bugs passed"),
        "broken": ("claim had a broken subject", "claims had broken subjects"),
        "broken test": ("test broke", "tests broke"),
        "crash test": ("test crashed", "tests crashed"),
        "usage test": ("test had bad input", "tests had bad input"),
        "inconclusive": ("claim is inconclusive", "claims are inconclusive"),
    }
    parts = [counted(counts[key], *form) for key, form in forms.items() if counts[key]]
    if not parts:
        return "No finished test failed, but not everything was decided"
    if counts["refuted"] or counts["known"]:
        return listed(parts)
    return f"No claim was refuted, but {listed(parts)}"


def next_step(claim: Record) -> str:
    """What to do about a claim that is not as expected. It quotes none of the user's text."""
    kind = outcome(claim)
    if kind == "inconclusive":
        return _towards_a_verdict(claim)
    if kind == "broken":
        mend = "Mend it, or state with failure_rate= how often it may break."
        if " raised " in found(claim):
            return f"Nothing was refuted: the subject raised an error. {mend} The terminal shows the error's own words."
        return f"Nothing was refuted: the subject gave nothing that can be judged. {mend}"
    if kind == "mended" and claim["asked"] is not None:
        return (
            "It is marked as a known bug, but passed at a fixed effort, which may be too small to show the bug. "
            "Raise replicates=, or remove the mark known= if the bug is mended."
        )
    if kind == "mended":
        return "It is marked as a known bug, but passed. Remove the mark known=, so that the claim guards the fix."
    if kind == "missed":
        return "This control was meant not to pass, so the check cannot see its fault. Tighten the tolerance."
    if claim["check"] == "baseline":
        return "The study is worse than its pin. Undo the change, or renew the pin with --accept if it is meant."
    chance = " Chance does not explain it, so another seed is no remedy." if claim["alpha"] else ""
    return f"The claim is false as it stands in the heading.{chance} Mend the subject, or correct the claim."


def _towards_a_verdict(claim: Record) -> str:
    phrases, needed = claim["phrases"], claim["needed"]
    drawn = phrases.get("drawn", f"{claim['replicates']:,} replicates")
    stopped, more = {
        "time_limit": (f"The time limit stopped it after {drawn}.", "raise time_limit= or --time-limit"),
        "max_replicates": (f"It stopped at its limit of {drawn}.", "raise max_replicates="),
        "results": (f"It used all {drawn.replace('replicates', 'finished results')}.", "simulate more"),
    }.get(claim.get("limit", ""), ("", ""))
    if not stopped and not needed:
        return "More replicates may not help. Remove the cause that the finding names."
    steps = [f"You can {more}."]
    if needed:
        steps = [
            f"It needs about {phrases.get('needed', f'{needed:,}')}{more and ', so ' + more}.",
            "That is a forecast, so leave room: it takes far more if the true value is near a limit.",
        ]
    if claim["certified"] is not None:
        steps += [f"Those drawn certify tolerance={claim['certified']:g}, if that is close enough for your purpose."]
    return " ".join([stopped, *steps]).strip()
