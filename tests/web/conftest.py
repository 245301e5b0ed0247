from tests.support.dashboard import browser, dashboard, page

__all__ = ["browser", "dashboard", "page"]
