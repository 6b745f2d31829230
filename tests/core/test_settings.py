from ipaddress import ip_network

import pytest

from regfit_core.errors import StartupError
from regfit_core.settings import load_settings

SECRET = "whsec_" + "c2VjcmV0" * 4


def test_lists_are_split_and_the_secret_is_not_in_repr(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("REGFIT_CALLBACK_ROOTS", "http://127.0.0.1:9/hooks/, https://localhost,")
    monkeypatch.setenv("REGFIT_CALLBACK_SECRET", SECRET)
    monkeypatch.setenv("REGFIT_TRUSTED_PROXIES", "10.0.0.0/8, ::1")
    settings = load_settings()
    assert settings.callback_roots == ("http://127.0.0.1:9/hooks/", "https://localhost")
    assert settings.trusted_proxies == (ip_network("10.0.0.0/8"), ip_network("::1/128"))
    assert settings.callback_secret == SECRET
    assert SECRET not in repr(settings)


def test_empty_variables_are_unset(monkeypatch: pytest.MonkeyPatch) -> None:
    default = load_settings()
    for name in ("STORAGE_URL", "CALLBACK_ROOTS", "CALLBACK_SECRET", "TRUSTED_PROXIES"):
        monkeypatch.setenv(f"REGFIT_{name}", "")
    assert load_settings() == default


def test_kubernetes_service_link_is_not_a_port(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("REGFIT_PORT", "tcp://10.0.0.1:80")
    assert load_settings().port == 8000


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("PORT", "eighty", "REGFIT_PORT"),
        ("STORAGE_URL", "/var/lib/regfit", "file:///absolute/path"),
        ("STORAGE_URL", "file://relative/path", "file:///absolute/path"),
        ("STORAGE_URL", "s3://key:hunter2@bucket", "s3://bucket/prefix"),
        ("CALLBACK_ROOTS", "localhost/hooks", "http:// or https://"),
        ("CALLBACK_ROOTS", "http://localhost/hooks", "requires REGFIT_CALLBACK_SECRET"),
        ("CALLBACK_SECRET", "hunter2", "whsec_"),
        ("CALLBACK_SECRET", "whsec_hunter2=", "24 bytes"),
        ("TRUSTED_PROXIES", "proxy", "10.0.0.0/8"),
    ],
)
def test_invalid_setting_is_named(
    monkeypatch: pytest.MonkeyPatch, name: str, value: str, expected: str
) -> None:
    monkeypatch.setenv(f"REGFIT_{name}", value)
    with pytest.raises(StartupError, match=f"REGFIT_{name}") as raised:
        load_settings()
    assert expected in raised.value.detail
    assert "hunter2" not in raised.value.detail
