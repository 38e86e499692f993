"""Starts the Canvass program of the name that it was called by. It is the wheel's entry point."""

import os
import signal
import sys
from pathlib import Path

import certifi

CERTIFICATE_VARIABLES = {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}


def main() -> None:
    # The bundled OpenSSL would look for certificates where it was built.
    if not CERTIFICATE_VARIABLES & set(os.environ):
        os.environ["SSL_CERT_FILE"] = certifi.where()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that would be inherited.
    program = Path(__file__).with_name("bin") / Path(sys.argv[0]).name
    os.execv(program, [program, *sys.argv[1:]])
