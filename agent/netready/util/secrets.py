"""Decides what a secret is, and takes it out of text.

Secrets are found in two ways. Known values, such as a token in the CNI config, are searched for. Others are
recognised by their form, such as a password in a URL. The engine redacts both from every probe's result, and
log lines and support bundles are redacted here too. Every search takes linear time.
"""

import base64
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from netready.util.commands import quoted
from netready.util.text import path_steps, printable

HIDDEN = "REDACTED"

# A span holds where a secret starts and ends in a text, and the text that replaces it.
_Span = tuple[int, int, str]

# A secret shorter than this is not redacted, because it would be found in every other sentence.
_SHORTEST_SECRET = 4
# A secret shorter than this is redacted only where it is a word of its own.
_SHORTEST_WITHIN_A_WORD = 8
# This many of a secret's first characters are redacted even where the rest of the secret does not follow.
_PREFIX_LENGTH = 12
# A vendor's probe may cut a text without adding "...", so any text this long may end within a secret.
_SHORTEST_EXCERPT = 200
_PREVIEW_LENGTH = 128

_SECRET_WORD = (
    r"(?:token|passw(?:or)?d|passphrase|secret|credential|psk|cookie|signature|authorization|session[-_]?id"
    r"|(?:api|access|private|auth|license|secret|encryption|client|shared|session|signing)[-_]?key(?:-data)?)s?"
)
_HOLDS_SECRET_WORD = re.compile(_SECRET_WORD, re.IGNORECASE)
_ENDS_IN_SECRET_WORD = re.compile(rf"{_SECRET_WORD}$", re.IGNORECASE)
# These words mark a name as secret only if they are its whole last word, so that "bypass" is not "pass".
_SECRET_LAST_WORDS = frozenset({"key", "keys", "auth", "auths", "pass", "pwd", "pin", "sig", "jwt", "creds"})
# A tokenFile or a secretName only says where the secret is, or how it is used.
_REFERENCE_LAST_WORDS = frozenset(
    {"file", "path", "dir", "name", "namespace", "ref", "url"}
    | {"type", "mode", "method", "provider", "expiry", "expires", "ttl"}
)
# A config key that ends in one of these words, such as bridgeName or logLevel, holds no secret.
_PLAIN_LAST_WORDS = frozenset(
    {
        *("type", "name", "version", "versions", "mode", "backend", "level", "protocol", "vni", "table"),
        *("bridge", "master", "device", "dev", "link", "interface", "iface", "ifname", "prefix", "network"),
        *("nodename", "hostname", "namespace", "dir", "file", "path", "socket", "kubeconfig"),
        *("method", "provider"),
    }
)
_ANSWER_NAME = re.compile("body|response", re.IGNORECASE)
_WORD_OF_A_NAME = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PUBLIC_FACT = re.compile(r"(?:(?:node|peer)[.\[](?:name|ip|podCIDR|labels)|network|loopback|family)\b")
_FACT = re.compile(r"\$\{[\w.\[\]/-]{1,256}\}")

_PLAIN_NAME = re.compile(r"[\w./*@+-]{1,256}")
_PLAIN_WORD = re.compile(r"(?:[A-Za-z][a-z]{0,13}|[A-Z]{2,8})[.:)]?")
# In "token: can't connect", the word after the colon starts the next error of a chain and is no secret. This
# matches such words as "can't", "i/o", "RequestError:" and "x509:".
_START_OF_AN_ERROR = re.compile(
    r"[A-Za-z][a-z]{0,6}['/][a-z]|(?:[A-Z][a-z]{1,13}){2,6}:|[a-z]{1,4}[0-9]{1,3}:"
)
# Taints, labels and controllers' logs have a "key" such as example.com/name, which is no secret.
_QUALIFIED_NAME = re.compile(r"[a-z0-9.-]{1,253}/[a-z0-9.-]{1,253}")
_SWITCH_OR_COUNT = re.compile(r"(?i:true|false)|-?[0-9]{1,3}|0x[0-9a-f]")
_ADDRESS = r"(?:[0-9]{1,3}(?:\.[0-9]{1,3}){3}|[0-9a-fA-F]{0,4}(?::[0-9a-fA-F]{0,4}){2,7})"
_HOST = rf"(?:localhost|{_ADDRESS}|\[{_ADDRESS}\])(?::[0-9]{{1,5}})?"
_PLAIN_SHAPE = re.compile(
    r"(?i:true|false|null|yes|no|on|off)|-?[0-9]{1,5}|0x[0-9a-fA-F]{1,4}|(?:[0-9]{1,5}(?:ms|s|m|h)){1,3}"
    rf"|{_ADDRESS}/[0-9]{{1,3}}|{_HOST}|https?://{_HOST}(?:/[a-z]{{0,16}}[0-9]?){{0,4}}"
    # A secret in base64 can begin with a slash too, so a path counts as harmless only if it starts in a usual
    # directory, such as /etc.
    r"|(?:unix://)?/(?:etc|var|run|opt|usr|home|host|tmp|proc|sys|dev|lib|mnt|srv|data)/[\w./*@-]{0,256}"
)

