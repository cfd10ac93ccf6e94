"""The browser that WebKit's driver automates: a bare window for each tab.

It also does what WebDriver has no words for. Events go to standard output and commands come from standard input, each
a JSON object that ends with a NUL.
"""

import itertools
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gi

gi.require_version("Gdk", "3.0")
gi.require_version("Gtk", "3.0")
gi.require_version("WebKit2", "4.1")
from gi.repository import Gdk, GLib, Gtk, WebKit2

DOWNLOADS = Path.home() / "Downloads"
numbers = itertools.count(1)
views: dict[str, Any] = {}
size = [1280, 800]
# Whatever a library prints must not be taken for a message.
messages = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)


def send(message: dict[str, Any]) -> None:
    messages.write(json.dumps(message).encode() + b"\0")
    messages.flush()


def tell(method: str, /, **params: Any) -> None:
    send({"method": method, "params": params})


def follow_request(_view: Any, resource: Any, request: Any) -> None:
    number = str(next(numbers))
    tell("request", id=number, method=request.get_http_method() or "GET", url=request.get_uri()[:2000])

    def finished(resource: Any) -> None:
        response = resource.get_response()
        tell("response", id=number, outcome=str(response.get_status_code()) if response else "failed")

    resource.connect("failed", lambda _, error: tell("response", id=number, outcome=error.message))
    resource.connect("finished", finished)


def follow_download(_context: Any, download: Any) -> None:
    number = str(next(numbers))

    def decide(download: Any, suggestion: str) -> bool:
        name = Path(suggestion).name or "download"
        paths = (DOWNLOADS / (name if count == 1 else f"{count}-{name}") for count in itertools.count(1))
        path = next(path for path in paths if not path.exists())
        download.set_destination(path.as_uri())
        tell("download", id=number, name=path.name)
        return True

    download.connect("decide-destination", decide)
    download.connect("failed", lambda *_: tell("downloaded", id=number, ok=False))
    download.connect("finished", lambda _: tell("downloaded", id=number, ok=True))


def decide_policy(_view: Any, decision: Any, kind: Any) -> bool:
    if kind == WebKit2.PolicyDecisionType.RESPONSE and not decision.is_mime_type_supported():
        decision.download()
        return True
    return False


def show_dialog(_view: Any, dialog: Any, tab: str) -> bool:
    if dialog.get_dialog_type() == WebKit2.ScriptDialogType.BEFORE_UNLOAD_CONFIRM:
        dialog.confirm_set_confirmed(True)
        return True
    tell("dialog", tab=tab, type=dialog.get_dialog_type().value_nick, message=dialog.get_message())
    return False


def ask_permission(_view: Any, request: Any) -> bool:
    if isinstance(request, WebKit2.ClipboardPermissionRequest):
        request.allow()
    else:
        request.deny()
    return True


def follow_load(view: Any, _property: Any, tab: str) -> None:
    if view.is_loading():
        tell("loading", tab=tab)
    else:
        # A failure is announced only after this, and the host must hear of it first.
        GLib.idle_add(lambda: None if view.is_loading() else tell("loaded", tab=tab), priority=GLib.PRIORITY_DEFAULT)


def load_failed(_view: Any, _event: Any, _uri: str, error: Any, tab: str) -> bool:
    became_download = error.matches(
        WebKit2.PolicyError.quark(), WebKit2.PolicyError.FRAME_LOAD_INTERRUPTED_BY_POLICY_CHANGE
    )
    if not became_download and not error.matches(WebKit2.NetworkError.quark(), WebKit2.NetworkError.CANCELLED):
        tell("failed", tab=tab, cause=error.message)
    # WebKit's own error page would count as a load that worked.
    return True


