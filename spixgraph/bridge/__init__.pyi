from .graphs import assignments_to_graph as assignments_to_graph
from .graphs import graph_to_pixels as graph_to_pixels
from .levels import cluster_maps as cluster_maps
from .levels import levels_to_graphs as levels_to_graphs