# This pattern finds secrets by their form, such as a URL's password or a JWT. Each alternative has one group,
# which captures the text to redact.
_SECRET_FORMATS = re.compile(
    r"://([^/:\s\"'\[]{1,256}+:(?![0-9]+/)[^\s\"']{1,256})@"
    r"|://([^/\s\"']{1,512})@"
    # The user:password@ of a proxy or a database may have no scheme. An image's name:tag@sha256: looks much
    # the same, and is left out.
    r"|(?<![\w.-])([\w.-]{1,64}+:[^\s\"'@/:]{1,256}+)@(?!sha[0-9]+:)"
    # A URL's user:password is also redacted if the text was shortened before the @, and so ends in "...".
    r"|://([^/:\s\"'\[]{1,256}+:(?![0-9]{0,5}(?:/|\.\.\.))[^\s\"'@]{1,256})\.\.\.\Z"
    # A script that traces its commands prints curl's -u USER:PASSWORD. A numeric uid:gid is left alone.
    r"|(?<!\S)(?:-u|--user|--proxy-user)[ =][\"']?[^\s:]{1,64}+:((?![0-9]++(?!\S))[^\s\"']{1,256})"
    r"|\b[Bb]earer ((?![a-z]{1,14}\b)[\w.~+/=-]{8,})"
    r"|(?<![\w-])(eyJ[\w-]{5,}+\.[\w-]++(?:\.[\w-]+)?)"
    r"|\b((?:AKIA|ASIA)[A-Z0-9]{16})\b"
    r"|\b((?:k8s-aws-v1\.|ya29\.|sha256~|gh[opsu]_|github_pat_|glpat-|xox[abp]-|tskey-|hvs\.)[\w.-]{16,})"
    r"|(?<![\w.-])([a-z0-9]{6}\.[a-z0-9]{16})\b(?![.-])"
    r"|(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]{0,20}PRIVATE KEY-----|\Z))"
)
_URL = re.compile(r"://[^\s\"'`?#]*+(?P<query>[?#][^\s\"'`]*+)?")
_PARAMETER = re.compile(r"[?#&](?:[\w.\[\]-]{1,64}=)?([^&#]+?)(?=[:,;.)]?(?:[&#]|\Z))")
_NAMED = re.compile(
    r"(?<![\w-])(?P<name>[\w-]++)\\?[\"']?[ \t]{0,8}(?P<sign>=>?|:|>(?=\w))(?P<gap>[ \t]{0,8})"
    rf"|(?P<word>{_SECRET_WORD})(?: is| was)? (?![ \t]{{0,7}}[=:])",
    re.IGNORECASE,
)
# This pattern takes the value after a name such as "token=". If a quote or bracket is never closed, the value
# is the rest of the line, because the line may have been cut short.
_VALUE = re.compile(
    r"""\\"((?:[^\\\n]|\\[^"])*+)|"((?:[^"\\\n]|\\.)*+)|'([^'\n]*+)|\[([^]\n]*+)|\{([^}\n]*+)"""
    r"|(?:(?i:basic|bearer|digest|negotiate|token) )?([^\s&,;\"`]++(?:; ?[\w.-]{1,64}=[^\s,;\"`]*+)*+)"
)
_FLAG_BEFORE = re.compile(r"(?:^|\s)--[\w-]*\Z")
_RUN = re.compile(r"[A-Za-z0-9+]{12,}")
_TWO_NUMBERS = re.compile(r"(?<![Pp]v)[0-9][A-Za-z+]++[0-9]")
# The names of links, instances, uids and containers look random, but are no secrets.
_IDENTIFIER = re.compile(r"[a-z]{0,4}[0-9a-f]{8,20}|[0-9a-f]{64}|[0-9]{8}T[0-9]{6}Z?")
_NEVER_ESCAPED = re.compile(r"[A-Za-z0-9]{8,}")
_MASKABLE = re.compile(r"\\u[0-9a-fA-F]{4}|\\.|\w")
# Secrets are compared with case ignored and ":" equal to "-", because probes rewrite a MAC in lower case and
# with colons. Unlike lower(), this table never changes a text's length.
_FOLD = str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ:", "abcdefghijklmnopqrstuvwxyz-")


