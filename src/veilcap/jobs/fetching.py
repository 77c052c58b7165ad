"""`veilcap.fetch`: fill the cache ahead of time, for a machine that will be offline."""

from pathlib import Path

from veilcap.base.arguments import Paths, as_list
from veilcap.base.files import StrPath, cache_folder
from veilcap.index.vectors import product_session
from veilcap.metrics.meteor import fill_cache
from veilcap.models.names import open_model
from veilcap.models.siglip.embedder import Embedder


def fetch(
    models: Paths | None = None,
    *,
    meteor: bool = False,
    meteor_data: StrPath | None = None,
    encoder_data: StrPath | None = None,
    device: str = "auto",
    backend: str = "auto",
    precision: str = "auto",
) -> Path:
    """Download and prepare models, and return the folder to copy to the offline machine.

    The name "search" means the model that an index searches with. `meteor` fetches METEOR's data.
    If nothing is asked for, the default model is fetched.
    """
    names = as_list(models)
    if not (names or meteor):
        names = ["default"]
    for name in names:
        model = None if name == "search" else open_model(name, encoder_data)
        if model:
            model.keep_in_cache()
            model.load(device, backend, precision)  # prepares the graphs
        if not model or model.embedder:
            embedder = Embedder.bundled(encoder_data)
            embedder.keep_in_cache()
            embedder.load(device, backend, precision).prepare()
            product_session()
    if meteor:
        fill_cache(meteor_data)
    meteor_cache = cache_folder("meteor")
    return meteor_cache.parent if names else meteor_cache
