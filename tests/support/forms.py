"""These functions read a page's form, and post it as a browser would."""

from html.parser import HTMLParser


class _FormParser(HTMLParser):
    """This collects the values that each form of a page would post if nothing were changed."""

    def __init__(self):
        super().__init__()
        self.forms = []
        self.select = None  # The name of the element that is open, as for `textarea`.
        self.textarea = None

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        name = attrs.get("name")
        if tag == "form":
            self.forms.append({})
        elif tag == "option" and self.select:
            if "selected" in attrs or self.select not in self.forms[-1]:
                self.forms[-1][self.select] = attrs.get("value") or ""
        elif not name or not self.forms or "__prefix__" in name:
            return
        elif tag == "select":
            self.select = name
        elif tag == "textarea":
            self.textarea = name
            self.forms[-1][name] = ""
        elif tag == "input" and attrs.get("type") in ("checkbox", "radio"):
            if "checked" in attrs:
                self.forms[-1][name] = attrs.get("value", "on")
        elif tag == "input" and attrs.get("type") != "submit":
            self.forms[-1][name] = attrs.get("value") or ""

    def handle_data(self, data):
        if self.textarea:
            self.forms[-1][self.textarea] += data.removeprefix("\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        if tag in ("select", "textarea"):
            self.select = self.textarea = None


def read_form(reply):
    """Return the fields of the page's largest form."""
    parser = _FormParser()
    parser.feed(reply.text)
    return max(parser.forms, key=len)


def submit_form(browser, page, form):
    """Post a form, and go ahead if its effect is shown first."""
    reply = browser.post(page, form)
    return browser.post(page, read_form(reply)) if "_effect_seen" in reply.text else reply
