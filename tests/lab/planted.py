"""Secrets for a test to plant, and the search for them."""

import base64
import json
import random
import string
from urllib.parse import quote

ALPHABETS = (
    string.ascii_lowercase,
    string.hexdigits,
    string.ascii_letters + string.digits + "+/=",
    string.ascii_letters + string.digits + "!%&'\"()*,:;<>@\\^|~ é",
)


class Planted(dict):
    """By name, a secret that is made when it is first asked for."""

    def __init__(self, seed):
        self._random = random.Random(seed)

    def __missing__(self, name):
        """Of any characters, so that only knowing it can find it."""
        return self._new(name, self._random.choice(ALPHABETS))

    def word(self, name):
        """For a place where only a pattern can find it."""
        return self._new(name, string.ascii_letters + string.digits, "7q3z")

    def _new(self, name, alphabet, ending="z"):
        middle = "".join(self._random.choices(alphabet, k=self._random.choice((12, 20, 44))))
        return self.setdefault(name, f"q{middle}{ending}")

    def found_in(self, output):
        """The names of those of which any ten characters are there, however they are written."""
        text = output if isinstance(output, str) else repr(output)
        text = text.replace("\\", "").lower()

        def is_there(secret):
            forms = (secret, ascii(secret)[1:-1], json.dumps(secret)[1:-1], quote(secret, safe=""))
            forms += (base64.b64encode(secret.encode()).decode(),)
            forms = [form.replace("\\", "").lower() for form in forms]
            return any(form[at : at + 10] in text for form in forms for at in range(len(form) - 9))

        return [name for name, secret in self.items() if is_there(secret)]
