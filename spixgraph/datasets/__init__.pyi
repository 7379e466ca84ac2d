from .bsds import BSDS500 as BSDS500
from .building import BuildError as BuildError
from .building import build as build
from .graph_folder import GraphFolder as GraphFolder
from .updating import BuildReport as BuildReport
