"""How the cells of a CSV or TSV file are set apart."""

DELIMITERS = ",;\t|"
# With one column nothing needs separating, and spreadsheets differ in which commas they quote.
NO_DELIMITER = "\x1f"
LINES_SEARCHED_FOR_HEADER = 30


def is_spaced(header_line: str, delimiter: str, width: int) -> bool:
    """Whether a space follows each delimiter, and so belongs to no cell."""
    return header_line.count(delimiter + " ") >= width - 1 > 0


def are_quotes_text(rows_if_quoted: int | None, rows_if_bare: int | None) -> bool:
    """Spreadsheets quote TSV cells. Most corpora do not, and there a lone quote would swallow rows.

    A count is None where the file cannot be read that way.
    """
    return rows_if_bare is not None and (rows_if_quoted is None or rows_if_quoted < rows_if_bare)
