"""Where the table lies in a delimited file: DuckDB finds the dialect, and we find the header."""

import itertools
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from hornbeam.columns.files import spellings
from hornbeam.columns.files.headers import judge_numbers
from hornbeam.columns.files.options import ReadOptions
from hornbeam.columns.files.quoting import Dialect
from hornbeam.columns.matching import listed
from hornbeam.errors import DataError
from hornbeam.runtime import log

_TOP_RECORDS = 30
_SAMPLE_RECORDS = 200
_NO_EXTENSIONS = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


@dataclass(frozen=True)
class Layout:
    """`fields` is how many cells most rows have, which a trailing separator makes one too many."""

    names: list[str]
    named: bool
    title_lines: int
    lines_before_data: int
    fields: int


def find_dialect(sample: str, options: ReadOptions) -> Dialect:
    import duckdb

    lines = [line for line in sample.split("\n") if line.strip()]
    with (
        tempfile.TemporaryDirectory() as folder,
        duckdb.connect(config={**_NO_EXTENSIONS, "threads": 1}) as database,
    ):
        # DuckDB reads few encodings and compressions, so it is shown the decoded sample.
        copy = Path(folder, "sample.csv")
        copy.write_bytes("\n".join(lines).encode(errors="replace") + b"\n")

        def sniff(delimiter: str | None, ragged: bool) -> tuple[str, str, str, int] | None:
            given = {"delim": delimiter} if delimiter else {}
            query = (
                "SELECT Delimiter, Quote, Escape, SkipRows FROM sniff_csv($file, all_varchar=true,"
                f" comment='', null_padding=$ragged{', delim=$delim' * len(given)})"
                " WHERE len(Columns) > 1"
            )
            try:
                values = {"file": str(copy), "ragged": ragged, **given}
                found = database.execute(query, values).fetchone()
            except duckdb.Error:
                return None
            return found if found and found[3] <= (len(lines) - 1) * 0.8 else None

        # Decimal commas pass for delimiters, so a tab or semicolon that fits as well is preferred.
        rivals = [mark for mark in "\t;" if mark in sample]
        candidates = [options.delimiter] if options.delimiter else [*rivals, None]
        fitting = [found for mark in candidates if (found := sniff(mark, ragged=False))]
        usual = [mark for mark in rivals if sum(mark in line for line in lines) > 0.9 * len(lines)]
        best = min(fitting, key=lambda found: found[3], default=None)
        if best is None or (usual and best[0] not in usual and best[3] > 0):
            best = sniff(options.delimiter or next(iter(usual), None), ragged=True) or best
    delimiter, quote, escape, _ = best or (options.delimiter or ",", '"', "", 0)
    quotes = options.quotes
    if quotes is None:
        # Only tab-separated text is commonly written with no quoting at all.
        quotes = delimiter != "\t" or quote == '"' or '"' not in sample
    is_escaped = quotes and escape == "\\" and '\\"' in sample
    return Dialect(delimiter, quotes, options.backslash or ("quoted" if is_escaped else "plain"))


