"""The hyperparameters of training that every network shares."""

from typing import Literal

from pydantic import Field

from dragoman.core.settings import SettingsGroup


class TrainingSettings(SettingsGroup):
    """The settings of batching, the optimiser, the schedule and checkpoints."""

    batch_tokens: int = Field(default=1500, ge=1)
    """Tokens in each update: the mean of the two sides, padding included."""
    micro_batches: int = Field(default=1, ge=1, le=4096)
    """Parts that a batch is computed in. On a CPU, threads take different parts."""
    optimizer: Literal["muon", "adamw"] = "muon"
    """`muon` for the layers' matrices and AdamW for the rest, or `adamw` for all."""
    learning_rate: float = Field(default=0.01, gt=0)
    """Peak rate for the layers' matrices."""
    embedding_learning_rate: float = Field(default=0.005, gt=0)
    """Peak rate for the embeddings and norms."""
    relative_rates: bool = False
    """The rates are shares of each tensor's root mean square, which suits weights of any scale."""
    freeze_embeddings: bool = False
    """Leave the tables of tokens as they are."""
    weight_decay: float = Field(default=0.1, ge=0)
    """Each step shrinks the matrices and embeddings by this times their rate."""
    label_smoothing: float = Field(default=0.1, ge=0, lt=1)
    """Share of each label's probability that is spread over the vocabulary."""
    warmup: float = Field(default=0.05, ge=0, lt=1)
    """Share of training in which the rate rises. Then it falls linearly to zero."""
    averaging: float = Field(default=0.05, ge=0, le=1)
    """The model is a moving average of the weights over this share of the steps so far."""
    precision: Literal["fp32", "bf16"] = "fp32"
    """Number format of the matrix products. Weights are always kept in fp32."""
    max_epochs: float | None = Field(default=None, gt=0)
    """Unless steps are given, training ends after so many epochs, even if there is time left."""
    validations: int = Field(default=12, ge=1)
    """Validations in a run of known length. There is also one at least every 1,000 steps."""
    patience: int = Field(default=4, ge=1)
    """With no time or steps given: validations without a gain before the rate falls and training ends."""
    checkpoint_seconds: float = Field(default=30, ge=0)
    """Time between checkpoints. From 30 up, it is stretched if writing would take over 2% of the time."""
