"""These layers turn a language model's states into probabilities, given a table [tokens, width] sorted by frequency."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dragoman.core.vocabulary import BOS, PAD
from dragoman.nn.dropout import uniform
from dragoman.nn.loss import label_log_probabilities, smoothed_cross_entropy
from dragoman.nn.settings import MASKED_LOGIT

_SAMPLING_POWER = 0.75


class Softmax(nn.Module):
    """A fixed bias holds each token's log-frequency, so that the network has only the context's effect to learn."""

    log_prior: Tensor

    def __init__(self, counts: Tensor, sample_size: int = 0) -> None:
        """Unless `sample_size` is 0, training takes a sampled softmax over about that many tokens."""
        super().__init__()
        self.sample_size = sample_size
        log_prior = (counts + 0.5).log().log_softmax(dim=0)
        log_prior[[PAD, BOS]] = MASKED_LOGIT
        self.register_buffer("log_prior", log_prior)

    def forward(self, states: Tensor, table: Tensor) -> Tensor:
        """Return the log-probability of every token: [..., tokens]."""
        return F.linear(states, table, self.log_prior).log_softmax(dim=-1)

    def score_labels(self, states: Tensor, table: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log-probability of each label, and whether it is ranked first."""
        return label_log_probabilities(states, table, labels, self.log_prior)

    def loss(self, states: Tensor, table: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        """Return the summed cross-entropy.

        A sampled token is weighted by the inverse of its probability, so the softmax's sum is right on average.
        """
        if not 0 < self.sample_size < len(table):
            return smoothed_cross_entropy(states, table, labels, smoothing, self.log_prior)
        proposal = (_SAMPLING_POWER * self.log_prior).softmax(dim=0)
        inclusion = (self.sample_size * proposal).clamp(max=1)
        inclusion[labels] = 1
        sampled = (uniform(inclusion) < inclusion).nonzero()[:, 0]
        bias = self.log_prior[sampled] - inclusion[sampled].log()
        sampled_labels = torch.searchsorted(sampled, labels)
        return smoothed_cross_entropy(states, F.embedding(sampled, table), sampled_labels, smoothing, bias)


class ClassSoftmax(Softmax):
    """A class-factored softmax is p(class) × p(token | class) (Mikolov et al. 2011).

    There are about √V classes, each of √V tokens of like frequency.
    """

    def __init__(self, counts: Tensor, width: int) -> None:
        super().__init__(counts)
        self.class_size = math.isqrt(len(counts) - 1) + 1
        self.classes = nn.Parameter(torch.zeros(math.ceil(len(counts) / self.class_size), width))

    def forward(self, states: Tensor, table: Tensor) -> Tensor:
        class_scores, priors = self._score_classes(states)
        logits = F.pad(F.linear(states, table), (0, priors.numel() - len(table))).unflatten(-1, priors.shape)
        scores = class_scores[..., None] + (logits + priors).log_softmax(dim=-1)  # [..., classes, class size]
        return scores.flatten(-2)[..., : len(table)]

    def score_labels(self, states: Tensor, table: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Score the labels. One counts as ranked first if its class is, and it is first in that class."""
        classes = labels // self.class_size
        class_scores, member_scores = self._score_factors(states, table, classes)
        label_class = class_scores.gather(1, classes[:, None])[:, 0]
        label_member = member_scores.gather(1, labels[:, None] % self.class_size)[:, 0]
        is_correct = (label_class >= class_scores.amax(dim=1)) & (label_member >= member_scores.amax(dim=1))
        return label_class + label_member, is_correct

    def loss(self, states: Tensor, table: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        """Return the summed cross-entropy, in which only the choice of the class is smoothed."""
        classes = labels // self.class_size
        class_scores, member_scores = self._score_factors(states, table, classes)
        class_loss = F.cross_entropy(class_scores, classes, reduction="sum", label_smoothing=smoothing)
        return class_loss + F.nll_loss(member_scores, labels % self.class_size, reduction="sum")

    def priors(self) -> Tensor:
        """Return the tokens' log-priors, as [classes, class size]."""
        padding = len(self.classes) * self.class_size - len(self.log_prior)
        return F.pad(self.log_prior, (0, padding), value=MASKED_LOGIT).view(-1, self.class_size)

    def _score_classes(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """Return the classes' log-probabilities [..., classes], and the log-priors [classes, class size]."""
        priors = self.priors()
        return (F.linear(states, self.classes) + priors.logsumexp(dim=1)).log_softmax(dim=-1), priors

    def _score_factors(self, states: Tensor, table: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
        """Return for each state the log-probabilities of all classes, and of the tokens in its one of `classes`."""
        class_scores, priors = self._score_classes(states)
        order = classes.argsort()
        class_tables = F.pad(table, (0, 0, 0, priors.numel() - len(table))).split(self.class_size)
        groups = states[order].split(classes.bincount(minlength=len(class_tables)).tolist())
        with torch.autocast(states.device.type, enabled=False):  # each shape would compile a kernel
            logits = torch.cat(
                [F.linear(group.to(weight), weight) for group, weight in zip(groups, class_tables, strict=True)]
            )
        member_scores = (logits[order.argsort()] + priors[classes]).log_softmax(dim=1)
        return class_scores, member_scores
