"""One mail, through the server that the environment names. Its password is never said."""

import os
import smtplib
import ssl
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from urllib.parse import unquote, urlsplit

from tenspeed.output.terminal import safe

SERVER = "TENSPEED_SMTP_URL"
_TIMEOUT_S = 20
_SUBJECT = 200  # characters


def send(sender: str, to: str, subject: str, text: str) -> str | None:
    """Why it was not delivered, if it was not."""
    mail = EmailMessage()
    mail["From"], mail["To"], mail["Date"] = sender, to, formatdate(usegmt=True)
    # `=?` would begin an encoded word, which a reader's program turns into anything.
    mail["Subject"] = safe(subject)[:_SUBJECT].replace("=?", "= ?")
    mail["Message-ID"] = make_msgid(domain=sender.partition("@")[2])
    mail["Auto-Submitted"] = "auto-generated"
    mail.set_content(text, cte="quoted-printable")
    try:
        _through_server(mail)
    except smtplib.SMTPRecipientsRefused:
        why = "the server refused the address"
    except smtplib.SMTPResponseException as error:
        why = f"the server answered {error.smtp_code}"
    except smtplib.SMTPNotSupportedError:
        why = "the server offers no login over TLS, and a password goes no other way"
    except ssl.SSLError:
        why = "the server's TLS or certificate is not trusted"
    except (OSError, ValueError) as error:  # its text may quote the URL
        why = f"the server cannot be reached ({type(error).__name__})"
    else:
        return None
    return f"{why}. Check {SERVER}, which is smtp[s]://[USER:PASSWORD@]HOST[:PORT]."


def _through_server(mail: EmailMessage) -> None:
    url, trust = urlsplit(os.environ[SERVER].strip()), ssl.create_default_context()
    if url.scheme not in ("smtp", "smtps") or not url.hostname or url.path.strip("/"):
        raise ValueError
    if url.scheme == "smtps":
        server: smtplib.SMTP = smtplib.SMTP_SSL(
            url.hostname, url.port or 0, timeout=_TIMEOUT_S, context=trust
        )
    elif url.username:
        server = smtplib.SMTP(url.hostname, url.port or 0, timeout=_TIMEOUT_S)
    else:
        server = _relay(url.hostname, url.port or 0)
    try:
        if url.username:
            if url.scheme == "smtp":
                server.starttls(context=trust)
            server.login(unquote(url.username), unquote(url.password or ""))
        server.send_message(mail)
    finally:
        server.close()  # a QUIT that fails must not make a delivered mail a failure


def _relay(host: str, port: int) -> smtplib.SMTP:
    """Opportunistic TLS (RFC 7435), for a server that takes mail with no login.

    Such a relay's certificate is often its own, and encrypting to it still beats plain text.
    """
    anyone = ssl.create_default_context()
    anyone.check_hostname, anyone.verify_mode = False, ssl.CERT_NONE
    server = smtplib.SMTP(host, port, timeout=_TIMEOUT_S)
    try:
        server.ehlo_or_helo_if_needed()
        if server.has_extn("starttls"):
            server.starttls(context=anyone)
    except OSError:  # it offers TLS, and cannot do it
        server.close()
        return smtplib.SMTP(host, port, timeout=_TIMEOUT_S)
    return server
