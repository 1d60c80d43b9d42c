"""libvirt's configuration files, read as its `virconf.c` reads them."""

import re

from secmig.platforms.reading.host import HostReader, UnreadableError

_STRING = r""""[^"\n]*"|'[^'\n]*'"""
_COMMENT = r"#[^\n]*"
_STATEMENT = re.compile(
    rf"{_COMMENT}|\b(\w+)[ \t]*=[ \t]*({_STRING}|\[(?:{_STRING}|{_COMMENT}|[\s,\d])*+\]|[^\s;#]*)"
)


class LibvirtConf:
    def __init__(self, host: HostReader, path: str, pattern: str = "^[^#]") -> None:
        self.path = path
        # Where a name is set twice, libvirt takes the first value.
        self._values: dict[str, str] = dict(
            reversed(_STATEMENT.findall(host.lines(path, pattern) or ""))
        )

    def first_set(self, *names: str) -> str | None:
        return next((name for name in names if name in self._values), None)

    def flag(self, name: str, default: bool = False) -> bool:
        value = self._value(name, "[01]")
        return default if value is None else value == "1"

    def text(self, name: str) -> str | None:
        value = self._value(name, _STRING)
        return value and value[1:-1]

    def texts(self, name: str) -> list[str] | None:
        if (value := self._value(name, r"(?s)\[.*\]")) is None:
            return None
        return [text[1:-1] for text in re.findall(f"{_COMMENT}|({_STRING})", value) if text]

    def _value(self, name: str, form: str) -> str | None:
        value = self._values.get(name)
        if value is not None and not re.fullmatch(form, value):
            raise UnreadableError("libvirt.bad-value", path=self.path, name=name, value=value)
        return value
