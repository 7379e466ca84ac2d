from .merge_net import MergeNet as MergeNet
