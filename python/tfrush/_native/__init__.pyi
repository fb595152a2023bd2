from . import devices, parsing, reading, storage, tensorflow, writing

__all__ = ["__version__", "devices", "parsing", "reading", "storage", "tensorflow", "writing"]
__version__: str