def _last_word(name: str) -> str:
    return "".join(_WORD_OF_A_NAME.findall(name[-64:])[-1:]).lower()


def is_secret_name(name: str) -> bool:
    """Says whether the name of a key, variable, header or flag suggests that its value is a secret."""
    last = _last_word(name)
    if last in _SECRET_LAST_WORDS:
        return True
    # Only the part of a name after its last slash counts, because an annotation's domain, such as
    # secrets.example.com, says nothing of its value.
    return last not in _REFERENCE_LAST_WORDS and bool(_HOLDS_SECRET_WORD.search(name.rpartition("/")[2]))


def has_plain_shape(value: str) -> bool:
    """Says whether a value is a small number, a boolean, an address, a range, a path or a list of those."""
    return len(value) <= 1024 and all(
        _PLAIN_SHAPE.fullmatch(item.strip()) for item in value.split(",") if item.strip()
    )


def is_harmless(path: str, value: str) -> bool:
    """Says whether a value that a profile refers to, such as ${config.healthPort}, is known to be no secret.

    Vendors invent keys, so a value with a plain shape, such as a number, is harmless unless its key is named
    as a secret.
    """
    if _PUBLIC_FACT.match(path):
        return True
    keys = _keys_of(path)
    if any(map(is_secret_name, keys)):
        return False
    is_name = _last_word("".join(keys[-1:])) in _PLAIN_LAST_WORDS
    return has_plain_shape(value) or (is_name and bool(_PLAIN_NAME.fullmatch(value)))


def _keys_of(path: str) -> list[str]:
    """Returns the keys in a path such as `config.ranges[0].subnet`, without the indexes of lists."""
    return [step for step in path_steps(path) if not step.isdecimal()]


def bare_url(url: str) -> str:
    """Returns the URL without its user, password, query and fragment."""
    scheme, slashes, rest = re.split("[?#]", url, maxsplit=1)[0].partition("://")
    server, slash, path = rest.partition("/")
    return f"{scheme}{slashes}{server.rpartition('@')[2]}{slash}{path}"


def masked(text: str) -> str:
    """Replaces letters and digits with x, so that a syntax error is still at the same line and column."""
    return _MASKABLE.sub(lambda found: {6: "\\u0078", 2: found[0], 1: "x"}[len(found[0])], text)


