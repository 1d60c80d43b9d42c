"""Checks the permissions of keys and trust files, and that daemons loaded their latest settings."""

from secmig.audit.check.observations import CheckedHost
from secmig.platforms.reading.files import EVERYONE
from secmig.records.check import Rule, RuleStatus


def note_access(host: CheckedHost) -> None:
    rule = Rule.KEY_PROTECTED
    for key in host.settings.keys:
        if folder := key.closed_folder:
            host.note(rule, RuleStatus.WARN, "key-behind-folder", path=key.path, folder=folder)
        elif EVERYONE in key.strangers:
            host.note(rule, RuleStatus.FAIL, "key-public", path=key.path)
        elif key.strangers:
            facts = {"path": key.path, "readers": key.strangers, "owner": key.owner}
            host.note(rule, RuleStatus.FAIL, "key-shared", **facts)
        elif key.accounts:
            host.note(rule, RuleStatus.PASS, "key-private", path=key.path, readers=key.accounts)
    for file in host.settings.trusted_files:
        if file.strangers:
            status = RuleStatus.WARN if file.closed_folder else RuleStatus.FAIL
            facts = {"path": file.path, "owner": file.owner, "writers": file.strangers}
            host.note(Rule.PEER_VERIFIED, status, "writable", **facts)


def note_daemons(host: CheckedHost) -> None:
    rule = Rule.SETTINGS_IN_EFFECT
    for daemon in host.settings.daemons:
        name, changed_at = daemon.name, daemon.changed_at
        if daemon.starts_on_demand:
            host.note(rule, RuleStatus.PASS, "on-demand", daemon=name)
        elif daemon.loaded_at is None:
            host.note(rule, RuleStatus.WARN, "not-running", daemon=name)
        elif newer := [path for path in changed_at if changed_at[path] > daemon.loaded_at]:
            host.note(rule, RuleStatus.FAIL, "not-loaded", daemon=name, paths=newer)
            host.cannot_tell(daemon.rules, "not-loaded", daemon=name, paths=newer)
        else:
            host.note(rule, RuleStatus.PASS, "loaded", daemon=name, paths=list(changed_at))
