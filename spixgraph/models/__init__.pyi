from .class_net import ClassNet as ClassNet
from .foreground_net import ForegroundNet as ForegroundNet
from .merge_net import MergeNet as MergeNet
