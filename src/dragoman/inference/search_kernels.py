"""The kernels of beam search on a packed Transformer: one lists the rows of a step, and one reads their logits.

A hypothesis is a node, which is an entry of the KV cache and leads back through its parents. Nodes count their
references, so the entries of a pruned branch are used again at once.
"""

from typing import NamedTuple

import numpy as np

from dragoman.core.kernels import Array, brief_kernel, inlined, kernel, record
from dragoman.core.vocabulary import BOS, EOS, PAD
from dragoman.inference.batch import ENTRY, KEY_COUNT, POSITION, SLOT, SOURCE_END, SOURCE_LENGTH, TOKEN
from dragoman.inference.output import NO_TOKEN
from dragoman.nn.packed.logits import Columns, Logits
from dragoman.search.beam_kernels import BeamOptions, clear_beam, offer_extensions, settle_step
from dragoman.search.guard_rules import GuardRules, list_forbidden
from dragoman.search.guidance_kernels import PackedGuidance, draft_token, guide_row

NONE = -1
SENTENCE = record(
    index=np.int64,  # among the sentences of the call, or NONE if the slot is free
    source_end=np.int64,
    source_length=np.int64,
    length=np.int64,  # that of its hypotheses, with BOS; 0 before the first step
    size=np.int64,  # how many are open
    first_row=np.int64,
    end_row=np.int64,
)
OPEN = record(total=np.float32, node=np.int64, row=np.int64)
NODE = record(token=np.int64, references=np.int64)
FINISHED = record(total=np.float32, length=np.int64, score=np.float64)
FIRST_FREE, NODES_USED = range(2)


class Job(NamedTuple):
    """The sentences of one call, which its threads share. Each writes only the results of those that it has taken."""

    options: BeamOptions
    rules: GuardRules
    licences: Array
    max_lengths: Array
    finished: Array
    """[sentences, hypotheses kept], in no order. An unused one has a score of minus infinity."""
    tokens: Array
    offsets: Array
    """Where each sentence's finished hypotheses stand in `tokens`, each with room for its maximum length."""


class Beams(NamedTuple):
    """The state of one thread's search, and its scratch arrays."""

    slots: Array
    hypotheses: Array
    """[slots, beam]: the open ones, the best first."""
    finished_scores: Array
    extra_tokens: Array
    """[slots, any]: the tokens of the logits' last columns."""
    columns: Columns
    nodes: Array
    parents: Array
    """Each node's parent. The free nodes are linked by it too."""
    counters: Array
    rows: Array
    extensions: Array
    successors: Array
    eos_totals: Array
    prefix: Array
    forbidden: Array


