from .coco import write_coco as write_coco
from .geotiff import write_geotiff as write_geotiff
from .segments import Segments as Segments
from .segments import region_table as region_table
from .vectors import polygons as polygons
from .vectors import write_polygons as write_polygons
