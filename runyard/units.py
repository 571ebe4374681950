"""Quantities as people read them."""

import re


def format_bytes(size: float) -> str:
    unit, *larger = "B", "KiB", "MiB", "GiB", "TiB"
    while size >= 1024 and larger:
        size, unit = size / 1024, larger.pop(0)
    return f"{size:.0f} {unit}" if unit == "B" or size >= 100 else f"{size:.1f} {unit}"


def format_amount(count: float) -> str:
    """Three figures, as in 124M or 8.92B."""
    unit, *larger = "", "k", "M", "B", "T"
    while count >= 999.5 and larger:
        count, unit = count / 1000, larger.pop(0)
    return f"{count:.3g}{unit}"


def parse_bytes(text: str) -> int:
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?(?:([KMGT])(I?))?B?", text.strip().upper())
    if not match:
        raise ValueError(f'"{text}" is not a size. Write it as in 500MiB or 2TB.')
    return int(float(match[1]) * (1024 if match[3] else 1000) ** " KMGT".index(match[2] or " "))


def format_duration(seconds: float) -> str:
    """The two largest units, as in 2 h 5 min."""
    if seconds < 9.95:
        return f"{seconds:.1f} s".replace(".0 ", " ")
    left, parts = round(seconds), list[str]()
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60), ("s", 1)):
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count} {unit}" if count else "")
    return " ".join(parts[:2]).strip()


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_price(amount: float, currency: str = "") -> str:
    """With two decimals, or up to four where they say something."""
    digits = f"{amount:,.4f}".removesuffix("0").removesuffix("0")
    return f"{digits} {currency}".strip()


def format_cost(amount: float, currency: str = "") -> str:
    return f"{amount:,.2f} {currency}".strip()
