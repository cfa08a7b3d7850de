"""Read lists of `notifications`, of a contract, a project file or a migration."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from lakelogic_spark.errors import Problem, SpecError, keep_secret, suggest
from lakelogic_spark.reports.alert import PLACEHOLDER, PLACEHOLDERS
from lakelogic_spark.spec.formats.schema import Notice
from lakelogic_spark.spec.operations import Notification
from lakelogic_spark.spec.settings import Settings
from lakelogic_spark.spec.values import parse_bool
from lakelogic_spark.spec.variables import REFERENCE, substitute

_SWITCH = "notifications_enabled"
_DEFAULT_EVENTS = ("quarantine", "failure")
_TARGET_KEYS = ("target", "to", "channel", "url", "targets")
_MAIL_KEYS = ("smtp_host", "smtp_port", "smtp_username", "smtp_password", "use_tls", "from_email", "api_key")


def build_notifications(
    owners: Sequence[Settings], variables: Mapping[str, str], problems: list[Problem]
) -> tuple[Notification, ...]:
    """The receivers in all `owners`. The first of them that has `notifications_enabled` decides for all."""
    if owner := next((owner for owner in owners if _SWITCH in owner), None):
        is_on = parse_bool(substitute(str(owner[_SWITCH]), variables), switches=True, digits=True)
        if is_on is None:
            problems.append(Notice(f"{_SWITCH} is taken as true", owner.at(_SWITCH), "Write true or false."))
        elif not is_on:
            return ()
    found: list[Notification] = []
    for entries in (owner.entries("notifications") for owner in owners):
        for position, entry in enumerate(entries):
            settings = (
                entry if isinstance(entry, Settings) else Settings.of({"to": [entry]}, entries.at(position))
            )
            try:
                found += _receivers(settings, variables, problems) if settings.get("enabled", True) else ()
            except SpecError as error:
                problems += (
                    Notice(p.message, replace(settings.where, text=""), p.hint) for p in error.problems
                )
    return tuple(found)


def _receivers(
    entry: Settings, variables: Mapping[str, str], problems: list[Problem]
) -> Iterator[Notification]:
    where, kind = replace(entry.where, text=""), entry.get("type", "apprise").replace("smtp", "email")
    events = tuple(
        "failure" if name == "failed" else name for name in entry.get("on_events", _DEFAULT_EVENTS)
    )
    mail = {key: _as_reference(str(entry[key]), variables) for key in _MAIL_KEYS if key in entry}
    targets = [_as_reference(text, variables) for key in _TARGET_KEYS for text in entry.entries(key)]
    can_mail = "smtp_host" in mail or "api_key" in mail
    usable = [
        text for text in targets if "://" in text or REFERENCE.search(text) or (can_mail and "@" in text)
    ]
    if len(usable) < max(len(targets), 1):
        hint = "Give a URL, or env:NAME for a variable that holds one. A mailbox needs smtp_host."
        problems.append(
            Notice("this notification has a target that is no address, so it gets nothing", where, hint)
        )
    templates = [entry.get(key) for key in ("subject_template", "message_template")]
    for name in (match[2] for text in filter(None, templates) for match in PLACEHOLDER.finditer(text)):
        if name not in PLACEHOLDERS:
            problems.append(
                Notice(f"a template has no placeholder '{name}'", where, suggest(name, PLACEHOLDERS))
            )
    for text in (*(text for text in usable if "://" in text), mail.get("smtp_password"), mail.get("api_key")):
        if text and not REFERENCE.fullmatch(text):
            keep_secret(text)
    return (Notification(kind, events, where, text, mail, *templates) for text in usable)


def _as_reference(text: str, variables: Mapping[str, str]) -> str:
    return re.sub(r"^env: *([A-Za-z_]\w*)$", r"${\1}", substitute(text, variables).strip())