def new_tab(**origin: Any) -> Any:
    tab, content = str(next(numbers)), WebKit2.UserContentManager()
    content.add_script(console_script)
    content.register_script_message_handler("console")
    content.connect("script-message-received", lambda _, it: tell("console", line=it.get_js_value().to_string()))
    view = WebKit2.WebView(user_content_manager=content, settings=settings, **origin)
    window = Gtk.Window(decorated=False, default_width=size[0], default_height=size[1])

    def close(_view: Any) -> None:
        del views[tab]
        window.destroy()
        tell("closed", tab=tab)

    view.connect("close", close)
    view.connect("create", lambda opener, _: new_tab(related_view=opener))
    view.connect("decide-policy", decide_policy)
    view.connect("notify::is-loading", follow_load, tab)
    view.connect("load-failed", load_failed, tab)
    view.connect("permission-request", ask_permission)
    view.connect("resource-load-started", follow_request)
    view.connect("script-dialog", show_dialog, tab)
    view.connect("web-process-terminated", lambda *_: tell("crashed", tab=tab))
    # The display's own pointer rests in its middle, and must not hover over the page.
    window.move(641, 401)
    window.add(view)
    window.show_all()
    views[tab] = view
    focus(view)
    tell("opened", tab=tab)
    return view


def focus(view: Any) -> None:
    view.get_toplevel().present()
    view.grab_focus()


def resize(view: Any, width: int, height: int) -> None:
    size[:] = width, height
    view.get_toplevel().resize(width, height)


def travel(view: Any, steps: int) -> bool:
    item = view.get_back_forward_list().get_nth_item(steps)
    if item:
        view.go_to_back_forward_list_item(item)
    return item is not None


COMMANDS: dict[str, Callable[..., bool | str | None]] = {
    "clipboard": lambda view: view.get_clipboard(Gdk.SELECTION_CLIPBOARD).wait_for_text() or "",
    "close": lambda view: view.emit("close"),
    "focus": focus,
    "go": lambda view, url: view.load_uri(url),
    "mark": lambda view, mark: view.evaluate_javascript(f"rigsTab = {json.dumps(mark)}", -1),
    "reload": lambda view, hard: view.reload_bypass_cache() if hard else view.reload(),
    "resize": resize,
    "stop": lambda view: view.stop_loading(),
    "terminate": lambda view: view.terminate_web_process(),
    "travel": travel,
}


def obey(_source: int, _condition: Any, unread: bytearray) -> bool:
    unread += os.read(0, 65536)
    *whole, unread[:] = unread.split(b"\0")
    for command in map(json.loads, whole):
        view = views.get(command["params"].pop("tab"))
        if view:
            send({"id": command["id"], "result": COMMANDS[command["method"]](view, **command["params"])})
        else:
            send({"id": command["id"], "error": "the tab is gone"})
    return True


def automate(context: Any, session: Any) -> None:
    # The driver ends its session when a page crashes, and the next session cannot use the old tabs.
    for view in list(views.values()):
        view.emit("close")
    about = WebKit2.ApplicationInfo()
    about.set_name("rigs")
    about.set_version(WebKit2.get_major_version(), WebKit2.get_minor_version(), WebKit2.get_micro_version())
    session.set_application_info(about)
    session.connect("create-web-view", lambda _: new_tab(web_context=context, is_controlled_by_automation=True))


console_script = WebKit2.UserScript(
    Path(__file__).with_name("console.js").read_text(),
    WebKit2.UserContentInjectedFrames.ALL_FRAMES,
    WebKit2.UserScriptInjectionTime.START,
)
settings = WebKit2.Settings(
    enable_page_cache=False,
    enable_smooth_scrolling=False,
    hardware_acceleration_policy=WebKit2.HardwareAccelerationPolicy.NEVER,
    javascript_can_access_clipboard=True,
    javascript_can_open_windows_automatically=True,
)
browser = WebKit2.WebContext.new_ephemeral()
browser.connect("automation-started", automate)
browser.connect("download-started", follow_download)
browser.set_automation_allowed(True)
GLib.io_add_watch(0, GLib.PRIORITY_DEFAULT, GLib.IOCondition.IN, obey, bytearray())
Gtk.main()
