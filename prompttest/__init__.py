"""A pull request gate for LLM prompts. Applications need only `load`."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prompttest.core.errors import InputError
    from prompttest.suite.loaded_prompt import LoadedPrompt, load

__all__ = ["InputError", "LoadedPrompt", "__version__", "load"]
__version__ = "0.3.0"


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `import prompttest` costs nothing."""
    if name not in __all__:
        raise AttributeError(f"module 'prompttest' has no attribute {name!r}")
    from prompttest.suite import loaded_prompt

    return getattr(loaded_prompt, name)
