"""Until the sidecar job imports these from `documents`."""

from veilcap.documents.sidecar_names import OtherSidecar, SidecarFinder, decrypted_name, short_form

__all__ = ["OtherSidecar", "SidecarFinder", "decrypted_name", "short_form"]
