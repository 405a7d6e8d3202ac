"""Makes a model's names fit to print."""


def escape(text: str) -> str:
    return text if text.isprintable() else repr(text)[1:-1]


def shorten(text: str, width: int) -> str:
    """Keeps its end, where tensors' names differ."""
    return text if len(text) <= width else ("..." + text[len(text) - width + 3 :])[-width:]
