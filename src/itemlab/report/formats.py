"""Numbers as reports print them."""

from decimal import ROUND_HALF_UP, Decimal


def number(value: float | None, style: str = ".2f") -> str:
    """`style` is a Python format, or "p" for a p-value. A missing value is a dash, and zero has no sign."""
    if value is None:
        return "\N{EN DASH}"
    if style == "p":
        return "<.001" if value < 0.001 else f"{value:.3f}".removeprefix("0")
    text = "\N{INFINITY}" if value == float("inf") else format(value, style)
    return (text if text.strip("-0.%") else text.lstrip("-")).replace("-", "\N{MINUS SIGN}")


def number_range(low: float | None, high: float | None, style: str = ".2f") -> str:
    """'0.12 to 0.48', or a dash if there is no interval."""
    return number(None) if low is None else f"{number(low, style)} to {number(high, style)}"


def number_style(size: float) -> str:
    """A format that shows about three digits of numbers up to this size."""
    if size >= 1e7 or 0 < size < 0.01:
        return ".3g"
    return ",.0f" if size >= 1000 else ".1f" if size >= 20 else ".2f" if size >= 2 else ".3f"


def half_up(value: float, decimals: int = 0) -> Decimal:
    """Round as technical manuals do, so that 12.5 is 13."""
    return Decimal(f"{value:.10f}").quantize(Decimal(1).scaleb(-decimals), ROUND_HALF_UP)


def share(part: int, whole: int, decimals: int = 0) -> str:
    """'12 of 96 (13%)'."""
    return f"{part:,} of {whole:,}" + (f" ({half_up(100 * part / whole, decimals)}%)" if whole else "")


def score_style(slope: float | None) -> str:
    """The format of means and errors on a scale with so many points to a unit of ability; None for ability itself."""
    return ".1f" if slope and slope >= 5 else ".2f"
