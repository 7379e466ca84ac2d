from .pictures import draw_boundaries as draw_boundaries
from .pictures import draw_graph as draw_graph
from .pictures import draw_segments as draw_segments
from .pictures import mean_colors as mean_colors
from .pictures import save_picture as save_picture
from .plots import plot_history as plot_history
from .plots import plot_precision_recall as plot_precision_recall
