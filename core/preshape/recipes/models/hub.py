"""A model's configs from the Hugging Face Hub, through its own client and cache."""

import contextlib
import logging
import posixpath
from collections.abc import Iterator, Sequence
from http import HTTPStatus
from typing import Any

from preshape.errors import ArgumentError

_SECONDS_BEFORE_THE_CACHE = 3


class Repository:
    """`configs` are the files that show, if one of them is cached, that the model was fetched before."""

    def __init__(self, name: str, folder: str, revision: str | None, configs: Sequence[str]) -> None:
        try:
            import huggingface_hub.errors
            import huggingface_hub.utils.logging  # it sets the level, and would otherwise undo `_quiet`
        except ImportError:
            raise ArgumentError("is no file or folder; for a Hub id, install the extra hub") from None
        self._hub: Any = huggingface_hub
        self._name, self._folder, self._revision, self._configs = name, folder, revision, configs
        self._has_answered = False
        self._failure: Exception | None = None

    def locate(self, file: str) -> str | None:
        """The path of a file, or None if the model lacks it. A doubt is never taken for a missing file."""
        path = posixpath.join(self._folder, file)
        try:
            with _quiet(self._hub.utils):
                if self._failure is None and self._ask(path):
                    return str(self._hub.hf_hub_download(self._name, path, revision=self._revision))
            return self._from_cache(file) if self._failure else None
        except ArgumentError:
            raise
        except Exception as error:  # the client passes on those of whichever HTTP library it has
            raise _explained(error, file) from error

    def _ask(self, path: str) -> bool:
        """Whether the Hub has the file. One request: a download would first try again for half a minute."""
        url = self._hub.hf_hub_url(self._name, path, revision=self._revision)
        is_optional = not self._has_answered and self._was_fetched()
        try:
            self._hub.get_hf_file_metadata(
                url, **({"timeout": _SECONDS_BEFORE_THE_CACHE} if is_optional else {})
            )
        except Exception as error:
            status, errors = _status(error), self._hub.errors
            self._has_answered |= status is not None
            if isinstance(error, errors.EntryNotFoundError) and self._cached(path) is None:
                # This notes in the cache that it is missing.
                with contextlib.suppress(errors.EntryNotFoundError):
                    self._hub.hf_hub_download(self._name, path, revision=self._revision)
            is_named = isinstance(error, errors.RepositoryNotFoundError | errors.RevisionNotFoundError)
            if status != HTTPStatus.NOT_FOUND or is_named:  # a mirror's 404 does not say what is missing
                self._failure = error
            return False
        self._has_answered = True
        return True

    def _from_cache(self, file: str) -> str | None:
        assert self._failure
        if isinstance(cached := self._cached(posixpath.join(self._folder, file)), str):
            return cached
        # Offline, a file that the repository lacks can look like one that was never fetched.
        if cached is not None or (not self._has_answered and self._was_fetched()):
            return None
        if not self._has_answered:
            raise ArgumentError(
                f"is not in the Hub's cache, and the Hub is offline or cannot be reached: "
                f"{_first_line(self._failure)}"
            )
        raise self._failure

    def _cached(self, path: str) -> object:
        """A path; None if nothing is known; or else the client's mark for a file that does not exist."""
        return self._hub.try_to_load_from_cache(self._name, path, revision=self._revision)

    def _was_fetched(self) -> bool:
        return any(
            isinstance(self._cached(posixpath.join(self._folder, each)), str) for each in self._configs
        )


def _explained(error: Exception, file: str) -> ArgumentError:
    from huggingface_hub import errors

    if isinstance(error, errors.GatedRepoError):
        return ArgumentError("is gated: accept its terms on the Hub, and log in with hf auth login")
    if isinstance(error, errors.RepositoryNotFoundError):
        return ArgumentError("is no file or folder, and the Hub has no such model that you may read")
    if isinstance(error, errors.RevisionNotFoundError):
        return ArgumentError("has no such revision on the Hub")
    status = _status(error) or _status(error.__cause__)
    if status is None:
        return ArgumentError(f"its {file} could not be fetched from the Hub: {_first_line(error)}")
    phrase = next((f" {each.phrase}" for each in HTTPStatus if each == status), "")
    is_passing = status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR
    advice = "try again later" if is_passing else "check your token, and any proxy or mirror"
    return ArgumentError(f"the Hub answered {status}{phrase} for its {file}; {advice}")


def _status(error: BaseException | None) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _first_line(error: Exception) -> str:
    return next(iter(str(error).splitlines()), "") or type(error).__name__


@contextlib.contextmanager
def _quiet(utils: Any) -> Iterator[None]:
    """The client prints each retry, and a progress bar for each small file."""
    logger, had_bars = logging.getLogger("huggingface_hub"), not utils.are_progress_bars_disabled()
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    if had_bars:
        utils.disable_progress_bars()
    try:
        yield
    finally:
        logger.setLevel(level)
        if had_bars:
            utils.enable_progress_bars()
