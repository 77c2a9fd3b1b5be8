"""`hornbeam embed`: train word vectors, in this process or on servers and workers."""

import argparse
import contextlib
import json
from pathlib import Path
from typing import Any

from hornbeam import comm, launch
from hornbeam.cli.settings import check_output
from hornbeam.embedding.distributed import DistributedWord2Vec
from hornbeam.embedding.formats import is_binary_name
from hornbeam.embedding.settings import whole_number
from hornbeam.errors import ParameterError
from hornbeam.runtime import log

_ARGUMENTS = ("corpus_file", "output", "model", "worker_num", "server_num")
_PATHS = ("corpus_file", "output", "model", "checkpoint_dir")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "corpus_file", metavar="CORPUS", help="a UTF-8 file with a sentence a line, or a folder"
    )
    parser.add_argument(
        "settings", nargs="*", metavar="key=value", help="gensim's parameters, as in sg=1 epochs=10"
    )
    parser.add_argument(
        "-o", "--output", help="file for the vectors: word2vec's binary format if .bin, else text"
    )
    parser.add_argument("--model", help="file for the whole model, to train on from Python")
    parser.add_argument("-c", "--config", help="YAML file of parameters; arguments override it")
    parser.add_argument("--worker-num", type=int, help="worker processes (default 1)")
    parser.add_argument(
        "--server-num", type=int, help="server processes (default 0 for one worker, else 1)"
    )
    parser.add_argument("--mpi", action="store_true", help="run on the ranks that mpiexec started")


def run(args: argparse.Namespace) -> None:
    values = _gather_values(args)
    output, model = values.pop("output", None), values.pop("model", None)
    if not output and not model:
        raise ParameterError("Say where the vectors go, as in --output vectors.bin.")
    _check_apart(values["corpus_file"], [output, model, values.get("checkpoint_dir")])
    workers = whole_number("--worker-num", values.pop("worker_num", 1), 1, 1024)
    if "servers" in values:
        raise ParameterError("This command takes --server-num in place of servers=.")
    servers = values.pop("server_num", int(workers > 1 or args.mpi))
    job = DistributedWord2Vec(servers=whole_number("--server-num", servers, 0, 1024), **values)

    def train_and_write(ranks: comm.Communicator) -> None:
        if workers > 1 and ranks.size != servers + workers:
            raise ParameterError(
                f"{servers} servers and {workers} workers need mpiexec -n {servers + workers}."
            )
        for path in (output, model):
            if path and ranks.rank == 0:
                check_output(path, [Path(values["corpus_file"])])
        if (result := job(ranks)) is None:
            return
        if output:
            result.model.wv.save_word2vec_format(output, binary=is_binary_name(output))
        if model:
            result.model.save(model)
        moved = f", {result.bytes_moved / 1e6:,.0f} MB moved" if servers else ""
        if job.verbose:
            log.notice(
                f"Wrote vectors for {len(result.model.wv):,} words to {output or model} "
                f"({result.words / result.seconds:,.0f} words/s{moved})."
            )

    if args.mpi:
        launch.run_mpi(train_and_write)
    elif servers + workers == 1:
        train_and_write(comm.single())
    else:
        job.check_ranks(servers + workers)
        launch.run(train_and_write, servers + workers)


def _check_apart(corpus: str, written: list[str | None]) -> None:
    places = [Path(path).resolve() for path in written if path]
    for place in places:
        if places.count(place) > 1:
            raise ParameterError(f"{place} is given for two outputs. Give each its own name.")
        if Path(corpus).is_dir() and place.is_relative_to(Path(corpus).resolve()):
            raise ParameterError(
                f"{place} is in the corpus's folder, and the next run would read it as text. "
                "Put it elsewhere."
            )


def _gather_values(args: argparse.Namespace) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for word in args.settings:
        key, equals, text = word.partition("=")
        if not equals:
            raise ParameterError(
                f"The argument {word!r} is not of the form key=value. "
                "To train on several files, give their folder."
            )
        if given.setdefault(key, text) != text:
            raise ParameterError(f"The argument {word!r} sets {key} again. Keep one.")
    given |= {name: getattr(args, name) for name in _ARGUMENTS if getattr(args, name) is not None}
    values: dict[str, Any] = {}
    for layer in (_read_config(Path(args.config)) if args.config else {}, given):
        values |= {str(key).replace("-", "_"): value for key, value in layer.items()}
    typed = {key: _typed(key, value) for key, value in values.items() if value is not None}
    return {key: value for key, value in typed.items() if value is not None}


def _typed(key: str, value: Any) -> Any:
    if key in _PATHS:
        return str(value)
    # YAML leaves 1e-3 as text, just as the shell does.
    with contextlib.suppress(ValueError):
        return json.loads(str(value).lower().replace("none", "null"))
    with contextlib.suppress(ValueError):
        return float(str(value))
    return value


def _read_config(path: Path) -> dict[Any, Any]:
    try:
        import yaml
    except ImportError:
        raise ParameterError("-c needs PyYAML: pip install pyyaml.") from None
    try:
        with path.open("rb") as file:
            values = yaml.safe_load(file)
    except yaml.YAMLError as error:
        raise ParameterError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(values, dict | None):
        raise ParameterError(f"{path} must hold lines of the form 'key: value'.")
    return values or {}