def shareable(evidence: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the evidence that may leave the node.

    A daemon's answer is dropped, because even a plain word in the answer may be a password.
    """
    return {key: value for key, value in evidence.items() if not _ANSWER_NAME.search(key)}


class Secrets:
    """Collects known secrets, and redacts them from a text together with whatever looks like a secret."""

    def __init__(self, *others: "Secrets") -> None:
        # This maps each spelling of a secret, folded by _FOLD, to the text that replaces it.
        self._forms: dict[str, str] = {form: name for other in others for form, name in other._forms.items()}
        # `facts` has the paths, such as config.token, of the values that a profile read and that may be
        # secret.
        self.facts: set[str] = set().union(*(other.facts for other in others))

    def clear(self) -> None:
        self._forms.clear()
        self.facts.clear()

    def note_fact(self, path: str, value: str) -> None:
        """Registers a value that a profile has read as a secret, unless it is known to be harmless.

        Messages then show its path, such as ${config.token}, in place of the value.
        """
        if value and not is_harmless(path, value):
            self.facts.add(path)
            self._note_value(path, value, f"${{{path}}}")

    def note_variables(self, variables: Mapping[str, str]) -> None:
        """Registers the secrets in a command's environment or a request's headers."""
        for name, value in variables.items():
            if not is_harmless(f"env[{name}]", value):
                self._note_value(name, value, HIDDEN)
                if is_secret_name(name):
                    # A header's value begins with a scheme such as "Bearer". A server may repeat the token
                    # without the scheme.
                    self._add(value.rpartition(" ")[2], HIDDEN)

    def note_arguments(self, words: Sequence[str]) -> None:
        """Registers the secrets in a command's arguments or a URL.

        Only what looks like a secret is registered, because a script's output often repeats its other
        arguments.
        """
        for before, word in zip(("", *words), words, strict=False):
            if before.startswith("-") and is_secret_name(before) and not has_plain_shape(word):
                self._add(word, HIDDEN)
            self._note_within(word, HIDDEN)

    def note_config(self, config: object) -> None:
        """Registers the secrets in a CNI plugin's config, because the plugin may repeat them in an error."""
        left: list[tuple[str, object]] = [("config", config)]
        while left:
            path, value = left.pop()
            if isinstance(value, dict | list):
                entries = value.items() if isinstance(value, dict) else enumerate(value)
                left += [(f"{path[-200:]}.{key}", item) for key, item in entries]
            elif not isinstance(value, bool | None) and not is_harmless(path, text := str(value)):
                # A mapping such as "auth" also holds harmless values, such as a path or the type of login.
                key = path.rpartition(".")[2]
                if any(map(is_secret_name, _keys_of(path))) and not is_harmless(f"config[{key}]", text):
                    self._add(text, f"${{{path}}}")
                self._note_within(text, HIDDEN)

    def _note_value(self, path: str, value: str, name: str) -> None:
        self._note_within(value, name)
        # A URL's host and path help the reader, so they stay visible if they are harmless on their own.
        if "://" not in value or not is_harmless(path, bare_url(value)):
            # A probe may print only the part before a slash, as an address, or after the last slash, as a
            # file's name.
            for part in (value, value.partition("/")[0], value.rpartition("/")[2]):
                if part == value or len(part) >= _SHORTEST_WITHIN_A_WORD:
                    self._add(part, name)

    def _note_within(self, text: str, name: str) -> None:
        for start, end, _ in (*_pattern_spans(text), *_random_spans(text, strict=True)):
            found = text[start:end]
            for part in (found, unquote(found)):
                self._add(part, name)
                if text[end : end + 1] == "@":
                    self._add(part.partition(":")[2], name)

    def _add(self, value: str, name: str) -> None:
        if len(value := value.strip()) < _SHORTEST_SECRET:
            return
        raw = value.encode(errors="replace")
        forms = {value, printable(value, 10 * len(value)), base64.b64encode(raw).decode().rstrip("=")}
        forms |= {quote(raw), quote(raw, safe=""), quote_plus(raw), json.dumps(value)[1:-1]}
        # A secret is also searched for as repr() writes it, once and twice over, because an exception quotes
        # a value and another exception may quote the first.
        for once in (repr(value)[1:-1], repr(f"'\"{value}")[4:-1]):
            forms |= {once, repr(once)[1:-1], repr(f"'\"{once}")[4:-1]}
        if (word := quoted(value)) != value:
            forms.add(word.removeprefix("$")[1:-1])
        # Other kinds of escaping leave letters and digits unchanged, so each long run of those in a secret is
        # redacted too.
        forms |= {run for run in _NEVER_ESCAPED.findall(value) if not _PLAIN_WORD.fullmatch(run)}
        # A secret is replaced by its path, such as ${config.token}, only if the path is short and plain,
        # because a config's keys may hold any text.
        name = name if _FACT.fullmatch(name) else HIDDEN
        for form in forms:
            if self._forms.get(folded := form.translate(_FOLD), HIDDEN) == HIDDEN:
                self._forms[folded] = name

    def strike(self, text: str, strict: bool = False) -> str:
        """Redacts the secrets in a text.

        `strict` also redacts each word that looks random, and is meant for text whose secrets cannot be
        known.
        """
        text = _replaced(text, list(self._known(text)), lambda _, name: name)
        return _replaced(text, _by_form(text, strict), lambda _, name: name)

    def evidence(self, found: Mapping[str, Any]) -> dict[str, Any]:
        return {self.strike(str(key)): self._evidence(str(key), value) for key, value in found.items()}

    def _evidence(self, key: str, value: Any) -> Any:
        if isinstance(value, bool | None):
            return value
        if is_secret_name(key):
            return HIDDEN
        if isinstance(value, dict):
            return self.evidence(value)
        if isinstance(value, list | tuple):
            items = [self._evidence(key, item) for item in value]
            return items if isinstance(value, list) else tuple(items)
        text = str(value)
        struck = self.strike(text, strict=bool(_ANSWER_NAME.search(key)))
        return value if struck == text else struck

    def _known(self, text: str) -> Iterator[_Span]:
        folded = text.translate(_FOLD)
        cut = len(text.removesuffix("..."))
        may_be_cut = cut < len(text) or cut >= _SHORTEST_EXCERPT
        for form, name in self._forms.items():
            head, start = form[:_PREFIX_LENGTH], 0
            while (start := folded.find(head, start)) >= 0:
                end = start + _shared_length(folded, start, form)
                is_word = not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum())
                if is_word or len(form) >= _SHORTEST_WITHIN_A_WORD:
                    yield start, end, name
                start = end
            # A text that was cut short may end in a piece of the secret that is shorter than _PREFIX_LENGTH.
            start = folded.rfind(form[:_SHORTEST_SECRET], max(0, cut - _PREFIX_LENGTH), cut)
            if start >= 0 and may_be_cut and form.startswith(folded[start:cut]):
                yield start, cut, name


