from .dense import GraphFCN as GraphFCN
from .predictor import Predictor as Predictor
from .segmenter import Segmenter as Segmenter
