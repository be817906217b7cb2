"""CSV as W&B, pandas and spreadsheets write it."""

import csv
from collections.abc import Iterator
from itertools import chain, islice
from typing import TextIO

import pyarrow as pa

from robustness.errors import InputError
from robustness.exchange.request import ImportOptions
from robustness.exchange.sheet import Sheet, batches, check_size, is_within, loose, text_column

_DELIMITERS = ",;\t|"
_TITLE_LINES = 100


def read_delimited(file: TextIO, source: str, name: str, request: ImportOptions) -> Sheet:
    # The default of 128 KiB is less than a W&B summary that holds histograms.
    csv.field_size_limit(2**24)
    top = list(islice(file, _TITLE_LINES))
    skipped, delimiter = _find_header(top, request, source)
    records = _records(chain(top[skipped:], file), delimiter, skipped, source)
    header = [text.strip() for text in next(records)[1]]
    lines: list[int] = []
    tables = []
    for batch in batches(_rows(records, header, delimiter, source)):
        lines.extend(line for line, _ in batch)
        check_size(source, rows=len(lines))
        columns = zip(*(row for _, row in batch), strict=True)
        tables.append(pa.table([text_column(column) for column in columns], header))
    table = pa.concat_tables(tables) if tables else pa.table({})
    sheet = Sheet(source, name, table, lambda row: f"line {lines[row]}", delimiter)
    if any(line.strip() for line in top[:skipped]):
        sheet.notes.append(f"The header is line {skipped + 1}; what stands above it is not read.")
    return sheet


def _find_header(top: list[str], request: ImportOptions, source: str) -> tuple[int, str]:
    """The first line and delimiter that give all the named columns, or else the likeliest."""
    asked = "\t" if request.delimiter in ("tab", r"\t") else request.delimiter
    if asked is not None and (len(asked) != 1 or asked in '" \r\n'):
        raise InputError(f"--delimiter {asked!r}: give one sign, such as ';', or the word tab")
    names = set(map(loose, request.named))
    best, found = (0, 0, 0, 0), None
    for index in range(len(top)):
        for delimiter in asked or _DELIMITERS:
            try:
                fields = next(csv.reader(top[index:], delimiter=delimiter, skipinitialspace=True))
            except csv.Error:
                continue
            filled = [text for text in fields if text.strip()]
            columns = len(names.intersection(map(loose, filled)))
            keys = sum(any(is_within(name, text) for text in filled) for name in names)
            # The width counts a column with no name, such as pandas's index.
            if filled and (rank := (columns, keys, min(len(filled), 2), len(fields))) > best:
                best, found = rank, (index, delimiter)
        if best[0] == len(names) and best[2] > 1:
            break
    if found is None:
        raise InputError(f"{source} has no header in its first {_TITLE_LINES} lines; is it empty?")
    return found


def _records(
    lines: Iterator[str], delimiter: str, skipped: int, source: str
) -> Iterator[tuple[int, list[str]]]:
    """Each record that is not blank, with the line that it starts on."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for record in reader:
            if "".join(record).strip():
                yield line, record
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{source}, line {line} is not CSV ({error}); close its quotes, "
            "and double any quote inside a value"
        ) from None


def _rows(
    records: Iterator[tuple[int, list[str]]], header: list[str], delimiter: str, source: str
) -> Iterator[tuple[int, list[str]]]:
    # Some programs end every row with a delimiter. Rows that differ in width among themselves are
    # another matter: a value may have slipped into its neighbour's column.
    width = None
    for line, row in records:
        if width is None:
            beyond = row[len(header) :] + header[len(row) :]
            width = len(header) if "".join(beyond).strip() else len(row)
        if len(row) != width or "".join(row[len(header) :]).strip():
            raise InputError(
                f"{source}, line {line} has {len(row)} values where {len(header)} are expected "
                f"(it starts with {row[0][:40]!r}). Give it a value for each column, "
                f"quote values that hold the delimiter {delimiter!r}, name another with "
                "--delimiter, or remove the line"
            )
        # Files that were joined end to end repeat their header.
        if row != header:
            yield line, (row + [""] * (len(header) - width))[: len(header)]
