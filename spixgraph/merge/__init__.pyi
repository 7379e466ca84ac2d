from .agglomeration import agglomerate as agglomerate
from .hierarchy import Hierarchy as Hierarchy
from .partitions import multicut as multicut
from .partitions import mutex_watershed as mutex_watershed
