from .evaluation import evaluate as evaluate
from .options import Settings as Settings
from .options import TaskOptions as TaskOptions
from .runner import find_task as find_task
from .runner import train as train
from .task import Task as Task
