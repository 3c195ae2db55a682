"""The choice of hyperparameters from the corpus, the time and the machine.

The rules use two numbers: the tokens on one side of the corpus, and the tokens that training will see. A setting that
the user gave is never changed, and whatever follows from it follows the user's value.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from dragoman.core.budget import Budget
from dragoman.core.corpus import Pair
from dragoman.core.errors import DragomanError
from dragoman.core.spool import estimate_sum
from dragoman.engines.neural.augmentation import AugmentationSettings
from dragoman.engines.neural.model import NeuralModel
from dragoman.engines.neural.settings import NeuralSettings
from dragoman.models.settings import Architecture, BlockSettings, NetworkSettings
from dragoman.nn.simd import LANES
from dragoman.runtime.machine import Machine
from dragoman.text.bpe_pipeline import PipelineSettings
from dragoman.training.settings import TrainingSettings

_Blocks = TypeVar("_Blocks", bound=BlockSettings)
_Training = TypeVar("_Training", bound=TrainingSettings)

# Width, encoder layers and decoder layers.
_SIZES = [(128, 2, 2), (128, 3, 2), (128, 4, 3), (160, 4, 3), (192, 5, 3), (256, 6, 3), (384, 6, 4), (512, 6, 6)]
_RNN_SIZES = [(128, 1, 1), (160, 1, 1), (192, 1, 1), (256, 1, 1), (320, 2, 1), (384, 2, 2), (512, 2, 2), (768, 3, 2)]
_FEED_FORWARD_EXPANSION = 3
_MIN_TOKENS_SEEN_PER_PARAMETER = 3.5  # with fewer, a smaller network ends up better
_MAX_PARAMETERS_PER_TOKEN = 5  # with more, a network only learns the corpus by heart
_PARAMETERS_ALWAYS_ALLOWED = 1e6
_MIN_SHORTLIST_PARAMETERS = 1e6  # in the output projection; a smaller one takes less time than making the list

_CHARACTERS_PER_TOKEN = 4.2
_TARGET_SHARE_OF_MERGES = 0.7
_FLOPS_PER_MULTIPLY_ADD = 6  # a multiplication and an addition, once forwards and twice backwards

_EPOCHS_TO_CONVERGE = 40
_BATCH_TOKENS_FOR_STEP_BUDGET = 1000
_MAX_MICRO_BATCH_TOKENS = {"cpu": 2048, "cuda": 16384}

_DROPOUT_SETTINGS = {"dropout", "token_dropout", "recurrent_dropout", "shared_masks"}
_FIXED_BY_PARENT = {*PipelineSettings.model_fields, *NetworkSettings.model_fields} - _DROPOUT_SETTINGS
_FULL_TUNING_SETTINGS = {
    *("optimizer", "learning_rate", "embedding_learning_rate", "relative_rates", "freeze_embeddings", "risk_samples")
}
"""The settings that mean something else for low-rank updates. Giving one asks for the weights to be trained."""
_INHERITED_FROM_PARENT = {"label_smoothing", "beam", "length_penalty"}
FROM_SCRATCH_SETTINGS = _FIXED_BY_PARENT | _FULL_TUNING_SETTINGS
"""The settings whose values suit only the network that they were chosen for, so that no base is sought for them."""

# Presets. Only the settings that each one names count.
_ARCHITECTURE_PRESETS: dict[Architecture, NeuralSettings] = {
    "transformer": NeuralSettings(),
    "rnn": NeuralSettings(cell="gru", embedding_learning_rate=0.01),
    "dynconv": NeuralSettings(embedding_learning_rate=0.01),
}
_FINE_TUNING_PRESET = NeuralSettings(learning_rate=0.003, embedding_learning_rate=0.0015)
_PRETRAINED_PRESET = NeuralSettings(
    optimizer="adamw",  # Muon's matmuls would take longer than the batch does
    relative_rates=True,
    learning_rate=0.002,
    embedding_learning_rate=0.002,
    weight_decay=0,
    freeze_embeddings=True,  # or the words that the new pairs lack would only ever be pushed down
    token_dropout=0,
    subword_dropout=0,
    slot_lessons=0,
)
_LORA_RANK = 32
_LORA_PRESET = NeuralSettings(optimizer="muon", relative_rates=False, max_epochs=4, validations=3)
_LORA_LEARNING_RATE = 0.015  # for one epoch. Muon's steps do not shrink as a corpus is learnt, so more get a lower one
_LORA_SPEEDUP = 3  # on a CPU, where the frozen weights are in int8
_MINIMUM_RISK_PRESET = NeuralSettings(
    learning_rate=0.0005,
    embedding_learning_rate=0.0002,
    batch_tokens=200,  # each is sampled many times over
    precision="fp32",
    weight_decay=0,
    subword_dropout=0,
)


def choose_settings(
    pairs: Sequence[Pair],
    budget: Budget,
    machine: Machine,
    overrides: Mapping[str, Any],
    architecture: Architecture = "transformer",
    *,
    oversampling: float = 1,
) -> tuple[NeuralSettings, float]:
    """Return the settings for training from scratch, and the number of epochs that they should allow.

    A mixture shows its typical pair `oversampling` times as often as those epochs would.
    """
    corpus_tokens = _estimate_tokens(pairs)
    layer_parameters = partial(_count_layer_parameters, architecture)

    def output_parameters(candidate: NeuralSettings) -> float:
        return _TARGET_SHARE_OF_MERGES * candidate.merges * candidate.width

    def tokens_seen_by(candidate: NeuralSettings) -> float:
        multiply_adds = layer_parameters(candidate) + output_parameters(candidate)
        return estimate_tokens_seen(corpus_tokens, multiply_adds, budget, machine, candidate)

    requested = NeuralSettings(**{**overrides, "lora_rank": 0})  # which may be set for a base that could not be had
    candidates = [
        with_width(requested, width, _FEED_FORWARD_EXPANSION, corpus_tokens).with_defaults(
            encoder_layers=encoder_layers, decoder_layers=decoder_layers
        )
        for width, encoder_layers, decoder_layers in (_RNN_SIZES if architecture == "rnn" else _SIZES)
    ]
    settings = largest_affordable(candidates, layer_parameters, tokens_seen_by, corpus_tokens)
    seen = tokens_seen_by(settings)

    # Of two defaults for one setting, the earlier stands.
    if settings.optimizer == "adamw":
        settings = settings.with_defaults(learning_rate=0.003, embedding_learning_rate=0.003)
    if settings.whole_lines:
        settings = settings.with_defaults(slot_lessons=0)
    settings = settings.with_defaults(
        **_ARCHITECTURE_PRESETS[architecture].model_dump(exclude_unset=True),
        shortlist=architecture == "transformer" and output_parameters(settings) >= _MIN_SHORTLIST_PARAMETERS,
    )
    settings = with_training_length(settings, seen, corpus_tokens / oversampling, budget, machine)
    require_whole_heads(settings)
    return settings, _count_epochs(seen, corpus_tokens)


def choose_fine_tuning_settings(
    parent: NeuralModel,
    pairs: Sequence[Pair],
    budget: Budget,
    machine: Machine,
    requested: NeuralSettings,
    *,
    oversampling: float = 1,
) -> tuple[NeuralSettings, float]:
    """Return the settings for fine-tuning `parent`, and the number of epochs that they should allow."""
    parent_settings = parent.manifest.settings
    corpus_tokens = _estimate_tokens(pairs)

    # Of two defaults for one setting, the earlier stands.
    settings = requested
    multiply_adds: float = count_multiply_adds(parent)
    if parent.manifest.family and not _FULL_TUNING_SETTINGS & requested.model_fields_set:
        settings = settings.with_defaults(lora_rank=_LORA_RANK)
    if settings.lora_rank:
        settings = settings.with_defaults(**_LORA_PRESET.model_dump(exclude_unset=True))
        multiply_adds /= _LORA_SPEEDUP if machine.device.type == "cpu" else 1
    seen = estimate_tokens_seen(corpus_tokens, multiply_adds, budget, machine, requested)
    if settings.max_epochs and not budget.steps:
        seen = min(seen, settings.max_epochs * corpus_tokens)
    if settings.lora_rank:
        epochs = _count_epochs(seen, corpus_tokens)
        settings = settings.with_defaults(
            learning_rate=round(_LORA_LEARNING_RATE / math.sqrt(max(epochs, 1)), 4),
            dropout=dropout_for_epochs(epochs, begins=1, slope=0.07, most=0.1),
        )
    if requested.risk_samples:
        risk_defaults = _MINIMUM_RISK_PRESET.model_dump(exclude_unset=True)
        settings = settings.with_defaults(**risk_defaults, micro_batches=machine.workers)
    preset = _PRETRAINED_PRESET if parent.manifest.family else _FINE_TUNING_PRESET
    settings = settings.with_defaults(**preset.model_dump(exclude_unset=True))
    settings = with_training_length(settings, seen, corpus_tokens / oversampling, budget, machine)
    settings = settings.with_defaults(**parent_settings.model_dump(include=_FIXED_BY_PARENT | _INHERITED_FROM_PARENT))
    return settings, _count_epochs(seen, corpus_tokens)


def require_same_shape(requested: NeuralSettings, parent_settings: NeuralSettings) -> None:
    """Refuse a setting that would change the subwords or the shape of a model that is fine-tuned."""
    for name in sorted(_FIXED_BY_PARENT):
        if requested.is_set(name) and getattr(requested, name) != getattr(parent_settings, name):
            raise DragomanError(f"`{name}` is fixed by the model given with --init. Leave it out.")


def largest_affordable(
    candidates: Sequence[_Blocks],
    layer_parameters: Callable[[_Blocks], float],
    tokens_seen_by: Callable[[_Blocks], float],
    corpus_tokens: float,
) -> _Blocks:
    """Return the largest network that the corpus and the time can train, or else the smallest. They ascend in size."""
    corpus_limit = max(_PARAMETERS_ALWAYS_ALLOWED, _MAX_PARAMETERS_PER_TOKEN * corpus_tokens)
    affordable = [
        candidate
        for candidate in candidates
        if layer_parameters(candidate) <= min(corpus_limit, tokens_seen_by(candidate) / _MIN_TOKENS_SEEN_PER_PARAMETER)
    ]
    return affordable[-1] if affordable else candidates[0]


def with_width(settings: _Blocks, width: int, expansion: int, corpus_tokens: float) -> _Blocks:
    """Fill in the network's width, and the settings that follow from it. A width that is set already stands."""
    settings = settings.with_defaults(width=width)
    width = settings.width
    return settings.with_defaults(
        heads=width // LANES if width % LANES == 0 else math.gcd(width, 4),
        feed_forward=expansion * width,
        merges=_round_to_hundreds(7 * math.sqrt(corpus_tokens), 200, 40 * width),
    )


