from .agglomeration import agglomerate as agglomerate
from .hierarchy import Hierarchy as Hierarchy
