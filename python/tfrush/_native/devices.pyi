from typing import final

import numpy as np
from numpy.typing import NDArray

__all__ = ["Pool", "gpu_memory"]

@final
class Pool:
    def __new__(cls, limit: int, gpu: int | None) -> Pool: ...
    def take(self, size: int) -> NDArray[np.uint8]: ...

def gpu_memory(gpu: int) -> int | None: ...