def with_training_length(
    settings: _Training, seen: float, corpus_tokens: float, budget: Budget, machine: Machine
) -> _Training:
    """Fill in the batch size, the rates of dropout and the precision, for a run that sees `seen` tokens."""
    if budget.steps:
        batch_tokens = _BATCH_TOKENS_FOR_STEP_BUDGET
    else:
        batch_tokens = _round_to_hundreds(0.7 * math.sqrt(seen), 600, 32000)
    settings = settings.with_defaults(batch_tokens=batch_tokens)
    tokens_per_worker = settings.batch_tokens / machine.workers
    micro_batches_per_worker = math.ceil(tokens_per_worker / _MAX_MICRO_BATCH_TOKENS[machine.device.type])
    epochs = _count_epochs(seen, corpus_tokens)
    if isinstance(settings, AugmentationSettings):
        settings = settings.with_defaults(subword_dropout=dropout_for_epochs(epochs, begins=10, slope=0.025, most=0.1))
    return settings.with_defaults(
        micro_batches=machine.workers * micro_batches_per_worker,
        dropout=dropout_for_epochs(epochs, begins=2.5, slope=0.07, most=0.3),
        token_dropout=dropout_for_epochs(epochs, begins=10, slope=0.05, most=0.15),
        precision=machine.precision,
    )


