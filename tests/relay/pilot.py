"""A pilot at the page, with a finger, a mouse and keys."""

import time

_PAST_A_BOUNCE_SECONDS = 1.1
# Whether all of it is on screen, with nothing over its middle and none of its words cut off.
_IN_VIEW = """
    const element = arguments[0], box = element.getBoundingClientRect();
    const isOwn = (y) => element.contains(document.elementFromPoint(box.x + box.width / 2, y));
    return box.left >= 0 && box.right <= innerWidth && isOwn(box.top + 2) && isOwn(box.bottom - 2)
        && element.scrollWidth <= element.clientWidth;
"""


class Pilot:
    def __init__(self, browser, wait):
        self.browser, self.wait, self.run = browser, wait, browser.execute_script
        self.has_touch = browser.name == "chrome"
        self._frame_corner = (0, 0)

    def open(self, address, size=(1024, 768)):
        self.browser.get("about:blank")
        self._frame_corner, (width, height) = (0, 0), size
        if self.has_touch:
            self.devtools(
                "Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False
            )
            self.devtools("Emulation.setTouchEmulationEnabled", enabled=True)
        else:
            window = self.browser.current_window_handle
            self.browser.browsing_context.set_viewport(context=window, viewport={"width": width, "height": height})
        self.browser.get(address)

    def enter_frame(self):
        self.wait(lambda: self.browser.find_elements("css selector", "iframe[data-loaded]"))
        self._frame_corner = self.point("iframe", 0, 0)
        self.browser.switch_to.frame(0)

    def devtools(self, command, **arguments):
        return self.browser.execute_cdp_cmd(command, arguments)

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def text(self, selector="body"):
        return self.find(selector).text

    def sees(self, selector, text):
        self.wait(lambda: text in self.text(selector))

    def in_view(self, selector):
        return self.run(_IN_VIEW, self.find(selector))

    def point(self, selector, across=0.5, down=0.5):
        script = "arguments[0].scrollIntoView({block: 'nearest'}); return arguments[0].getBoundingClientRect()"
        box, (left, top) = self.run(script, self.find(selector)), self._frame_corner
        return left + box["x"] + across * box["width"], top + box["y"] + down * box["height"]

    def swipe(self, start, right=0, down=0):
        steps = 6 if right or down else 0
        for step in range(steps + 1):
            point = {"x": start[0] + right * step / 6, "y": start[1] + down * step / 6}
            self.devtools("Input.dispatchTouchEvent", type="touchMove" if step else "touchStart", touchPoints=[point])
        if steps:
            time.sleep(0.1)  # At rest, so that the page is not flung.
        self.devtools("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])

    def tap(self, selector):
        if self.has_touch:
            self.swipe(self.point(selector))
        else:
            self.find(selector).click()

    def tap_again(self, selector):
        """A button that has changed, after a moment's thought."""
        self.settle()
        time.sleep(_PAST_A_BOUNCE_SECONDS)
        self.tap(selector)

    def settle(self):
        self.wait(lambda: not self.run("return document.querySelector('[aria-busy]')"))

    def show_the_rest(self):
        self.tap("#more")
        self.wait(self.find("#locked").is_displayed)
