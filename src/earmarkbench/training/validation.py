"""Range checks for the options of `earmark train`."""

from earmarkbench.errors import InputError


def require_at_least(minimum: int, **options: float) -> None:
    """Raise `InputError`, naming the flag, if any of `options` is NaN or below `minimum`."""
    for name, value in options.items():
        if not value >= minimum:
            raise InputError(f"--{name.replace('_', '-')} must be >= {minimum}, got {value}.")