@brief_kernel
def list_rows(job: Job, beams: Beams, first_tokens: Array, guidance: PackedGuidance | None, spare_rows: int) -> int:
    """Fill in the rows of the next step, and return how many there are.

    With `guidance`, up to `spare_rows` in all go to drafts: the tokens that the guides expect after each hypothesis.
    """
    open_count = 0
    for slot in range(len(beams.slots)):
        if beams.slots[slot].index != NONE:
            open_count += max(beams.slots[slot].size, 1)
    count = 0
    for slot in range(len(beams.slots)):
        sentence = beams.slots[slot]
        if sentence.index == NONE:
            continue
        sentence.first_row = count
        if not sentence.length:
            node = NONE
            for position, token in enumerate(first_tokens):
                if position:
                    count = _add_row(beams, count, slot, node, position - 1)
                child = _new_node(beams, node, token)
                _release(beams, node)
                node = child
            beams.hypotheses[slot, 0].node = node
            beams.hypotheses[slot, 0].total = 0
            for rank in range(job.options.beam):
                beams.finished_scores[slot, rank] = -np.inf
            sentence.length = 1
            sentence.size = 1
        position = len(first_tokens) + sentence.length - 2
        for hypothesis in beams.hypotheses[slot, : sentence.size]:
            hypothesis.row = count
            node = hypothesis.node
            count = _add_row(beams, count, slot, node, position)
            if guidance is not None:
                draft_length = min(spare_rows // open_count - 1, job.max_lengths[sentence.index] + 1 - sentence.length)
                if draft_length > 0:
                    _read_prefix(beams, node, sentence.length)
                for offset in range(draft_length):
                    token = draft_token(guidance, sentence.index, beams.prefix[: sentence.length + offset])
                    if token == PAD:
                        break
                    beams.prefix[sentence.length + offset] = token
                    node = _new_node(beams, node, token)
                    count = _add_row(beams, count, slot, node, position + 1 + offset)
                    _release(beams, node)  # its row holds it
        sentence.end_row = count
    return count


@kernel
def advance(job: Job, beams: Beams, logits: Logits, guidance: PackedGuidance | None) -> int:
    """Take each sentence's search as far as the step's rows reach, and return how many sentences are done."""
    done = 0
    for slot in range(len(beams.slots)):
        sentence = beams.slots[slot]
        if sentence.index == NONE:
            continue
        _map_extra_tokens(beams.columns, beams.extra_tokens[slot], True)
        is_scored = True
        while is_scored and sentence.size:
            extensions = beams.extensions
            eos_totals = beams.eos_totals[: sentence.size]
            prefix = beams.prefix[: sentence.length]
            clear_beam(extensions)
            for parent in range(sentence.size):
                hypothesis = beams.hypotheses[slot, parent]
                row = hypothesis.row
                scores = logits.scores[row]
                _read_prefix(beams, hypothesis.node, sentence.length)
                if guidance is not None:
                    guide_row(guidance, sentence.index, prefix, logits, row, beams.columns)
                for place in range(list_forbidden(job.rules, job.licences[sentence.index], prefix, beams.forbidden)):
                    scores[beams.columns.of_token[beams.forbidden[place]]] = -np.inf
                total = hypothesis.total - logits.normalizers[row]
                eos_totals[parent] = total + scores[EOS]
                offer_extensions(extensions, parent, total, scores, logits.maxima[row])
            max_length = job.max_lengths[sentence.index]
            size = settle_step(
                job.options, extensions, eos_totals, beams.finished_scores[slot], sentence.length, max_length
            )
            for parent in range(sentence.size):
                if eos_totals[parent] > -np.inf:
                    _read_prefix(beams, beams.hypotheses[slot, parent].node, sentence.length)
                    _keep_finished(job, sentence.index, prefix, eos_totals[parent])
            is_scored = _replace_hypotheses(beams, slot, size)
        _map_extra_tokens(beams.columns, beams.extra_tokens[slot], False)
        for row in range(sentence.first_row, sentence.end_row):
            _release(beams, beams.rows[ENTRY, row])
        if not sentence.size:
            sentence.index = NONE
            done += 1
    return done


@inlined
def _replace_hypotheses(beams: Beams, slot: int, size: int) -> bool:
    """Make the best extensions a slot's hypotheses. Tell whether they all were drafted, and so have their logits."""
    sentence = beams.slots[slot]
    hypotheses = beams.hypotheses[slot]
    is_scored = True
    for rank in range(size):
        extension = beams.extensions[rank]
        parent = hypotheses[extension.parent]
        token = beams.columns.tokens[extension.column]
        successor = beams.successors[rank]
        successor.total = extension.total
        successor.row = parent.row + 1
        drafted = beams.rows[ENTRY, successor.row] if successor.row < sentence.end_row else NONE
        if drafted != NONE and beams.parents[drafted] == parent.node and beams.nodes[drafted].token == token:
            successor.node = drafted
            beams.nodes[drafted].references += 1
        else:
            successor.node = _new_node(beams, parent.node, token)
            is_scored = False
    for rank in range(sentence.size):
        _release(beams, hypotheses[rank].node)
    for rank in range(size):
        hypotheses[rank] = beams.successors[rank]
    sentence.size = size
    sentence.length += 1
    return is_scored


@inlined
def _keep_finished(job: Job, sentence: int, prefix: Array, total: float) -> None:
    """Put a finished hypothesis in the place of a sentence's worst, unless it is worse still."""
    finished = job.finished[sentence]
    worst = 0
    for place in range(len(finished)):
        worst = place if finished[place].score < finished[worst].score else worst
    score = total / len(prefix) ** job.options.length_penalty
    if score > finished[worst].score:
        finished[worst].score = score
        finished[worst].total = total
        finished[worst].length = len(prefix) - 1
        start = job.offsets[sentence] + worst * job.max_lengths[sentence]
        for position in range(1, len(prefix)):
            job.tokens[start + position - 1] = prefix[position]


@inlined
def _map_extra_tokens(columns: Columns, tokens: Array, is_present: bool) -> None:
    for column, token in enumerate(tokens, len(columns.tokens) - len(tokens)):
        columns.tokens[column] = token
        if token != NO_TOKEN:
            columns.of_token[token] = column if is_present else PAD


@inlined
def _read_prefix(beams: Beams, node: int, length: int) -> None:
    """Put the tokens that lead to a node, from BOS on, in the scratch array."""
    for position in range(length - 1, 0, -1):
        beams.prefix[position] = beams.nodes[node].token
        node = beams.parents[node]
    beams.prefix[0] = BOS


@inlined
def _add_row(beams: Beams, row: int, slot: int, node: int, position: int) -> int:
    """Fill in a row, which holds a reference to its node until the step is read, and return the next."""
    beams.nodes[node].references += 1
    beams.rows[TOKEN, row] = beams.nodes[node].token
    beams.rows[POSITION, row] = position
    beams.rows[ENTRY, row] = node
    beams.rows[KEY_COUNT, row] = position + 1
    beams.rows[SOURCE_END, row] = beams.slots[slot].source_end
    beams.rows[SOURCE_LENGTH, row] = beams.slots[slot].source_length
    beams.rows[SLOT, row] = slot
    return row + 1


@inlined
def _new_node(beams: Beams, parent: int, token: int) -> int:
    """Return a node with one reference, which is the caller's."""
    node = beams.counters[FIRST_FREE]
    if node == NONE:
        node = beams.counters[NODES_USED]
        beams.counters[NODES_USED] += 1
    else:
        beams.counters[FIRST_FREE] = beams.parents[node]
    beams.parents[node] = parent
    beams.nodes[node].token = token
    beams.nodes[node].references = 1
    if parent != NONE:
        beams.nodes[parent].references += 1
    return node


@inlined
def _release(beams: Beams, node: int) -> None:
    """Give up a reference, and free each node that nothing refers to any more."""
    while node != NONE:
        beams.nodes[node].references -= 1
        if beams.nodes[node].references:
            break
        parent = beams.parents[node]
        beams.parents[node] = beams.counters[FIRST_FREE]
        beams.counters[FIRST_FREE] = node
        node = parent
