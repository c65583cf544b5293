"""Whether escalations are kept for review in the browser, and for how long."""

from pydantic import Field, SecretStr, field_validator

from monitor.config.base import DAY, MINUTE, Duration, Secret, SettingsSection, Span, is_web_address


class InboxSettings(SettingsSection):
    enabled: bool | None = None
    """Keep escalations, with their `context`, for review at `/review`. Unset, it is on under
    `monitor serve` and `monitor demo`, and off on a worker."""
    retention: Span = 7 * DAY
    """How long a reviewed request is kept after its verdict. An open one expires after this long
    or after 90% of `join.horizon`, whichever is shorter."""
    max_megabytes: float = Field(256, gt=0)
    """The most that is stored. At the cap, the oldest closed requests are deleted. If open ones
    fill it, new ones are turned away and counted."""
    lease: Span = 2 * MINUTE
    """How long a request stays with a reviewer whose page has gone silent."""
    undo_for: Duration = 5
    """How long a verdict from the page can be undone before its label is published."""
    webhook: Secret | None = None
    """A URL to which each verdict is posted."""

    @field_validator("webhook")
    @classmethod
    def _web_address(cls, webhook: SecretStr | None) -> SecretStr | None:
        if webhook is not None and not is_web_address(webhook.get_secret_value()):
            raise ValueError("must be like https://app.example.com/verdicts")
        return webhook
