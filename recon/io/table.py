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

from recon.common import Array, InputError

SUFFIXES = (".csv", ".tsv", ".txt", ".xyz")
MAX_BYTES = 2**28
SEPARATORS = ("\t", ";", "|", ",", " ")
SNIFFED = 300  # lines from which the separator and the header are found
BLANKS = frozenset({"", "nan", "na", "n/a", "#n/a", "null", "none", "-"})

_EMPTY = ' \t,;|"'  # all that a row without data may hold
_NUMBER = re.compile(r"[-+−]?(\d[\d.,'’\xa0\u202f ]*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_SPACING = str.maketrans("−－．，", "--.,", "'’\xa0\u202f ")
_LABELLED = re.compile(r'[ "]*#[^\s#,;|]*("?[,;|\t]|(?<=\d) )(.*?[,;|\s]+)??("?[-+]?\.?\d[\d.eE+-]*"?([,;|\s]+|$)){3}')
_DECIMAL = {mark: re.compile(rf"[-+]?\d*\{mark}\d+") for mark in ",."}
_TOTAL = re.compile(
    r"^ *((grand |sub)?totals?|sum(me|ma)?|mean|average|avg|median|min|max|gesamt|mittelwert|Σ):? *$", re.I | re.M
)
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{other}\d*)?") for mark, other in (",.", ".,")}


def plain_name(cell: str) -> str:
    """A column's name in lower case, without a unit in brackets."""
    return re.sub(r"\s*[(\[].*[)\]]$", "", cell.strip().lstrip("#/%").strip()).lower()


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    separator: str
    header: list[str] | None
    columns: list[list[str]]
    lines: list[int]  # each row's line in the file
    commented: int = 0  # rows of numbers that were taken for comments

    def label(self, column: int) -> str:
        return repr(self.header[column]) if self.header and self.header[column] else f"column {column + 1}"

    def error(self, row: int, message: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {message}")

    def labelled_totals(self) -> Array:
        """The rows in which a cell says that they sum up the others."""
        totals = np.zeros(len(self.lines), bool)
        for cells in self.columns:
            if _TOTAL.search("\n".join(cells)):
                totals |= [bool(_TOTAL.fullmatch(cell)) for cell in cells]
        return totals

    def numbers(self, column: int) -> Array:
        """The column in float64, with NaN for blank cells."""
        if self._decimals == "," and self._may_be_grouped(column, "."):
            raise self._ambiguous(column, ".")
        try:
            return np.array(self.columns[column], "f8")
        except ValueError:
            cells = [cell.strip().translate(_SPACING) for cell in self.columns[column]]
        decimal = self._decimal_mark(column, cells)
        grouping, values = "." if decimal == "," else ",", np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            if cell.lower() not in BLANKS and not _TOTAL.fullmatch(cell):
                grouped = grouping in cell and _GROUPED[grouping].fullmatch(cell)
                try:
                    values[row] = float((cell.replace(grouping, "") if grouped else cell).replace(decimal, "."))
                except ValueError:
                    raise self.error(
                        row, f"{self.columns[column][row].strip()!r} in {self.label(column)} is not a number."
                    ) from None
        return values

    def _decimal_mark(self, column: int, cells: list[str]) -> str:
        commas = [cell for cell in cells if "," in cell]
        if not all(map(_GROUPED[","].fullmatch, commas)):
            return "." if any("." in cell and _GROUPED[","].fullmatch(cell) for cell in commas) else ","
        if not commas or any("." in cell for cell in cells) or any(cell.count(",") > 1 for cell in commas):
            return "."
        whole = sum(cell.lstrip("+-").isdigit() for cell in cells) > 0.1 * len(cells)
        if self.separator == "," or whole or (self._decimals or ("," if self.separator == ";" else ".")) == ".":
            raise self._ambiguous(column, ",")
        return ","

    @cached_property
    def _decimals(self) -> str | None:
        """The decimal mark that numbers anywhere in the first rows show beyond doubt."""
        cells = [cell.strip() for column in self.columns for cell in column[:SNIFFED]]
        plain = (
            mark
            for mark in ",."
            for cell in cells
            if _DECIMAL[mark].fullmatch(cell) and not _GROUPED[mark].fullmatch(cell)
        )
        return next(plain, None)

    def _may_be_grouped(self, column: int, mark: str) -> bool:
        marked = [cell.strip() for cell in self.columns[column] if "." in cell or "," in cell]
        return bool(marked) and all(
            _GROUPED[mark].fullmatch(cell) and _DECIMAL[mark].fullmatch(cell) for cell in marked
        )

    def _ambiguous(self, column: int, mark: str) -> InputError:
        row, cell = next((row, cell.strip()) for row, cell in enumerate(self.columns[column]) if mark in cell)
        advice = "Save the table without thousands separators, and with decimal points."
        return self.error(
            row, f"the {'comma' if mark == ',' else 'point'} in {cell!r} may mark thousands or decimals. {advice}"
        )


def _split(lines: Iterable[str], separator: str) -> Any:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _count_numbers(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell.strip())) for cell in cells)


