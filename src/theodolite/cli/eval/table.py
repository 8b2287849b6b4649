"""Print scores as a table."""


def print_table(rows: dict[str, dict[str, float]], formats: dict[str, str]) -> None:
    """Print a line for each of `rows`, and a column for each metric in `formats`."""
    margin, widths = max(map(len, rows)), {name: max(10, len(name) + 2) for name in formats}
    print(" " * margin + "".join(f"{name:>{width}}" for name, width in widths.items()))
    for label, row in rows.items():
        cells = (f"{row[name]:{width}{formats[name]}}" for name, width in widths.items())
        print(f"{label:<{margin}}" + "".join(cells))
