"""The base of every group of settings."""

from typing import Self

from pydantic import BaseModel, ConfigDict


class SettingsGroup(BaseModel):
    """A validated, immutable group of settings. Each builds its validator at its first use, to start sooner."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def is_set(self, name: str) -> bool:
        """Tell whether a setting was given a value, rather than left at its default."""
        return name in self.model_fields_set

    def with_defaults(self, **values: object) -> Self:
        """Return these settings, with `values` for those that were not given."""
        return self.model_validate(values | self.model_dump(exclude_unset=True))
