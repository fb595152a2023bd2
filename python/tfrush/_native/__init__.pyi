from . import parsing as parsing
from . import reading as reading
from . import writing as writing

__version__: str
