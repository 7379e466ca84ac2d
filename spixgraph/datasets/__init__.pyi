from .bsds import BSDS500 as BSDS500
from .building import BuildError as BuildError
from .building import BuildReport as BuildReport
from .building import build as build
from .graph_folder import GraphFolder as GraphFolder
