"""Clouds as text: a point a line, as scanners' tools and spreadsheets save them."""

import re
from pathlib import Path

import numpy as np

from ff_ros.errors import InputError
from ff_ros.limits import check_point_count

TEXT_SUFFIXES = (".xyz", ".asc", ".pts", ".txt", ".csv")
SPREADSHEET_ERROR = r"#(N/A|(DIV/0|VALUE|REF|NUM)!|NAME\?)"  # a missing number, not a comment
NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+|nan|inf)(e[-+]?\d+)?", re.IGNORECASE)
MOST_TITLE_LINES = 30
COLOR_NAMES = (("r", "g", "b"), ("red", "green", "blue"), ("diffuse_red", "diffuse_green", "diffuse_blue"))
NORMAL_NAMES = (("nx", "ny", "nz"), ("normal_x", "normal_y", "normal_z"))


def holds_rows(path: Path) -> bool:
    """Whether a text file begins as a cloud does, and not as a note."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return _first_row(file.read(10_000).splitlines()) is not None


def read_text_cloud(path: Path) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
    """Points, normals and colours. Without a line of names, columns are an optional index, x y z, and then the rest."""
    text = re.sub(SPREADSHEET_ERROR, "nan", path.read_text("utf-8-sig", "replace"))
    lines = [line for line in text.splitlines() if line.strip(' \t,;"')]
    check_point_count(len(lines))
    if (start := _first_row(lines)) is None:
        raise InputError("it has no lines of x, y and z" + ("; save it as UTF-8" if "\0" in text else ""))
    titles = lines[:start]
    rows = [line for line in lines[start:] if line.lstrip()[0] not in "#/"]
    if path.suffix.lower() == ".pts":  # each scan begins with its number of points
        declared = sum(int(line) for line in lines if line.strip().isdigit())
        rows = [line for line in rows if not line.strip().isdigit()]
        if len(rows) < declared:
            raise InputError(f"it is cut off after {len(rows)} of {declared} points")
    separator = _separator_of(rows[0])
    table = _table_of(rows, separator)
    names = next(filter(None, (_names_in(title, separator, table) for title in reversed(titles))), None)
    if names is None:
        table = table[:, ~np.isnan(table).all(0)]
        table = table[:, 1:] if table.shape[1] > 3 and _is_index(table[:, 0]) else table
        if table.shape[1] < 3:
            raise InputError("each line needs x, y and z")
        if separator == "," and table.shape[1] == 6 and (table % 1 == 0).all() and table[:, 3:].max() > 255:
            raise InputError("its commas seem to be both separators and decimal points; save it with semicolons")
        return table[:, :3], *_normals_and_colors(table[:, 3:])
    columns = dict(zip(names, table.T, strict=False))
    normals, colors = named_triple(columns, NORMAL_NAMES), named_triple(columns, COLOR_NAMES)
    if normals is None and colors is None:
        normals, colors = _normals_and_colors(table[:, 1 + max(map(names.index, "xyz")) :])
    return np.stack([columns[axis] for axis in "xyz"], 1), normals, None if colors is None else as_rgb(colors)


def named_triple(columns: dict[str, np.ndarray], spellings: tuple[tuple[str, ...], ...]) -> np.ndarray | None:
    names = next((names for names in spellings if columns.keys() >= set(names)), ())
    return np.stack([np.ravel(columns[name]) for name in names], 1) if names else None


def as_rgb(values: np.ndarray) -> np.ndarray:
    """uint8, from colours that go up to 1, to 255 or to 65,535."""
    if values.dtype == np.uint8:
        return values
    values = np.nan_to_num(values)
    white = next((white for white in (1, 255) if values.max() <= white), 65_535)
    return np.rint(values * (255 / white)).clip(0, 255).astype(np.uint8)


def _first_row(lines: list[str]) -> int | None:
    """The first line that is mostly numbers. One with a bad cell must be refused, and not passed over as a title."""
    for index, line in enumerate(lines[:MOST_TITLE_LINES]):
        cells = re.findall(r'[^\s,;"]+', line)
        numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in cells)
        if len(cells) >= 3 and 2 * numbers > len(cells) and not re.match("[#/]", line.lstrip()):
            return index
    return None


def _separator_of(row: str) -> str:
    if ";" in row:
        return ";"
    has_decimal_commas = len(row.split()) >= 3 and not re.search(r"\D,|,\D", row)
    return "," if "," in row and not has_decimal_commas else " "


def _table_of(rows: list[str], separator: str) -> np.ndarray:
    text = "\n".join(rows)
    decimal_comma = r'("[-+]?\d+),(?=\d[-+\deE]*")' if separator == "," else r"(\d),(?=\d)"
    text = re.sub(decimal_comma, r"\1.", text).replace('"', "")
    if separator != " ":
        text = re.sub(rf"(?m)(^|(?<={separator}))[ \t]*(?={separator}|$)", "nan", text).replace(separator, " ")
    try:
        return np.loadtxt(text.splitlines(), ndmin=2)
    except ValueError as error:
        raise InputError(f"each line must hold the same number of numbers: {str(error).split(';')[0]}") from error


def _names_in(title: str, separator: str, table: np.ndarray) -> list[str] | None:
    """The columns' names, if this line has them."""
    title = re.sub(r'"|^[\s/#]+(?=\w)| *[(\[].*?[)\]]', "", title.lower())
    names = [name.strip() for name in title.split(separator.strip() or None)]
    if not set(names) >= set("xyz"):
        return None
    if len(names) < table.shape[1] and _is_index(table[:, 0]):  # pandas and R leave that column unnamed
        return ["index", *names]
    return names if max(map(names.index, "xyz")) < table.shape[1] else None


def _is_index(column: np.ndarray) -> bool:
    return len(column) > 1 and bool((np.diff(column) > 0).all() and (column % 1 == 0).all())


def _normals_and_colors(rest: np.ndarray) -> tuple[np.ndarray | None, np.ndarray | None]:
    """From the columns after z, by what they hold. An odd one that comes first is intensity."""
    normals = colors = None
    for start in range(rest.shape[1] % 3, rest.shape[1], 3):
        triple = rest[:, start : start + 3]
        if np.allclose(np.linalg.norm(triple, axis=1), 1, atol=0.02):
            normals = triple
        elif triple.min() >= 0 and triple.max() <= 255:
            colors = as_rgb(triple)
    return normals, colors
