"""Opens a page in the user's browser."""

import threading
import webbrowser
from pathlib import Path

# Python falls back on these where there is no display. They take over the terminal, and run no
# script.
TEXT_BROWSERS = {"www-browser", "links", "elinks", "lynx", "w3m"}


def open_page(url: str) -> bool:
    """Whether there is a graphical browser to ask. This does not wait for it."""
    try:
        browser = webbrowser.get()
    except webbrowser.Error:
        return False
    if Path(browser.name).name in TEXT_BROWSERS:
        return False
    threading.Thread(target=browser.open, args=[url], daemon=True).start()
    return True
