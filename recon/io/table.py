"""Delimited text as people save it: any separator, titles, comments, empty rows, decimal commas."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from recon.common import Advice, Array, InputError
from recon.io import atomic

SUFFIXES = (".csv", ".tsv", ".txt", ".xyz")
MAX_BYTES = 2**28  # A table is held in memory, so a larger file is refused.
SEPARATORS = ("\t", ";", "|", ",", " ")  # Of two that fit equally well, the earlier is taken.
SAMPLE_LINES = 300  # The separator, the header and the decimal mark are found from this many lines.
BLANKS = frozenset({"", "nan", "na", "n/a", "#n/a", "null", "none", "-"})  # These cells hold no value.

_EMPTY = ' \t,;|"'  # A row without data holds only these characters.
# This matches a cell that looks like a number in any convention.
_NUMBER = re.compile(r"[-+−]?(\d[\d.,'’\xa0\u202f ]*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_TO_ASCII = str.maketrans("−－．，", "--.,", "'’\xa0\u202f ")  # It also deletes what spaces out groups of digits.
# This matches a row that starts with a label such as #12 or #N/A, and has three numbers after it.
_LABELLED = re.compile(r'[ "]*#[^\s#,;|]*("?[,;|\t]|(?<=\d) )(.*?[,;|\s]+)??("?[-+]?\.?\d[\d.eE+-]*"?([,;|\s]+|$)){3}')
_DECIMAL = {mark: re.compile(rf"[-+]?\d*\{mark}\d+") for mark in ",."}  # These match 1,5 and 1.5.
_TOTAL = re.compile(  # This matches a cell that labels a row of totals.
    r"^ *((grand |sub)?totals?|sum(me|ma)?|mean|average|avg|median|min|max|gesamt|mittelwert|Σ):? *$", re.I | re.M
)
# These match numbers in which the mark may group thousands, as in 1,234.5 and 1.234,5.
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{other}\d*)?") for mark, other in (",.", ".,")}


def plain_name(cell: str) -> str:
    """Return a column's name in lower case, without a unit in brackets."""
    return re.sub(r"\s*[(\[].*[)\]]$", "", cell.strip().lstrip("#/%").strip()).lower()


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    separator: str
    header: list[str] | None
    columns: list[list[str]]
    lines: list[int]  # Each row's line in the file.
    commented: int = 0  # Rows of numbers that were taken for comments.

    def label(self, column: int) -> str:
        return repr(self.header[column]) if self.header and self.header[column] else f"column {column + 1}"

    def error(self, row: int, message: str, *advice: Advice) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {message}", *advice)

    def labelled_totals(self) -> Array:
        """Mark the rows in which a cell says that they sum up the others."""
        totals = np.zeros(len(self.lines), bool)
        for cells in self.columns:
            if _TOTAL.search("\n".join(cells)):
                totals |= [bool(_TOTAL.fullmatch(cell)) for cell in cells]
        return totals

    def numbers(self, column: int) -> Array:
        """Return the column as float64, with NaN for blank cells."""
        if self._decimals == "," and self._points_may_group(column):
            raise self._ambiguous(column, ".")
        try:
            return np.array(self.columns[column], "f8")
        except ValueError:
            cells = [cell.strip().translate(_TO_ASCII) for cell in self.columns[column]]
        decimal = self._decimal_mark(column, cells)
        grouping = "." if decimal == "," else ","
        values = np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            if cell.lower() not in BLANKS and not _TOTAL.fullmatch(cell):
                grouped = grouping in cell and _GROUPED[grouping].fullmatch(cell)
                try:
                    values[row] = float((cell.replace(grouping, "") if grouped else cell).replace(decimal, "."))
                except ValueError:
                    written = self.columns[column][row].strip()
                    raise self.error(row, f"{written!r} in {self.label(column)} is not a number.") from None
        return values

    def _decimal_mark(self, column: int, cells: list[str]) -> str:
        """Decide between a decimal comma and a decimal point, and refuse a column that could have either."""
        commas = [cell for cell in cells if "," in cell]
        if not all(map(_GROUPED[","].fullmatch, commas)):
            return "." if any("." in cell and _GROUPED[","].fullmatch(cell) for cell in commas) else ","
        if not commas or any("." in cell for cell in cells) or any(cell.count(",") > 1 for cell in commas):
            return "."
        # Each comma now stands before exactly three digits, so only the rest of the table can tell what it means.
        many_whole = sum(cell.lstrip("+-").isdigit() for cell in cells) > 0.1 * len(cells)
        usual_mark = self._decimals or ("," if self.separator == ";" else ".")
        if self.separator == "," or many_whole or usual_mark == ".":
            raise self._ambiguous(column, ",")
        return ","

    @cached_property
    def _decimals(self) -> str | None:
        """The decimal mark that numbers anywhere in the first rows show beyond doubt."""
        cells = [cell.strip() for column in self.columns for cell in column[:SAMPLE_LINES]]
        for mark in ",.":
            if any(_DECIMAL[mark].fullmatch(cell) and not _GROUPED[mark].fullmatch(cell) for cell in cells):
                return mark
        return None

    def _points_may_group(self, column: int) -> bool:
        """Whether all the column's numbers that have a mark look like 1.250, which can be read two ways."""
        marked = [cell.strip() for cell in self.columns[column] if "." in cell or "," in cell]
        return bool(marked) and all(_GROUPED["."].fullmatch(cell) and _DECIMAL["."].fullmatch(cell) for cell in marked)

    def _ambiguous(self, column: int, mark: str) -> InputError:
        row, cell = next((row, cell.strip()) for row, cell in enumerate(self.columns[column]) if mark in cell)
        advice = "Save the table without thousands separators, and with decimal points."
        name = "comma" if mark == "," else "point"
        return self.error(row, f"the {name} in {cell!r} may mark thousands or decimals. {advice}")


