"""Three private servers in this process, with a tiny model."""

import socket
import threading
from contextlib import suppress
from importlib.util import find_spec

import pytest
from drawings import write_dataset
from programs import free_ports, unavailable

import veilcap
from veilcap.models.encoder_decoder.folder import StoredModel
from veilcap.private import connect

if HAS_EXTRA := bool(find_spec("spu")):
    from veilcap.private.cluster import Cluster, create_cluster, server_key
    from veilcap.private.links import Member
    from veilcap.private.processes import warm_up
    from veilcap.private.server import Server, listen


def require_private():
    if not HAS_EXTRA:
        unavailable("SPU is missing: it exists only for Python 3.11 on Linux and Arm Macs")


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The recipe `private-2` at toy size, taught well enough to tell the drawings apart."""
    folder = tmp_path_factory.mktemp("private")
    data = write_dataset(folder / "data", train=120, dev=4, test=1)
    settings = {"encoder.size": 32, "encoder.fine_tune": True, "data.photos": 0}
    settings |= {"training.epochs": 6, "training.encoder_learning_rate": 5e-3}
    settings |= {"search.max_words": 8, "data.min_count": 12}
    options = {"budget": "smoke", "settings": settings, "backend": "torch", "precision": "fp32"}
    return veilcap.train("private-2", data, folder / "tiny", **options).folder


@pytest.fixture(scope="session")
def folded(tiny_model):
    require_private()
    from veilcap.private.folding import fold

    return fold(StoredModel(tiny_model))


class Rig:
    """A cluster whose servers are threads, so that a test can watch them. Workers are processes."""

    def __init__(self, folder):
        self.folder, self.servers, self.members, self._listeners = folder, {}, {}, []
        self.file = create_cluster(folder, [f"127.0.0.1:{port}" for port in free_ports(3)])[0]
        self.file.write_text(self.file.read_text().replace("timeout = 30", "timeout = 120"))
        self.cluster = Cluster.load(self.file)

    def start(self, rank, prepared):
        self.members[rank] = member = Member(self.cluster, self.folder / server_key(rank))
        self.servers[rank] = server = Server(member, prepared)
        warm_up()
        self._listeners.append(listener := listen(self.cluster.servers[rank].address))

        def serve():
            with suppress(OSError):
                server.serve(listener)

        threading.Thread(target=serve, daemon=True).start()

    def client(self):
        return connect(self.file)

    def stop(self):
        for listener in self._listeners:
            listener.shutdown(socket.SHUT_RDWR)
            listener.close()


@pytest.fixture
def empty_rig(tmp_path):
    rig = Rig(tmp_path / "cluster")
    yield rig
    rig.stop()


@pytest.fixture(scope="session")
def rig(tmp_path_factory, folded):
    rig = Rig(tmp_path_factory.mktemp("cluster"))
    for rank in range(3):
        rig.start(rank, folded)
    yield rig
    rig.stop()