def strike(text: str, strict: bool = False) -> str:
    """Redacts whatever looks like a secret, for callers that know of no particular secret."""
    return Secrets().strike(text, strict)


def mask(text: str, strict: bool = False) -> str:
    """Overwrites secrets with x's. Length, punctuation and ${...} are kept, so the text still parses."""
    # In a JSON string a secret may seem to begin just after a backslash. The backslash is masked with it, so
    # that the escape stays valid.
    spans = [
        (start - (text[start - 1 : start] == "\\"), end, name) for start, end, name in _by_form(text, strict)
    ]
    return _replaced(text, spans, lambda found, _: found if "${" in found else masked(found))


def in_document(found: Any, change: Callable[[str], str], hide: Callable[[str], str]) -> Any:
    """Applies `change` to each string of a JSON value, but `hide` where a key or a flag marks a secret."""
    if isinstance(found, dict):
        return {
            key: in_document(item, hide if _calls_it_secret(str(key), item) else change, hide)
            for key, item in found.items()
        }
    if isinstance(found, list | tuple):
        flags = [isinstance(item, str) and item.startswith("-") and is_secret_name(item) for item in found]
        return [
            in_document(item, hide if follows_flag else change, hide)
            for follows_flag, item in zip([False, *flags], found, strict=False)
        ]
    return change(found) if isinstance(found, str) else found


def _calls_it_secret(key: str, value: object) -> bool:
    """Says whether a JSON key marks its value as a secret.

    The test is narrower than is_secret_name(), because a taint has a "key" and a "token" mapping is a probe.
    """
    return bool(_ENDS_IN_SECRET_WORD.search(key[-64:])) and not (key == "token" and isinstance(value, dict))


def _shared_length(text: str, start: int, form: str) -> int:
    """Counts how many characters of `form` the text has at `start`.

    It compares piece by piece, so that a long secret costs no more than the part that matches.
    """
    length = 0
    while (piece := form[length : length + 64]) and text.startswith(piece, start + length):
        length += len(piece)
    pairs = zip(piece, text[start + length : start + length + 64], strict=False)
    return length + sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _replaced(text: str, spans: Sequence[_Span], write: Callable[[str, str], str]) -> str:
    merged: list[_Span] = []
    for start, end, name in sorted(spans, key=lambda span: (span[0], -span[1], span[2] == HIDDEN)):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]), merged[-1][2])
        else:
            merged.append((start, end, name))
    pieces, done = [], 0
    for start, end, name in merged:
        pieces += [text[done:start], write(text[start:end], name)]
        done = end
    return "".join((*pieces, text[done:]))


