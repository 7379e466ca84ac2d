from .predictor import Predictor as Predictor
from .segmenter import Segmenter as Segmenter
