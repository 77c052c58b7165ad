"""Alt text and keywords in XMP sidecars.

job, published               plan and save the sidecars of `caption`, and of `publish`
alt_text, keywords, copies   each decide one part of a sidecar's content
"""

from veilcap.jobs.sidecars.job import Sidecars

__all__ = ["Sidecars"]