def _split(lines: Iterable[str], separator: str) -> Any:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _count_numbers(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell.strip())) for cell in cells)


def _is_comment(line: str) -> bool:
    return line.lstrip(' "').startswith(("#", "//", "%")) and not _LABELLED.match(line)


def _text(path: Path, encoding: str | None) -> str:
    with atomic.os_errors("read", path):
        size = path.stat().st_size
        if size > MAX_BYTES:
            raise InputError(f"{path} is {size >> 20} MiB; the limit for a table is {MAX_BYTES >> 20} MiB.")
        try:
            return path.read_text(encoding or "utf-8").removeprefix("\ufeff")
        except LookupError as error:
            raise InputError(f"--encoding {encoding} is not a known encoding.") from error
        except UnicodeError as error:
            advice = Advice("Name its encoding, as in --encoding cp1252 (or utf-16).", ("--encoding",))
            raise InputError(f"{path} is not {encoding or 'UTF-8'} text.", advice) from error


def _cells(line: str, separator: str) -> list[str]:
    """Split a line into cells. A comment is split too, as it may be the header."""
    return next(_split([line.lstrip("#/% ") if _is_comment(line) else line], separator), [])


def _separator(lines: list[str]) -> str:
    """Choose the separator that gives the most rows of three numbers, or else of two."""

    def score(mark: str) -> int:
        counts = [_count_numbers(_cells(line, mark)) for line in lines]
        return sum(2 * (count >= 3) + (count >= 2) for count in counts)

    return max(SEPARATORS, key=score)


def _count_filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _layout(path: Path, lines: list[str], names: frozenset[str]) -> tuple[str, list[str] | None, int]:
    """Find the separator, the header if there is one, and the index of the line where the data start."""
    filled = ((i, line) for i, line in enumerate(lines) if line.strip(_EMPTY))
    sample = dict(itertools.islice(filled, SAMPLE_LINES))
    data = [i for i, line in sample.items() if not _is_comment(line)]
    separator = _separator([sample[i] for i in data])
    rows = {i: _cells(line, separator) for i, line in sample.items()}
    numbers = {i: _count_numbers(cells) for i, cells in rows.items()}
    if all(numbers[i] < 2 for i in data):
        raise InputError(f"{path} holds no rows of numbers.")
    named = [i for i in rows if sum(plain_name(cell) in names for cell in rows[i]) >= 2 and numbers[i] < 2]
    if named:
        first = next((i for i in data if i > named[0] and numbers[i]), len(lines))
        header = rows[max(i for i in named if i < first)]
    else:  # A header of unknown names is the last full row above the numbers, if it is as long as their row.
        first = next((i for i in data if numbers[i] >= max(2, _count_filled(rows[i]) / 2)), data[0])
        full = max(_count_filled(rows[first]) - 1, 3)
        above = [rows[i] for i in data if i < first and _count_filled(rows[i]) >= full]
        header = above[-1] if above and len(above[-1]) == len(rows[first]) else []
    return separator, [cell.strip() for cell in header] or None, first


def _rows(path: Path, lines: list[str], first: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row from the line `first` on, with the index of its first line. Quoted cells may span lines."""
    reader, start = _split((line + "\n" for line in lines[first:]), separator), first
    for cells in reader:
        end = first + reader.line_num
        swallowed = (line.partition('"')[0].split(separator) for line in lines[start + 1 : end])
        if end > start + 1 and ('"' not in lines[end - 1] or any(_count_numbers(each) >= 3 for each in swallowed)):
            raise InputError(f"{path}, line {start + 1}: a quotation mark is not closed.")
        if lines[start].strip(_EMPTY):
            yield start, cells
        start = end


def read_table(path: Path, encoding: str | None, names: frozenset[str]) -> Table:
    """Read a table. A line with two of `names`, which are in lower case, is the header."""
    lines = _text(path, encoding).split("\n")
    columns, kept, commented = list[list[str]](), list[int](), 0
    try:
        separator, header, first = _layout(path, lines, names)
        for line, cells in _rows(path, lines, first, separator):
            if _is_comment(lines[line]):
                commented += _count_numbers(_cells(lines[line], separator)) >= 3
                continue
            if not columns:
                if header and len(cells) == len(header) + 1 and cells[0] == "1" and separator == " ":
                    header = ["", *header]  # R numbers the rows, and gives that column no name.
                columns = [[] for _ in header or cells]
            if cells == header:  # Files that were joined repeat their header.
                continue
            if any(map(str.strip, cells[len(columns) :])):
                raise InputError(
                    f"{path}, line {line + 1}: there are {len(cells)} cells, but only {len(columns)} columns."
                )
            for column, cell in zip(columns, itertools.chain(cells, itertools.repeat(""))):
                column.append(cell)
            kept.append(line + 1)
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as a table: {error}.") from error
    if not kept:
        raise InputError(f"{path} holds no rows of numbers.")
    return Table(path, separator, header, columns, kept, commented)
