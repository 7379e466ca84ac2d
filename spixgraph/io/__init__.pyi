from .files import list_images as list_images
from .images import read_image as read_image
from .labels import read_labels as read_labels
from .writing import write_labels as write_labels
