import socket
import ssl
import subprocess

import harness
import requests


class SecureServer(harness.Server):
    """A router or `serve` that shows `identity` to clients."""

    def __init__(self, command, identity, *args, wait_for="/readyz", **options):
        super().__init__(command, *identity.server_flags(), *args, ready=False, **options)
        self.url = self.url.replace("http:", "https:")
        self.root = str(identity.root)
        try:
            self.wait_ready(wait_for)
        except BaseException:
            self.kill()
            raise

    def get(self, path):
        return requests.get(self.url + path, timeout=60, verify=self.root)

    def post(self, path, body=None, **options):
        return super().post(path, body, verify=self.root, **options)

    def context(self):
        return ssl.create_default_context(cafile=self.root)

    def connect(self, port=None, context=None):
        plain = socket.create_connection(("127.0.0.1", port or self.http_port), timeout=60)
        return (context or self.context()).wrap_socket(plain, server_hostname="localhost")

    def shown(self):
        """The certificates that new connections to its two ports get, in DER."""
        context = self.context()
        context.set_alpn_protocols(["h2", "http/1.1"])
        found = set()
        for port in (self.http_port, self.grpc_port):
            with self.connect(port, context) as connection:
                found.add(connection.getpeercert(binary_form=True))
        return found


def run(*command):
    words = list(map(str, command))
    return subprocess.run(words, input="", capture_output=True, errors="replace", timeout=60)
