"""Searches every byte of a folder, also within its archives."""

import zipfile


def files_that_hold(folder, secret):
    """`secret` is bytes, or a text, which is also sought as NumPy stores it."""
    forms = [secret] if isinstance(secret, bytes) else [secret.encode(), secret.encode("utf-32-le")]
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return [
        path.relative_to(folder).as_posix()
        for path in files
        if any(form in content for content in _contents(path) for form in forms)
    ]


def _contents(path):
    yield path.read_bytes()
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            yield from map(archive.read, archive.namelist())
