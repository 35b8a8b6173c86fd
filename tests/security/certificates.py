"""Certificates made by the openssl command, and folders that change as a Secret's volume does."""

import itertools
import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path

CURVE = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256")
LOOPBACK = "DNS:localhost,IP:127.0.0.1"
CLUSTER = "DNS:pando-cluster"
_numbers = itertools.count()


def openssl(*args):
    return subprocess.run(["openssl", *map(str, args)], check=True, capture_output=True).stdout


@dataclass
class Identity:
    cert: Path
    key: Path
    root: Path  # The certificate that its chain leads to.

    def issue(self, names, *options, key=CURVE, authority=False):
        """`options` are for `openssl req`."""
        more = ["-CA", self.cert, "-CAkey", self.key, *key, *options]
        if names:
            more += ["-addext", f"subjectAltName={names}"]
        more += ["-addext", f"basicConstraints=critical,CA:{str(authority).upper()}"]
        if authority:
            more += ["-addext", "keyUsage=keyCertSign"]
        issued = _request(self.cert.parent, more, self.root)
        if self.cert != self.root:
            issued.cert.write_text(issued.cert.read_text() + self.cert.read_text())
        return issued

    def der(self):
        return openssl("x509", "-in", self.cert, "-outform", "der")

    def expiry(self):
        line = openssl("x509", "-in", self.cert, "-noout", "-enddate").decode()
        return ssl.cert_time_to_seconds(line.strip().removeprefix("notAfter="))

    def server_flags(self):
        return ["--tls-cert", self.cert, "--tls-key", self.key]

    def cluster_flags(self):
        return ["--cluster-cert", self.cert, "--cluster-key", self.key, "--cluster-ca", self.root]


def _request(folder, options, root=None):
    name = f"n{next(_numbers)}"
    cert, key = folder / f"{name}.crt", folder / f"{name}.key"
    files = ["-config", "/dev/null", "-out", cert, "-keyout", key]
    identifiers = [
        "-addext",
        "subjectKeyIdentifier=hash",
        "-addext",
        "authorityKeyIdentifier=keyid",
    ]
    openssl("req", "-x509", "-noenc", "-subj", f"/CN={name}", *files, *identifiers, *options)
    return Identity(cert, key, root or cert)


def new_authority(folder, days=365):
    uses = ["-addext", "basicConstraints=critical,CA:TRUE", "-addext", "keyUsage=keyCertSign"]
    return _request(folder, [*CURVE, "-days", days, *uses])


class Secret(Identity):
    """Each file is a link into `..data`, which is a link to the present version."""

    def __init__(self, folder, identity):
        folder.mkdir(exist_ok=True)
        super().__init__(folder / "tls.crt", folder / "tls.key", folder / "ca.crt")
        self.update(identity)
        for path in (self.cert, self.key, self.root):
            path.symlink_to(f"..data/{path.name}")

    def update(self, identity, trusted=()):
        version = self.cert.parent / f"..{next(_numbers)}"
        version.mkdir()
        (version / "tls.crt").write_bytes(identity.cert.read_bytes())
        (version / "tls.key").write_bytes(identity.key.read_bytes())
        (version / "ca.crt").write_text("".join(i.root.read_text() for i in (identity, *trusted)))
        staged = version.with_name("..staged")
        staged.symlink_to(version.name)
        staged.replace(version.with_name("..data"))
