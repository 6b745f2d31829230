import pytest

from regfit_core.callback_urls import normalize_callback_url
from regfit_core.errors import InvalidInput

ROOTS = ("https://hooks.example.test/regfit/", "http://Other.example.test:80")


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://hooks.example.test/regfit", "https://hooks.example.test/regfit"),
        (
            "HTTPS://HOOKS.example.test:443/regfit/a?b=/..",
            "https://hooks.example.test/regfit/a?b=/..",
        ),
        ("https://hooks.example.test/x/../regfit/ä", "https://hooks.example.test/regfit/%C3%A4"),
        ("http://other.example.test/.well-known/a", "http://other.example.test/.well-known/a"),
    ],
)
def test_a_url_under_a_root_is_normalized(url, expected):
    assert normalize_callback_url(url, ROOTS) == expected


@pytest.mark.parametrize(
    "url",
    [
        "https://hooks.example.test/regfit-admin",
        "https://hooks.example.test/regfit/../admin",
        "https://hooks.example.test/regfit/%2e%2e/admin",
        "https://hooks.example.test/regfit/%252e%252e/admin",
        "https://hooks.example.test/regfit/..%2fadmin",
        "https://hooks.example.test/regfit/..;/admin",
        "https://hooks.example.test/regfit/..\\admin",
        "https://hooks.example.test/regfit/a#b",
        "https://hooks.example.test/regfit/a\r\nb",
        "https://hooks.example.test/regfit/" + "a" * 3_000,
        "https://hooks.example.test:8443/regfit/",
        "http://hooks.example.test/regfit/",
        "http://other.example.test.example.invalid/",
        "http://other.example.test@example.invalid/",
        "http://user:password@other.example.test/",
        "http://xn--/",
        "http://other.example.test:port/",
        "ftp://other.example.test/",
        "/regfit/",
        "",
    ],
    ids=lambda url: url[:60],
)
def test_any_other_url_is_refused(url):
    with pytest.raises(InvalidInput, match="callback_url"):
        normalize_callback_url(url, ROOTS)


def test_without_roots_the_error_names_the_setting():
    with pytest.raises(InvalidInput, match="REGFIT_CALLBACK_ROOTS"):
        normalize_callback_url(ROOTS[0], ())