def dropout_for_epochs(epochs: float, *, begins: float, slope: float, most: float) -> float:
    """Return a rate of dropout: none until overfitting `begins`, then rising with the logarithm of the epochs."""
    return round(min(max(slope * math.log(epochs / begins), 0), most), 2)


def estimate_tokens_seen(
    corpus_tokens: float, multiply_adds: float, budget: Budget, machine: Machine, settings: TrainingSettings
) -> float:
    """Estimate how many tokens training will see, if the forward pass takes `multiply_adds` for each."""
    if budget.is_timed:
        return max(budget.seconds_left(), 0) * machine.speed / (_FLOPS_PER_MULTIPLY_ADD * multiply_adds)
    if budget.steps:
        return budget.steps * settings.with_defaults(batch_tokens=_BATCH_TOKENS_FOR_STEP_BUDGET).batch_tokens
    return _EPOCHS_TO_CONVERGE * corpus_tokens


def count_multiply_adds(model: NeuralModel) -> int:
    """Count the multiply-adds of a forward pass, for one token on each side."""
    network = model.network
    stacks = (network.encoder, network.decoder)
    return network.output_weight.numel() + sum(weight.numel() for stack in stacks for weight in stack.parameters())


def require_whole_heads(settings: BlockSettings) -> None:
    """Refuse a number of attention heads that does not divide the width."""
    if settings.width % settings.heads:
        raise DragomanError(f"`heads` ({settings.heads}) must divide `width` ({settings.width}). Set both.")


def _estimate_tokens(pairs: Sequence[Pair]) -> float:
    """Estimate the tokens on one side of a corpus, with an EOS for each sentence, before there are subwords."""
    characters = estimate_sum(lambda pair: len(pair[0]) + len(pair[1]), pairs)
    return characters / (2 * _CHARACTERS_PER_TOKEN) + len(pairs)


def _count_epochs(seen: float, corpus_tokens: float) -> float:
    return max(seen / corpus_tokens, 0.01)


def _count_layer_parameters(architecture: Architecture, settings: NetworkSettings) -> int:
    """Count the parameters outside the embeddings, about."""
    width = settings.width
    if architecture == "rnn":
        return (5 * settings.encoder_layers + 6 * settings.decoder_layers + 8) * width**2
    attention = (4 * settings.encoder_layers + 8 * settings.decoder_layers) * width**2
    feed_forward = 2 * (settings.encoder_layers + settings.decoder_layers) * width * settings.feed_forward
    return attention + feed_forward


def _round_to_hundreds(value: float, lowest: int, highest: int) -> int:
    return int(min(max(round(value, -2), lowest), highest))
