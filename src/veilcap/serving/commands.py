"""`veilcap.serve`, the Python twin of the command `serve`."""

import secrets
import threading
from contextlib import ExitStack

from veilcap.base.arguments import as_path
from veilcap.base.errors import VeilcapError
from veilcap.base.files import StrPath
from veilcap.index.library import Index
from veilcap.models.keywords.vocabulary import open_vocabulary
from veilcap.models.names import open_model
from veilcap.models.server.options import ServerOptions
from veilcap.serving.access import read_token
from veilcap.serving.app import create_app
from veilcap.serving.library.service import LibraryService
from veilcap.serving.limits import MIB, Limits
from veilcap.serving.server import listen, run
from veilcap.serving.service import Service
from veilcap.steps.caption import CaptionRunner
from veilcap.steps.config import CaptionConfig
from veilcap.steps.pipeline import GivenKey, InputPipeline


def serve(
    model: StrPath = "default",
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token_file: StrPath | None = None,
    index: StrPath | None = None,
    key: GivenKey = None,
    lens: GivenKey = None,
    prompt: str | None = None,
    server: str | None = None,
    trust_server: bool = False,
    api_key_file: StrPath | None = None,
    ocr: bool = False,
    vocabulary: StrPath | None = None,
    queue: int = Limits.queue,
    max_upload: int = Limits.upload_bytes // MIB,
    device: str = "auto",
    backend: str = "auto",
    precision: str = "auto",
    encoder_data: StrPath | None = None,
) -> None:
    """Caption over HTTP and serve the web page. It returns after Ctrl-C or SIGTERM.

    The token is read from `token_file`, or else from $VEILCAP_TOKEN. A server that has a key, a
    lens or an index, but no token, makes one and prints its link to standard error. `max_upload`
    is in MiB. `vocabulary` is a file of terms, for the requests that ask for keywords.
    """
    if threading.current_thread() is not threading.main_thread():
        raise VeilcapError("serve() is stopped by a signal, so call it from the main thread")
    if not 0 <= port <= 65535:
        raise VeilcapError(f"--port {port}: give a number from 0 to 65535")
    if queue < 1 or max_upload < 1:
        raise VeilcapError("--queue and --max-upload must each be 1 or more")
    token = read_token(as_path(token_file))
    pipeline = InputPipeline.load(key, lens)
    new_token = secrets.token_urlsafe() if (pipeline.key or index) and token is None else None
    token = token or new_token
    limits = Limits(queue=queue, upload_bytes=max_upload * MIB)
    terms = open_vocabulary(vocabulary, encoder_data, (device, backend, precision))
    with ExitStack() as stack:
        # The address and the index come first, since a model can take a minute to prepare.
        listener = stack.enter_context(listen(host, port, has_token=token is not None))
        library = None
        if index:
            opened_index = Index.open(index, pipeline.key, encoder_data=encoder_data)
            library = stack.enter_context(LibraryService(stack.enter_context(opened_index)))
        opened = open_model(model, encoder_data, ServerOptions(server, trust_server, api_key_file))
        config = CaptionConfig(opened, pipeline, device, backend, precision, prompt=prompt, ocr=ocr)
        service = stack.enter_context(Service(CaptionRunner(config), limits, terms))
        app = create_app(service, token, library, is_token_new=new_token is not None)
        run(app, listener, new_token)
