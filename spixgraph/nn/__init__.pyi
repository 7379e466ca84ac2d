from .edge_classifier import EdgeClassifier as EdgeClassifier
from .neighborhoods import Neighborhoods as Neighborhoods
from .superpixel_conv import DilatedSuperpixelConv as DilatedSuperpixelConv
from .superpixel_conv import OffsetConv as OffsetConv
from .superpixel_conv import SuperpixelConv as SuperpixelConv
