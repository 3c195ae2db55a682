"""Texts that are dealt out among processes come back as one process gives them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from queue import Queue

from toy import make_pairs

from dragoman.stages.processes import SharedTranslator, answer_requests


class Group:
    """One rank of a process group whose messages go through queues."""

    size = 3
    worker_ranks = range(1, 3)

    def __init__(self, rank, queues):
        self.send = lambda content, to=0: queues[rank][to].put(content)
        self.receive = lambda sender=0: queues[sender][rank].get(timeout=60)


def test_every_field_of_every_candidate_comes_back_in_order(any_translator):
    queues = [[Queue() for _ in range(3)] for _ in range(3)]
    root, *workers = (Group(rank, queues) for rank in range(3))
    texts = [source for source, _ in make_pairs(7, seed=5)]
    with ThreadPoolExecutor() as pool:
        for worker in workers:
            pool.submit(answer_requests, worker, any_translator)
        try:
            shared = [
                SharedTranslator(any_translator, root).nbest(part, 2, details=True) for part in (texts, texts[:1])
            ]
        finally:
            for rank in root.worker_ranks:
                root.send(b"", rank)
    alone = any_translator.nbest(texts, 2, details=True)
    assert shared == [alone, alone[:1]]
    assert asdict(shared[0][1][0]) == asdict(alone[1][0])
