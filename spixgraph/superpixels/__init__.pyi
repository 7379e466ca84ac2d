from ._felzenszwalb import felzenszwalb as felzenszwalb
from ._grid import grid as grid
from ._quickshift import quickshift as quickshift
from ._slic import slic as slic
from ._watershed import watershed as watershed