def _is_comment(line: str) -> bool:
    """A label such as #12 or #N/A before three numbers starts a row of data."""
    return line.lstrip(' "').startswith(("#", "//", "%")) and not _LABELLED.match(line)


def _text(path: Path, encoding: str | None) -> str:
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise InputError(f"{path} is {size >> 20} MiB; the limit for a table is {MAX_BYTES >> 20} MiB.")
        text = path.read_text(encoding or "utf-8").removeprefix("\ufeff")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except LookupError as error:
        raise InputError(f"--encoding {encoding} is not a known encoding.") from error
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(
            f"{path} is not {encoding or 'UTF-8'} text. Name its encoding, as in --encoding cp1252 (or utf-16)."
        )
    return text


def _cells(line: str, separator: str) -> list[str]:
    """A comment is split too, as it may be the header."""
    return next(_split([line.lstrip("#/% ") if _is_comment(line) else line], separator), [])


def _separator(lines: list[str]) -> str:
    """The one that gives the most rows of three numbers, or else of two."""

    def score(mark: str) -> int:
        counts = [_count_numbers(_cells(line, mark)) for line in lines]
        return sum(2 * (count >= 3) + (count >= 2) for count in counts)

    return max(SEPARATORS, key=score)


def _count_filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _layout(path: Path, lines: list[str], names: frozenset[str]) -> tuple[str, list[str] | None, int]:
    """The separator, the header if there is one, and the index of the line where the data start."""
    sample = dict(itertools.islice(((i, line) for i, line in enumerate(lines) if line.strip(_EMPTY)), SNIFFED))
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
    else:  # a header of unknown names is the last full row above the numbers, if it is as long as they are
        first = next((i for i in data if numbers[i] >= max(2, _count_filled(rows[i]) / 2)), data[0])
        full = max(_count_filled(rows[first]) - 1, 3)
        above = [rows[i] for i in data if i < first and _count_filled(rows[i]) >= full]
        header = above[-1] if above and len(above[-1]) == len(rows[first]) else []
    return separator, [cell.strip() for cell in header] or None, first


def _rows(path: Path, lines: list[str], first: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    """From the line `first` on, each with the index of the line where it starts. Quoted cells may span lines."""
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
    """A line with two of `names`, which are in lower case, is the header."""
    lines, columns, kept, commented = _text(path, encoding).split("\n"), list[list[str]](), list[int](), 0
    try:
        separator, header, first = _layout(path, lines, names)
        for line, cells in _rows(path, lines, first, separator):
            if _is_comment(lines[line]):
                commented += _count_numbers(_cells(lines[line], separator)) >= 3
                continue
            if not columns:
                if header and len(cells) == len(header) + 1 and cells[0] == "1" and separator == " ":
                    header = ["", *header]  # R numbers the rows, and gives that column no name
                columns = [[] for _ in header or cells]
            if cells == header:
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
