from .columns import Columns as Columns
from .recipe import Recipe as Recipe
from .region_graph import RegionGraph as RegionGraph
