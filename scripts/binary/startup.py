"""Runs inside the executable before the agent does."""

import os
import sys


def _restore_environment() -> None:
    """Programs that actions start must get the caller's libraries, not ours. This process has read the path already."""
    os.environ.pop("LD_LIBRARY_PATH", None)
    if "LD_LIBRARY_PATH_ORIG" in os.environ:
        os.environ["LD_LIBRARY_PATH"] = os.environ.pop("LD_LIBRARY_PATH_ORIG")
    for name in [name for name in os.environ if name.startswith("_PYI_")]:
        del os.environ[name]


def _find_certificates() -> None:
    """The bundled OpenSSL looks where the machine that built it keeps them, and distributions differ."""
    for bundle in ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"):
        if os.path.exists(bundle):
            os.environ.setdefault("SSL_CERT_FILE", bundle)
            return


if sys.platform == "linux":
    _restore_environment()
    _find_certificates()
