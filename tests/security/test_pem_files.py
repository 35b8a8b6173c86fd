"""Certificates and keys as people bring them."""

import harness
import pytest
from certificates import CLUSTER, LOOPBACK, Identity, openssl
from secure_server import SecureServer

FORMS = {
    "crlf and a byte order mark": lambda pem: b"\xef\xbb\xbf" + pem.replace(b"\n", b"\r\n"),
    "joined with no line end": lambda pem: pem.replace(b"-----\n-----", b"-" * 10).rstrip(),
    "indented, with a preamble": lambda pem: b"Bag Attributes\n  " + pem.replace(b"\n", b"\n  "),
}
KEYS = {
    "rsa": ["-newkey", "rsa:2048"],
    "p-384": ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-384"],
    "ed25519": ["-newkey", "ed25519"],
}


def check_served(identity, original, group):
    with SecureServer("router", identity, "--worker", group.address) as router:
        assert router.shown() == {original.der()}


@pytest.mark.parametrize("form", FORMS)
def test_one_file_may_hold_the_key_and_the_chain(authority, plain_group, tmp_path, form):
    identity = authority.issue(None, authority=True).issue(LOOPBACK)
    key = openssl("pkey", "-in", identity.key, "-traditional")
    both = tmp_path / "both.pem"
    both.write_bytes(FORMS[form](key + identity.cert.read_bytes()))
    check_served(Identity(both, both, identity.root), identity, plain_group)


@pytest.mark.parametrize("kind", KEYS)
def test_kinds_of_key(authority, plain_group, kind):
    identity = authority.issue(LOOPBACK, key=KEYS[kind])
    check_served(identity, identity, plain_group)


def test_bad_files_are_named_and_never_quoted(authority, stranger, plain_group, tmp_path):
    good, other = authority.issue(CLUSTER), authority.issue(CLUSTER)
    key, cert = good.key.read_bytes(), good.cert.read_bytes()
    lock = ["pkey", "-in", good.key, "-aes128", "-passout", "pass:secret"]

    def written(name, content):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    def check(flags, path, words):
        ports = ["--http-port", 0, "--grpc-port", 0, "--worker", plain_group.address]
        result = harness.pando("router", *ports, *flags, timeout=20)
        assert result.returncode == 1
        assert str(path) in result.stderr
        assert words in result.stderr
        assert not any(line in result.stderr for line in key.decode().splitlines()[1:-1])

    for path, words in [
        (tmp_path / "absent", "No such file"),
        (tmp_path, "not a regular file"),
        (written("empty", b""), "it is empty"),
        (written("locked", openssl(*lock)), "encrypted"),
        (written("old-locked", openssl(*lock, "-traditional")), "encrypted"),
        (written("half", key[:100]), "cut short"),
        (written("der", openssl("pkey", "-in", good.key, "-outform", "der")), "-inform der"),
        (written("wide", key.decode().encode("utf-16")), "UTF-16"),
        (good.cert, "no private key"),
        (other.key, "is not the key of"),
    ]:
        check(Identity(good.cert, path, good.root).server_flags(), path, words)
    for path, words in [
        (good.key, "no certificate"),
        (written("cut-chain", cert + cert[:200]), "certificate 2 is damaged"),
        (written("upside-down", good.root.read_bytes() + cert), "the first certificate"),
    ]:
        check(Identity(path, good.key, good.root).server_flags(), path, words)

    def dated(start, end):
        return authority.issue(
            CLUSTER, "-not_before", f"{start}0101000000Z", "-not_after", f"{end}0101000000Z"
        )

    foreign = stranger.issue(CLUSTER)
    for bad, words in [
        (dated(2001, 2002), "expired at 2002-01-01 00:00:00 UTC"),
        (dated(2201, 2202), "not valid until 2201-01-01"),
        (authority.issue(CLUSTER, key=["-newkey", "rsa:512"]), "too small"),
        (authority.issue("DNS:blue"), "not for pando-cluster, but for blue"),
        (authority.issue(None), "no name in subjectAltName"),
        (authority.issue(CLUSTER, "-addext", "extendedKeyUsage=serverAuth"), "clientAuth"),
        (Identity(foreign.cert, foreign.key, good.root), f"does not verify against {good.root}"),
    ]:
        check(bad.cluster_flags(), bad.cert, words)


@pytest.mark.parametrize("flag", ["--tls-cert", "--tls-key", "--cluster-ca", "--cluster-name"])
def test_some_of_the_flags_are_not_enough(plain_group, flag):
    result = harness.pando("router", "--worker", plain_group.address, flag, "name", timeout=20)
    assert result.returncode == 2
    assert "give " in result.stderr
