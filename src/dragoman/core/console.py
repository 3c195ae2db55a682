"""Standard error, shared so that messages print above a progress bar instead of through it."""

from rich.console import Console

# Messages quote users' text and paths, which must not be read as markup or broken across lines.
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
