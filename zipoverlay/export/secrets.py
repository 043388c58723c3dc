"""What a secret looks like, by its name or its content. `docs/export.md` lists these rules."""

import codecs
import fnmatch
import re
from contextlib import suppress
from pathlib import Path, PurePath


def _globs(names: str, flags: int = re.IGNORECASE) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, names.split())), flags)


_DATA = ("json", "yml", "yaml", "toml", "ini", "xml", "csv", "txt")

_FOLDERS = {
    "version control data": _globs(".git .hg .svn .bzr .jj .sl .pijul _darcs CVS", re.NOFLAG),
    "a folder of credentials": _globs(".ssh .gnupg .aws .azure .kube .env .envs .secrets"),
}
_FILES = {
    "version control data": _globs(".git .fslckout _FOSSIL_"),
    "an environment file": _globs(".env .env[._-]* *.env .envrc .envrc.* .dev.vars .dev.vars.*"),
    "a private key": _globs(
        "*.pem *.key *.p8 *.p12 *.pfx *.ppk *.jks *.keystore id_rsa id_dsa id_ecdsa id_ed25519"
    ),
    "a file of credentials": _globs(
        ".npmrc .yarnrc .yarnrc.yml .netrc _netrc .git-credentials .pgpass .my.cnf .pypirc .s3cfg "
        ".htpasswd .vault-token .dockercfg .sentryclirc kubeconfig *.kubeconfig *.kdbx "
        "*.tfstate *.tfvars *.secret *.secrets credentials secrets client_secret*.json "
        "*service[_-]account.json *serviceaccount.json *serviceaccountkey.json "
        + " ".join(f"*credentials.{end} *secrets.{end}" for end in _DATA)
    ),
}
# Docker's login, and Compose's `secrets/db_password.txt`. Code in a `secrets` folder is no secret.
_IN_FOLDER = re.compile(r"\.docker/config\.json|secrets/[^.]+(\.txt)?")
_TEMPLATE = _globs("*.example *.sample *.template *.dist")
_BACKUP = re.compile(r"(~|\.bak|\.backup|\.old|\.orig)\Z")

_HEAD_SIZE = 4096
_PEM_START = re.compile(rb"\s*(-----BEGIN |Bag Attributes)")
_PEM_KEY = re.compile(rb"-----BEGIN [A-Z0-9 ]*PRIVATE KEY")
_JSON_KEY = re.compile(rb'\s*\{[^{]*"private_key"\s*:\s*"-----BEGIN ')


def secret_folder(path: PurePath) -> str | None:
    """What kind of secret folder `path` is or lies in, if any."""
    found = (kind for kind, names in _FOLDERS.items() if any(map(names.match, path.parts)))
    return next(found, None)


def secret_file(path: PurePath, source: Path) -> str | None:
    """What kind of secret a file called `path` is, if any. Its content is read from `source`."""
    if kind := secret_folder(path.parent):
        return kind.replace("a folder", "in a folder")
    name = _BACKUP.sub("", path.name)
    is_pem = name.lower().endswith(".pem")
    holds_key = _holds_private_key(source, is_pem=is_pem)
    if holds_key:
        return "a private key"
    if _TEMPLATE.match(name) or (holds_key is False and is_pem):
        return None
    if _IN_FOLDER.fullmatch(f"{path.parent.name}/{name}"):
        return "a file of credentials"
    return next((kind for kind, names in _FILES.items() if names.match(name)), None)


def _holds_private_key(source: Path, *, is_pem: bool) -> bool | None:
    """False for certificates and public keys. None for other formats, such as code."""
    with suppress(OSError), open(source, "rb") as file:
        head = file.read(_HEAD_SIZE).removeprefix(codecs.BOM_UTF8)
        if _PEM_START.match(head) or (is_pem and b"-----BEGIN " in head):
            return _PEM_KEY.search(head + file.read()) is not None
        if _JSON_KEY.match(head):
            return True
    return None
