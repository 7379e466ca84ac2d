from .evaluation import evaluate as evaluate
from .loop import Settings as Settings
from .tasks import train as train
