"""Other names for the classes of `distributed`, which programs and pickles use."""

from hornbeam.embedding.distributed import DistributedResult, DistributedWord2Vec

Word2VecJob = DistributedWord2Vec
JobResult = DistributedResult
