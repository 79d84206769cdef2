"""Names and numbers as plots and pages write them."""

import math

_LONGEST_TITLE = 26


def shortened(name: object, longest: int) -> str:
    """Printable, and cut in the middle, since long names mostly differ at their ends."""
    text = "".join(c if c.isprintable() else " " for c in str(name))
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"


def path_ending(name: str) -> str:
    """A long path loses its first parts, in which it is like the others."""
    if len(name) <= _LONGEST_TITLE or name.count("/") < 2:
        return name
    return "…/" + "/".join(name.split("/")[-2:])


def brief(value: float) -> str:
    """At most four letters for most values, such as "1.2k"."""
    if abs(value) >= 995:
        unit, suffix = (1e6, "M") if abs(value) >= 995_000 else (1e3, "k")
        return f"{float(f'{value / unit:.2g}'):g}{suffix}"
    return f"{value:.0f}" if abs(value) >= 10 else f"{round(value, 1) + 0.0:.1f}"


def significant(value: float) -> str:
    """Three significant digits, and no exponent."""
    if not math.isfinite(value):
        return str(value)
    return f"{value:,.{min(6, max(0, 2 - math.floor(math.log10(abs(value) or 100))))}f}"
