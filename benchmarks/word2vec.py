"""Word2vec beside gensim: `python -m benchmarks.word2vec --corpus corpus.txt`.

Skip-gram, 128 dimensions, two training threads in all. Every run is both timed and scored, once
for each seed. A time runs from the text file to the vectors, so it includes building the
vocabulary and, with servers, starting the processes; processor time is that of all the processes.
Both libraries' vectors are scored by the same code, on the evaluation sets that gensim ships.
"""

import argparse
import os
import statistics
import time
from pathlib import Path
from typing import NamedTuple

import gensim
from gensim.test.utils import datapath

import hornbeam
from hornbeam import launch
from hornbeam.embedding import DistributedWord2Vec

# The last three are modes of two workers with two servers, of which geo is the default.
RUNS = ("gensim", "hornbeam", "deterministic", "geo", "async", "sync")
ANALOGY_WORDS = 30_000


class Measurement(NamedTuple):
    wall_seconds: float
    processor_seconds: float
    analogies: float
    wordsim: float
    gigabytes: float

    def __str__(self):
        return "{:8.1f}{:13.1f}{:11.3f}{:13.3f}{:10.1f}".format(*self)


def train(run, corpus, parameters):
    """The vectors, and the bytes moved between workers and servers."""
    if run == "gensim":
        vectors = gensim.models.Word2Vec(corpus_file=str(corpus), workers=2, **parameters).wv
        return hornbeam.KeyedVectors(vectors.index_to_key, vectors.vectors), 0
    parameters = parameters | {"verbose": False, "deterministic": run == "deterministic"}
    if run in ("hornbeam", "deterministic"):
        return hornbeam.Word2Vec(corpus_file=corpus, workers=2, **parameters).wv, 0
    job = DistributedWord2Vec(corpus, servers=2, mode=run, workers=1, **parameters)
    result = launch.run(job, 4)[0]
    return result.model.wv, result.bytes_moved


def clocks():
    return time.perf_counter(), sum(os.times()[:4])


def measure(run, corpus, parameters):
    started = clocks()
    vectors, moved = train(run, corpus, parameters)
    wall, processor = (now - then for now, then in zip(clocks(), started, strict=True))
    analogies, _ = vectors.evaluate_word_analogies(datapath("questions-words.txt"), ANALOGY_WORDS)
    _, spearman, _ = vectors.evaluate_word_pairs(datapath("wordsim353.tsv"))
    return Measurement(wall, processor, analogies, spearman.statistic, moved / 1e9)


def compile_kernels():
    sentences, options = [["warm", "up"] * 9] * 999, {"sample": 0, "epochs": 1, "verbose": False}
    for deterministic in (False, True):
        hornbeam.Word2Vec(sentences, deterministic=deterministic, **options)
    launch.run_threads(DistributedWord2Vec(**options), 3, shards=[sentences, None, None])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True, help="plain text, a sentence a line")
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=["gensim", "hornbeam", "geo"])
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    args = parser.parse_args()
    compile_kernels()
    print(f"{'':22}  wall s  processor s  analogies  WordSim-353  GB moved")
    measured = {run: [] for run in args.runs}
    # Runs take turns, so that a change in the machine's load falls on all of them.
    for seed in args.seeds:
        for run, results in measured.items():
            parameters = {"sg": 1, "vector_size": 128, "epochs": args.epochs, "seed": seed}
            results.append(measure(run, args.corpus, parameters))
            print(f"{run:14}seed {seed:<3}{results[-1]}", flush=True)
    peer = None
    for run in sorted(measured, key=RUNS.index):
        mean = Measurement(*map(statistics.mean, zip(*measured[run], strict=True)))
        remark = f"  lowest analogies {min(each.analogies for each in measured[run]):.3f}"
        if run == "gensim":
            peer = mean
        elif peer:
            remark += (
                f"; {peer.wall_seconds / mean.wall_seconds:.1f}x gensim's speed "
                f"({peer.processor_seconds / mean.processor_seconds:.1f}x by processor time)"
            )
        print(f"{run:14}{'mean':8}{mean}{remark}")


if __name__ == "__main__":
    main()
