"""One `Task` for each thing that `train` can learn."""