@dataclass(frozen=True)
class _Record:
    first_line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def find_layout(path: Path, sample: str, dialect: Dialect, options: ReadOptions) -> Layout:
    records = _records(sample, dialect, options.skip_lines or 0)
    if not records:
        raise DataError(f"{path} has no rows.")
    counts = Counter(len(record.cells) for record in records[len(records) // 2 :])
    fields = counts.most_common(1)[0][0]
    top = records[: _TOP_RECORDS if options.skip_lines is None else 1]
    header = None if options.header is False else _find_header(path, top, records, options)
    if header is None:
        first_column = pa.array([record.cells[0] for record in records[-5:]])
        begins_with_values = spellings.is_value(first_column).all()

        def is_title(record: _Record) -> bool:
            is_word = not spellings.is_value(pa.array(record.cells[:1]))[0]
            alone = record.filled == 1 < fields and bool(record.cells[0])
            return alone and is_word and (len(record.cells) == 1 or bool(begins_with_values))

        titles = itertools.takewhile(is_title, top)
        start = max((r.last_line for r in titles), default=options.skip_lines or 0)
        return Layout([f"Column_{index}" for index in range(fields)], False, start, start, fields)
    names = list(header.cells)
    below = [record.cells for record in records if record.first_line > header.last_line]
    while not names[-1] and not any(any(cells[len(names) - 1 :]) for cells in below):
        names.pop()
    return Layout(names, True, header.first_line - 1, header.last_line, max(fields, len(names)))


def _records(sample: str, dialect: Dialect, skipped: int) -> list[_Record]:
    reader = dialect.reader(dialect.standard_lines(line + "\n" for line in sample.split("\n")[:-1]))
    records, line = [], skipped
    for cells in reader:
        record = _Record(line + 1, skipped + reader.line_num, [cell.strip() for cell in cells])
        line = record.last_line
        if record.filled:
            records.append(record)
        if len(records) == _SAMPLE_RECORDS:
            break
    return records


def _find_header(
    path: Path, top: list[_Record], records: list[_Record], options: ReadOptions
) -> _Record | None:
    """The first record that fills the table's width, if it is unlike the values below it."""
    body = records[max(1, len(records) // 4) :]
    used = len({index for record in body for index, cell in enumerate(record.cells) if cell})
    looks = _looks(records, options)
    # For each column that is mostly values, the forms that they have.
    numeric = {
        index: set(cells) - {"word", "missing", None}
        for index, cells in enumerate(itertools.zip_longest(*(looks[r.first_line] for r in body)))
        if sum(look not in ("word", "missing", None) for look in cells) > cells.count("word")
    }

    def above_numbers(record: _Record, look: str) -> list[str]:
        """Its cells that are a "value" like those below, or a "word": a date above numbers is."""
        seen = looks[record.first_line]
        return [
            record.cells[i]
            for i, forms in numeric.items()
            if i < len(seen) and seen[i] != "missing"
            if _is_like(record.cells[i], seen[i], forms) == (look == "value")
        ]

    def heads(record: _Record) -> bool:
        return bool(above_numbers(record, "word")) or not numeric

    chosen = top[0]
    for earlier, record in itertools.pairwise(top):
        # A title as wide as the table is told from the header by the empty line below it.
        after_gap = record.first_line > earlier.last_line + 1 and bool(numeric)
        is_title = chosen.filled < used - (not chosen.cells[0])
        if (
            heads(record)
            and (len(record.cells) >= used and not above_numbers(record, "value"))
            and (record.filled > chosen.filled if is_title else after_gap)
            and record.filled >= chosen.filled
        ):
            chosen = record
        elif not heads(record) and record.filled >= used:
            break
    if chosen is top[0] and chosen.filled <= used // 2 and any(chosen.cells[:1]):
        chosen = next((record for record in top if record.filled > used // 2), chosen)
    if options.header:
        return chosen
    if not body:
        return chosen if {*looks[chosen.first_line]} <= {"word", "missing"} else None
    numbers = above_numbers(chosen, "value")
    if heads(chosen) and (not numbers or _count_up(numbers)):
        return chosen
    places = [i for i in numeric if looks[chosen.first_line][i : i + 1] in (["number"], ["amount"])]
    below = [r.cells for r in records if r.first_line > chosen.last_line]
    verdict = judge_numbers(
        [chosen.cells[i] for i in places],
        [[cells[i] if i < len(cells) else "" for i in places] for cells in below],
    )
    # pandas leaves the name of its row numbers empty, and calls unnamed columns 0, 1, 2.
    if not chosen.cells[0] and chosen.cells[1:] == list(map(str, range(len(chosen.cells) - 1))):
        row_numbers = {cells[0] for cells in below if cells[0].isdecimal()}
        verdict = "names" if len(row_numbers) == len(below) else verdict
    line, choice = f"Line {chosen.first_line} of {path}", options.spell("header", True, False)
    if heads(chosen) and verdict != "names":
        raise DataError(
            f"{line} has both words and numbers above columns of numbers "
            f"({above_numbers(chosen, 'word')[0][:40]!r}, {numbers[0]!r}). Say whether it names "
            f"the columns with {choice}."
        )
    if heads(chosen) or (verdict == "names" and not options.by_position):
        return chosen
    if verdict != "data":
        doubt = f"{line} ({listed(chosen.cells, 4)}) is unlike the rows below it"
        if not options.by_position:
            raise DataError(f"{doubt}. Say whether it names the columns with {choice}.")
        log.warning(
            f"{doubt}, but is read as data, since the model's features have no names. Say whether "
            f"it names the columns with {choice}."
        )
    return None


def _is_like(cell: str, look: str, forms: set[str | None]) -> bool:
    # A zero needs no sign, and a column of 0 and 1 may be spelled as booleans too.
    return look in forms or (cell in ("0", "1") and bool(forms & {"amount", "boolean"}))


def _count_up(cells: list[str]) -> bool:
    """Whether the cells are like 0, 1, 2 or 2023, 2024: numbers that could be names."""
    if len(cells) < 2 or not all(cell.isdecimal() and len(cell) < 9 for cell in cells):
        return False
    return all(int(b) == int(a) + 1 for a, b in itertools.pairwise(cells))


def _looks(records: list[_Record], options: ReadOptions) -> dict[int, list[str]]:
    """For each record's first line, each cell's form as a value, or else "word" or "missing"."""
    cells = pa.array([cell for record in records for cell in record.cells], pa.string())
    absent = spellings.means_missing(cells, options.missing)
    looks = (
        "missing" if gone else form or "word"
        for gone, form in zip(absent.tolist(), spellings.forms(cells).tolist(), strict=True)
    )
    return {r.first_line: list(itertools.islice(looks, len(r.cells))) for r in records}
