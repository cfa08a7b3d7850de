"""Tell a job's receivers of what they have asked for, in one message each."""

import html
import importlib.util
import time
from collections.abc import Mapping
from concurrent.futures import Future
from functools import partial
from urllib.parse import quote, urlencode

from lakelogic_spark.engine.events import Event, Finished, Job
from lakelogic_spark.errors import LakelogicError, Problem, keep_secret, warning
from lakelogic_spark.listeners import sending
from lakelogic_spark.reports.alert import Alert, alert_of
from lakelogic_spark.reports.migration import MigrationReport
from lakelogic_spark.reports.run import RunReport
from lakelogic_spark.spec.operations import Notification
from lakelogic_spark.spec.values import parse_bool
from lakelogic_spark.spec.variables import expand_environment

STREAM_PAUSE_SECONDS = 900.0
"""A stream says the same thing again only after this long, unless it has failed."""

_last_sent: dict[tuple[str, str, tuple[str, ...]], float] = {}


def notify(event: Event) -> None:
    """A run with nothing to say still warns of a receiver that it could not reach when it has."""
    if not isinstance(event, Finished) or not event.job.notifications:
        return
    job, report = event.job, event.job.report
    if not isinstance(report, RunReport | MigrationReport) or job.facts.is_tried_again:
        return
    alert = alert_of(report, event.error, job.file, job.facts.drift)
    is_quiet = report.dry_run or report.status == "skipped" or _repeats_itself(job, alert)
    sends: dict[str, tuple[Notification, Future[None]]] = {}
    for receiver in job.notifications:
        try:
            url = _url(receiver)
        except LakelogicError as error:
            report.warn(_unsent(receiver, p.message, p.hint) for p in error.problems)
            continue
        if not importlib.util.find_spec("requests" if receiver.kind == "webhook" else "apprise"):
            report.warn([_unsent(receiver, "its library is missing", 'pip install ".[notifications]"')])
        elif not is_quiet and url not in sends and set(alert.events) & set(receiver.events):
            sends[url] = receiver, sending.start(partial(_send, receiver, url, alert))
    until = sending.deadline()
    for receiver, sent in sends.values():
        if reason := sending.failure_of(sent, until):
            report.warn([_unsent(receiver, reason, "Check its address; the run itself is not affected.")])


def _unsent(receiver: Notification, reason: str, hint: str) -> Problem:
    return warning(f"this notification cannot be sent: {reason}", receiver.where, hint)


def _repeats_itself(job: Job, alert: Alert) -> bool:
    if not job.stream or "failure" in alert.events:
        return False
    key, moment = (job.batch_id.name, job.stream, alert.events), time.monotonic()
    for old in [old for old, sent in list(_last_sent.items()) if moment - sent >= STREAM_PAUSE_SECONDS]:
        _last_sent.pop(old, None)
    return _last_sent.setdefault(key, moment) is not moment


def _url(receiver: Notification) -> str:
    """Its address; for a mailbox, as apprise writes it."""
    target = expand_environment(receiver.target, receiver.where).strip()
    if "://" in target:
        return keep_secret(target)
    mail = {key: expand_environment(text, receiver.where) for key, text in receiver.mail.items()}
    if "@" not in target or not ("smtp_host" in mail or "api_key" in mail):
        raise LakelogicError("its target is no address", hint="Give a URL. A mailbox needs smtp_host.")
    return keep_secret(_mail_url(target, mail))


def _mail_url(mailbox: str, mail: Mapping[str, str]) -> str:
    sender = mail.get("from_email", mailbox)
    if "smtp_host" not in mail:
        return f"sendgrid://{quote(keep_secret(mail['api_key']))}:{quote(sender, '@')}/{quote(mailbox, '@')}"
    has_tls = parse_bool(mail.get("use_tls", "true"), switches=True) is not False
    query = {"from": sender, "to": mailbox, "smtp": mail["smtp_host"], "format": "text"}
    query |= {"user": mail["smtp_username"]} if "smtp_username" in mail else {}
    query |= {"pass": keep_secret(mail["smtp_password"])} if "smtp_password" in mail else {}
    server = f"{mail['smtp_host']}:{mail.get('smtp_port', 587 if has_tls else 25)}"
    return f"{'mailtos' if has_tls else 'mailto'}://{server}?{urlencode(query, quote_via=quote)}"


def _send(receiver: Notification, url: str, alert: Alert) -> None:
    subject, message = alert.worded(receiver.subject, receiver.message)
    if receiver.kind != "webhook":
        import apprise

        # Its own threads would keep the process alive, and log the URL.
        in_this_thread = apprise.AppriseAsset(async_mode=False, service_timeout=0)
        if (channel := apprise.Apprise(asset=in_this_thread)).add(url):
            kind = {"failure": "failure", "success": "success"}.get(alert.events[0], "warning")
            if not channel.notify(message, subject, apprise.NotifyType(kind), apprise.NotifyFormat.TEXT):
                raise sending.NotSent("the receiver is down, or refused it")
            return
    if not url.lower().startswith(("http://", "https://")):
        raise sending.NotSent(
            "its URL is not one that "
            + ("starts with http" if receiver.kind == "webhook" else "apprise knows")
        )
    import requests

    events = [name for name in alert.events if name in receiver.events]
    # Chat servers show `text`, and read these three characters as markup.
    text = html.escape(f"{subject}\n{message}", quote=False)
    body = {"event": events[0], "events": alert.events, "subject": subject, "message": message, "text": text}
    answer = requests.post(
        url, json={**body, **alert.facts}, timeout=2 * sending.TIME_LIMIT, allow_redirects=False
    )
    if answer.status_code >= 300:
        raise sending.NotSent(f"HTTP {answer.status_code}")
