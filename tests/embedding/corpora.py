"""A corpus with known structure: the words of a sentence share a topic."""

import numpy as np

TOPICS, WORDS_PER_TOPIC = 6, 25
SMALL = {"vector_size": 20, "min_count": 1, "epochs": 3, "sample": 0.01, "verbose": False}


def topical_sentences(count=2500, seed=0):
    random = np.random.default_rng(seed)
    sentences = []
    for topic in random.integers(TOPICS, size=count):
        words = random.integers(WORDS_PER_TOPIC, size=random.integers(4, 14))
        sentences.append([f"t{topic}w{word}" if random.random() < 0.8 else "the" for word in words])
    return sentences


def write_corpus(path, sentences):
    path.write_text("".join(" ".join(words) + "\n" for words in sentences), encoding="utf-8")
    return path


def topic_purity(vectors):
    """The share of words whose nearest neighbour has their topic. Chance gives 1/6."""
    words = [word for word in vectors.index_to_key if word != "the"]
    return np.mean([vectors.most_similar(word, topn=1)[0][0][:2] == word[:2] for word in words])
