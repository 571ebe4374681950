"""Quantities as people read them."""


def format_bytes(size: float) -> str:
    unit, *larger = "B", "KiB", "MiB", "GiB", "TiB"
    while size >= 1024 and larger:
        size, unit = size / 1024, larger.pop(0)
    return f"{size:.0f} {unit}" if unit == "B" or size >= 100 else f"{size:.1f} {unit}"


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
