from typing import final

__all__ = ["Pool"]

@final
class Pool: ...
