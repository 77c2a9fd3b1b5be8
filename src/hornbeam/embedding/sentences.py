"""The sentences in whatever holds a corpus in memory or on a cluster, and the words in them.

Other libraries' objects are known by their methods, so none of those libraries is imported.
"""

import math
import numbers
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from hornbeam.errors import DataTypeError

Word: TypeAlias = str | int

_SPLIT_FIRST = "Split text first, for instance with str.split or Spark's Tokenizer."


def as_word(token: object) -> Word:
    """A token as the vocabulary keeps it. Ids that shared a column with NaN arrive as floats."""
    if isinstance(token, str):
        return str(token)
    if isinstance(token, numbers.Integral):
        return int(token)
    if isinstance(token, numbers.Real) and float(token).is_integer():
        return int(float(token))
    if isinstance(token, bytes):
        try:
            return token.decode()
        except UnicodeDecodeError:
            raise DataTypeError(f"The word {token!r} is not UTF-8. Decode it first.") from None
    advice = "Drop missing words." if _is_missing(token) else "Convert it with str."
    raise DataTypeError(f"Words must be strings or integers; the corpus holds {token!r}. {advice}")


def sentences_of(corpus: Any) -> Iterator[Iterable[Any]]:
    """Each sentence's tokens. A missing sentence is an empty one."""
    for number, row in enumerate(_rows(corpus)):
        if type(row) is not list:
            row = _plain(row)
            if isinstance(row, Mapping) or hasattr(row, "asDict"):
                row = _sentence_in_record(row)
            if _is_missing(row):
                row = []
            elif not _is_list(row):
                raise DataTypeError(
                    f"Sentence {number} is a {type(row).__name__}, not a list of words. "
                    + _SPLIT_FIRST
                )
        yield row


def _rows(corpus: Any) -> Iterable[Any]:
    if hasattr(type(corpus), "toLocalIterator"):  # Spark's frames and RDDs
        corpus = corpus.toLocalIterator()
    if hasattr(type(corpus), "read_next_batch"):  # Arrow's readers
        return (row for batch in corpus for row in _rows(batch))
    names = corpus if isinstance(corpus, Mapping) else _column_names(corpus)
    if names is not None:
        lists = [name for name in names if _holds_lists(corpus[name])]
        corpus = corpus[_only(lists, names)]
    if not isinstance(corpus, Iterable) and not hasattr(corpus, "__getitem__"):
        raise DataTypeError(f"A corpus must be a list of sentences; got a {type(corpus).__name__}.")
    rows: Iterable[Any] = corpus
    return rows


def _column_names(corpus: Any) -> list[Any] | None:
    for attribute in ("column_names", "columns"):
        if hasattr(type(corpus), attribute) and hasattr(corpus, "__getitem__"):
            return list(getattr(corpus, attribute))
    return None


def _holds_lists(column: Any) -> bool:
    cells = (cell for cell in map(_plain, column) if not _is_missing(cell))
    return _is_list(next(cells, None))


def _sentence_in_record(record: Any) -> Any:
    """The one list in a Spark row or a dict. A dict of counts, a bag of words, is its own keys."""
    is_dict = isinstance(record, Mapping)
    fields = record if is_dict else record.asDict()
    lists = [name for name, value in fields.items() if _is_list(value)]
    if not lists and is_dict and not any(isinstance(value, str) for value in fields.values()):
        return None if list(fields.values()) == [None] else list(fields)
    if not lists and None in fields.values():
        return None
    return _plain(fields[_only(lists, fields)])


def _only(lists: list[Any], names: Iterable[Any]) -> Any:
    if len(lists) > 1:
        raise DataTypeError(f"The columns {lists} all hold lists. Select the one with the words.")
    if not lists:
        raise DataTypeError(
            f"None of the columns {list(names)[:10]} holds lists of words. {_SPLIT_FIRST} "
            "If each cell is a word, pass the table as an array."
        )
    return lists[0]


def _plain(value: Any) -> Any:
    """Arrow's scalars and any library's arrays as Python's values, which hash by content."""
    for method in ("as_py", "to_pylist", "tolist", "to_list"):
        if hasattr(value, method):
            return getattr(value, method)()
    return value


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _is_missing(value: object) -> bool:
    is_nan = isinstance(value, float) and math.isnan(value)
    return value is None or is_nan or type(value).__name__ == "NAType"
