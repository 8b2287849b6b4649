"""Download files from the Hugging Face hub."""

import os
import re
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from theodolite.core.errors import TheodoliteError, first_line
from theodolite.core.folders import fallback_folder, is_writable

_ADDRESS = re.compile(
    r"hf://(?P<repository>[^/@]+/[^/@]+)(?:@(?P<revision>refs/pr/\d+|[^/]+))?/(?P<file>.+)"
)
_COMMIT = re.compile("[0-9a-f]{40}")


def download_address(address: str) -> Path:
    """Download `hf://OWNER/REPO/FILE` or `hf://OWNER/REPO@REVISION/FILE`.

    A revision is a branch, a tag, a commit or `refs/pr/N`. Any other slash in it is written %2F.
    """
    if not (found := _ADDRESS.fullmatch(address)):
        raise TheodoliteError(
            f"{address} names no file; write hf://OWNER/REPO/FILE or hf://OWNER/REPO@REVISION/FILE."
        )
    revision = found["revision"] and unquote(found["revision"])
    try:
        return download(found["repository"], found["file"], revision)
    except Exception as error:  # The types vary between releases of the hub's client.
        raise TheodoliteError(f"cannot download {address}: {first_line(error)}") from error


def with_default_file(source: str, file: str) -> str:
    """Complete the address of a whole repository with `file`. Any other source stays as it is."""
    whole = re.fullmatch(r"hf://[^/@]+/[^/@]+(@(refs/pr/\d+|[^/]+))?/?", source)
    return f"{source.removesuffix('/')}/{file}" if whole else source


def download(repository: str, file: str, revision: str | None, *, again: bool = False) -> Path:
    """Return a file's path in the hub's cache. A read-only cache is used, but is not added to.

    With `again`, the file is downloaded even if the cache has it.
    """
    from huggingface_hub import constants

    # A commit's files never change. Finding them by the cache's documented layout saves importing
    # the hub's client, which takes as long as a network's first result.
    snapshots = Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}/snapshots")
    pinned = not again and revision and _COMMIT.fullmatch(revision)
    if pinned and os.path.isfile(known := snapshots / str(revision) / file):  # noqa: PTH113
        return known

    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    fetch = partial(hf_hub_download, repository, file, revision=revision, force_download=again)
    if is_writable(Path(constants.HF_HUB_CACHE)):
        return Path(fetch())
    cached = try_to_load_from_cache(repository, file, revision=revision)
    if isinstance(cached, str) and not again:
        return Path(cached)
    folder = fallback_folder() / "huggingface/hub"
    # The client raises if it cannot look for a stored login, as in another user's home.
    anonymous = not (os.environ.get("HF_TOKEN") or os.access(constants.HF_TOKEN_PATH, os.R_OK))
    token = False if anonymous else None
    return Path(fetch(cache_dir=folder, token=token))