def _by_form(text: str, strict: bool) -> tuple[_Span, ...]:
    """Finds what looks like a secret. The answers for short texts are cached, because messages recur."""
    return (_search_once if len(text) <= 512 else _search)(text, strict)


def _search(text: str, strict: bool) -> tuple[_Span, ...]:
    return (*_pattern_spans(text), *_random_spans(text, strict))


_search_once = lru_cache(maxsize=256)(_search)


def _pattern_spans(text: str) -> Iterator[_Span]:
    certain = (found.span(found.lastindex or 0) for found in _SECRET_FORMATS.finditer(text))
    for start, end in (*certain, *_in_queries(text), *_after_names(text)):
        if text[start:end] not in ("", HIDDEN) and not _FACT.fullmatch(text, start, end):
            yield start, end, HIDDEN


def _in_queries(text: str) -> Iterator[tuple[int, int]]:
    for url in _URL.finditer(text):
        for parameter in _PARAMETER.finditer(text, *url.span("query")) if url["query"] else ():
            is_anchor = parameter[0].startswith("#") and "=" not in parameter[0]
            if not (is_anchor or has_plain_shape(parameter[1])):
                yield parameter.span(1)


def _after_names(text: str) -> Iterator[tuple[int, int]]:
    start = 0
    while named := _NAMED.search(text, start):
        start = named.end()
        if named["name"] and not is_secret_name(named["name"]):
            continue
        # Only the start of a value is read to decide whether it is a secret. A harmless value is searched
        # again for further names, so reading all of it each time would take quadratic time.
        preview = _VALUE.match(text, start, start + _PREVIEW_LENGTH)
        if preview and _is_given_as_secret(named, preview) and (value := _VALUE.match(text, start)):
            yield value.span(value.lastindex or 0)
            start = value.end()


def _is_given_as_secret(named: re.Match[str], value: re.Match[str]) -> bool:
    """Says whether the word after a secret's name is its value.

    Errors such as "cannot get a token: connection refused" must stay readable.
    """
    text, said = named.string, value[value.lastindex or 0]
    is_bare, name = value[0] == said, named["name"] or named["word"]
    is_password = any(word in _last_word(name) for word in ("pass", "pwd", "psk"))
    if not named["sign"]:
        if _FLAG_BEFORE.search(text[max(0, named.start() - 48) : named.start()]):
            return not said.startswith("-")
        if is_password and value[0].startswith(("'", '"', '\\"')):
            return True
        is_name = name.lower().startswith(("secret", "credential"))
        return not is_name and len(said) >= 8 and _has_digit(said) and not has_plain_shape(said.rstrip(".:"))
    is_any_key = _last_word(name) in ("key", "keys") and not _HOLDS_SECRET_WORD.search(name)
    if (
        is_any_key
        and _PLAIN_NAME.fullmatch(said)
        and (_QUALIFIED_NAME.fullmatch(said) or not _has_digit(said))
    ):
        return False
    # Only "name: word", with a space and no quotes, may be part of a sentence. Any other form, such as
    # name=word or Go's name:word, gives a value, which is secret unless it is a boolean or a small number.
    if named["sign"] != ":" or not named["gap"] or not is_bare:
        return not _SWITCH_OR_COUNT.fullmatch(said)
    goes_on = text[value.end() : value.end() + 1] == " "
    if _PLAIN_WORD.fullmatch(said):
        return is_password and not goes_on
    return not (goes_on and _START_OF_AN_ERROR.fullmatch(said)) and not has_plain_shape(said.rstrip(".:"))


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def _random_spans(text: str, strict: bool) -> Iterator[_Span]:
    for run in _RUN.finditer(text):
        word = run[0]
        is_long_and_mixed = len(word) >= 24 and word not in (word.lower(), word.upper())
        if (strict or is_long_and_mixed) and _TWO_NUMBERS.search(word) and not _IDENTIFIER.fullmatch(word):
            yield (*run.span(), HIDDEN)
