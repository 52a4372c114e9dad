"""A throwaway certificate authority. Only the application trusts it, and its key stays in memory."""

import re
import secrets
import ssl
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

import requests.utils
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

LIFETIME = timedelta(days=7)
# Each variable that replaces a library's trusted certificates, with those that the library reads next.
_BUNDLE_VARIABLES = {
    "SSL_CERT_FILE": (),
    "CURL_CA_BUNDLE": ("SSL_CERT_FILE",),
    "REQUESTS_CA_BUNDLE": ("CURL_CA_BUNDLE",),
    "AWS_CA_BUNDLE": ("REQUESTS_CA_BUNDLE",),
}
_CERTIFICATE = re.compile(rb"-----BEGIN [A-Z ]*CERTIFICATE-----[^-]+-----END [A-Z ]*CERTIFICATE-----")
_PEM = serialization.Encoding.PEM


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


class Authority:
    def __init__(self, folder: Path) -> None:
        """`folder` takes the files that the application's processes read."""
        self._folder = folder
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _name(f"prompttest recorder {secrets.token_hex(4)}")
        # By host.
        self._contexts: dict[str, ssl.SSLContext] = {}
        usage = x509.KeyUsage(
            key_cert_sign=True,
            crl_sign=True,
            digital_signature=False,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            encipher_only=False,
            decipher_only=False,
        )
        self._certificate = self._sign(self._name, self._key, x509.BasicConstraints(True, 0), usage)

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """Gives variables that make a process trust this authority, beside all that it would trust alone."""
        system = ssl.get_default_verify_paths()
        defaults = [system.openssl_cafile, requests.utils.DEFAULT_CA_BUNDLE_PATH, env.get("SSL_CERT_DIR", "")]
        sources: dict[str, tuple[str, ...]] = {"NODE_EXTRA_CA_CERTS": (env.get("NODE_EXTRA_CA_CERTS", ""),)}
        for variable, fallbacks in _BUNDLE_VARIABLES.items():
            chosen = [env[name] for name in (variable, *fallbacks) if env.get(name)]
            sources[variable] = tuple(chosen[:1] or defaults)
        files: dict[tuple[str, ...], Path] = {}
        for paths in dict.fromkeys(sources.values()):
            files[paths] = self._folder / f"trusted-{len(files)}.pem"
            files[paths].write_bytes(b"\n".join([*_certificates_in(paths), self._certificate]))
        return {variable: str(files[paths]) for variable, paths in sources.items()}

    def context_for(self, host: str) -> ssl.SSLContext:
        """Gives what a server needs to pass for this host."""
        if host not in self._contexts:
            self._contexts[host] = self._make_context(host)
        return self._contexts[host]

    def _make_context(self, host: str) -> ssl.SSLContext:
        name: x509.GeneralName
        try:
            name = x509.IPAddress(ip_address(host))
        except ValueError:
            name = x509.DNSName(host)
        key = ec.generate_private_key(ec.SECP256R1())
        usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
        certificate = self._sign(_name("recorded host"), key, x509.SubjectAlternativeName([name]), usage)
        # `ssl` takes a key only from a file. So the host's key is there for a moment, under a password.
        password = secrets.token_hex(32).encode()
        encryption = serialization.BestAvailableEncryption(password)
        file = self._folder / "host.pem"
        file.write_bytes(certificate + key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, encryption))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(file, password=password)
        file.unlink()
        context.set_alpn_protocols(["http/1.1"])
        # Tickets add to every handshake, and a worker never resumes a session.
        context.num_tickets = 0
        return context

    def _sign(self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, *uses: x509.ExtensionType) -> bytes:
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer_name=self._name,
            subject_name=subject,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(days=1),
            not_valid_after=now + LIFETIME,
        )
        # Python verifies strictly from 3.13 on, and then needs both identifiers.
        identifiers = (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        )
        for extension in (*uses, *identifiers):
            is_critical = isinstance(extension, x509.BasicConstraints | x509.KeyUsage)
            builder = builder.add_extension(extension, is_critical)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(_PEM)


def _certificates_in(paths: Iterable[str]) -> list[bytes]:
    """Reads files and folders. Gives each certificate once, since a client is slow to load them."""
    found: list[bytes] = []
    for path in map(Path, filter(None, paths)):
        for file in [path, *path.glob("*")]:
            with suppress(OSError):
                found += _CERTIFICATE.findall(file.read_bytes())
    return list(dict.fromkeys(found))
