"""Word2vec beside gensim: `python -m benchmarks.word2vec --corpus corpus.txt`.

Skip-gram, 128 dimensions, two training threads in all. Each time runs from the text file to the
vectors, so it includes building the vocabulary and, with servers, starting the processes. Both
libraries' vectors are scored by the same code, on the evaluation sets that gensim ships.
"""

import argparse
import time
from pathlib import Path

import gensim
from gensim.test.utils import datapath

import hornbeam
from hornbeam import launch
from hornbeam.embedding import Word2VecJob

RUNS = ("gensim", "hornbeam", "deterministic", "sync", "async", "geo")


def train(run, corpus, parameters):
    """The vectors, and a remark on traffic."""
    if run == "gensim":
        vectors = gensim.models.Word2Vec(corpus_file=str(corpus), workers=2, **parameters).wv
        return hornbeam.KeyedVectors(vectors.index_to_key, vectors.vectors), ""
    parameters = parameters | {"verbose": False, "deterministic": run == "deterministic"}
    if run in ("hornbeam", "deterministic"):
        return hornbeam.Word2Vec(corpus_file=corpus, workers=2, **parameters).wv, ""
    result = launch.run(Word2VecJob(corpus, servers=2, mode=run, workers=1, **parameters), 4)[0]
    return result.model.wv, (
        f"2 workers, 2 servers: {result.words / result.seconds:,.0f} words/s in training, "
        f"{result.bytes_moved / 1e9:.1f} GB moved"
    )


def quality(vectors):
    analogies, _ = vectors.evaluate_word_analogies(datapath("questions-words.txt"))
    _, spearman, _ = vectors.evaluate_word_pairs(datapath("wordsim353.tsv"))
    return f"analogies {analogies:.3f}  WordSim-353 {spearman.statistic:.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True, help="from make_corpus.py")
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=RUNS)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--no-quality", action="store_true", help="only measure time")
    args = parser.parse_args()
    for deterministic in (False, True):
        hornbeam.Word2Vec([["warm", "up"]] * 9, deterministic=deterministic, verbose=False)
    parameters, baseline = {"sg": 1, "vector_size": 128, "epochs": args.epochs}, None
    for run in args.runs:
        started = time.perf_counter()
        vectors, remark = train(run, args.corpus, parameters)
        seconds = time.perf_counter() - started
        baseline = baseline or seconds
        scores = "" if args.no_quality else quality(vectors)
        print(
            f"{run:14}{seconds:6.1f} s {baseline / seconds:5.1f}x  {scores}  {remark}", flush=True
        )


if __name__ == "__main__":
    main()
