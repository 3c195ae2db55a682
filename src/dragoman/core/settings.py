"""The base of every group of settings."""

from pydantic import BaseModel, ConfigDict


class SettingsGroup(BaseModel):
    """Validated and immutable. The docstring under each field is the description that users read."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)
