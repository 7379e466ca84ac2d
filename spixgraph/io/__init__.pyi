from .containers import read_spacing as read_spacing
from .containers import write_like as write_like
from .files import list_images as list_images
from .images import read_image as read_image
from .labels import read_labels as read_labels
from .writing import write_labels as write_labels
