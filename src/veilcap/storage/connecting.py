"""From a URL as the user typed it to its fsspec file system, set up for that kind of store."""

import re
from pathlib import Path
from typing import Any

from veilcap.base.errors import VeilcapError
from veilcap.base.extras import require
from veilcap.storage.faults import explain, redacted, secrets_in, without
from veilcap.storage.url import CONNECTIONS, SCHEME, WEB_SCHEMES, Place, Root, Url

_S3 = ("s3", "s3a")


def connect(text: str) -> Place:
    """What the URL `text` stands for: a `Path` if it is a `file://` URL."""
    import fsspec

    scheme, mark, rest = text.partition("://")
    text = scheme.lower() + mark + rest
    if not re.search(f"::{SCHEME}", text):  # an archive on this disk
        text = re.sub("(?s)^((?:zip|tar)://.*?::)", r"\1file://", text)
    hidden = secrets_in(text)
    shown, schemes = redacted(text), re.findall(f"(?:^|::){SCHEME}", text)
    options: dict[str, Any] = {}
    if set(schemes) & set(_S3):
        if secrets_in(text[text.find("s3") :]):
            raise VeilcapError(
                f"{shown}: S3 takes no credentials in a URL. "
                "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead."
            )
        require("s3", "An s3:// URL", "s3fs")
        # botocore's older default spends up to 15 seconds on an endpoint that is not there.
        config = {"max_pool_connections": 2 * CONNECTIONS, "retries": {"mode": "standard"}}
        config |= fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        options = {scheme: {"config_kwargs": config} for scheme in schemes if scheme in _S3}
    if web_schemes := set(schemes) & set(WEB_SCHEMES):
        require("web", "A web address", "aiohttp")
        from veilcap.storage import web

        options |= {scheme: dict(web.OPTIONS) for scheme in web_schemes}
    try:
        # fsspec takes every `::` for a link in a chain of URLs, even in a file's name.
        plain = re.sub(f"::(?!{SCHEME})", "\0", text)
        system, path = fsspec.url_to_fs(plain, **options)
    except (ImportError, ValueError) as error:  # fsspec names the package to install
        raise VeilcapError(f"{shown}: {without(hidden, str(error))}") from None
    except Exception as error:  # some file systems connect at once
        raise explain(error, shown, hidden) from None
    path = path.replace("\0", "::")
    if text.startswith(("file://", "local://")):
        return Path(path)
    outer = re.search(f"(?s)://.*?(::{SCHEME}.*)", shown)
    container = outer[1] if outer else ""
    return Url(Root(system, path, shown.removesuffix(container), container, hidden))
