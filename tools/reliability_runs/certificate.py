"""One self-signed certificate, for a router's clients and for mutual TLS among the servers."""

import ssl
import subprocess
from pathlib import Path

_NAME = "pando-reliability"


class Certificate:
    def __init__(self, folder: Path) -> None:
        self.file, key = folder / "certificate.pem", folder / "key.pem"
        request = ["openssl", "req", "-x509", "-noenc", "-days", "7", "-subj", f"/CN={_NAME}"]
        request += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        request += ["-addext", f"subjectAltName=DNS:{_NAME},IP:127.0.0.1"]
        subprocess.run(
            [*request, "-out", self.file, "-keyout", key], check=True, capture_output=True
        )
        self.router_flags = [f"--tls-cert={self.file}", f"--tls-key={key}"]
        self.cluster_flags = [f"--cluster-cert={self.file}", f"--cluster-key={key}"]
        self.cluster_flags += [f"--cluster-ca={self.file}", f"--cluster-name={_NAME}"]
        self.context = ssl.create_default_context(cafile=self.file)
