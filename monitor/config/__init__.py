"""Settings: a TOML file, overridden by `MONITOR_SECTION__KEY` in the environment."""

from monitor.config.settings import ModelSettings, Settings, SettingsError, load_settings

__all__ = ["ModelSettings", "Settings", "SettingsError", "load_settings"]
