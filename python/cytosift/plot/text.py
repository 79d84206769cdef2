"""Names and numbers as plots and pages write them."""

import math


def shortened(name: object, longest: int) -> str:
    """Printable, and cut in the middle, since long names mostly differ at their ends."""
    text = "".join(c if c.isprintable() else " " for c in str(name))
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"


def significant(value: float) -> str:
    """Three significant digits, and no exponent."""
    if not math.isfinite(value):
        return str(value)
    return f"{value:,.{min(6, max(0, 2 - math.floor(math.log10(abs(value) or 100))))}f}"
