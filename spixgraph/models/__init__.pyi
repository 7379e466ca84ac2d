from .class_net import ClassNet as ClassNet
from .clustered_resnet import ClusteredResNet as ClusteredResNet
from .fcn import FCN as FCN
from .foreground_net import ForegroundNet as ForegroundNet
from .merge_net import MergeNet as MergeNet
from .patch_net import PatchNet as PatchNet
from .record import ModelRecord as ModelRecord
from .refine_net import RefineNet as RefineNet
