from .agglomeration import agglomerate as agglomerate
from .hierarchy import Hierarchy as Hierarchy
from .partitions import multicut as multicut
from .partitions import mutex_watershed as mutex_watershed
from .two_stage import Gates as Gates
from .two_stage import merge_in_two_stages as merge_in_two_stages
