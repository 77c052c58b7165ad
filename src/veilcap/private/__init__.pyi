from .commands import caption_files as caption_files
from .commands import connect as connect
from .commands import demo as demo
from .commands import init_cluster as init_cluster
from .commands import serve as serve
