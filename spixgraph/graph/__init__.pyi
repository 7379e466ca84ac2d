from .columns import Columns as Columns
from .laplace import inpaint as inpaint
from .patches import edge_patches as edge_patches
from .recipe import Recipe as Recipe
from .region_graph import RegionGraph as RegionGraph
