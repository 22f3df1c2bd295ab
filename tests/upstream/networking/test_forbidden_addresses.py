"""Checks which addresses the center refuses to send requests to."""

import pytest

from mcpcenter.upstream.networking.forbidden_addresses import is_forbidden_address

LINK_LOCAL = ("169.254.169.254", "169.254.0.1", "fe80::1", "fe80::1%eth0", "::ffff:169.254.169.254")
OTHER_METADATA = ("64:ff9b::a9fe:a9fe", "100.100.100.200", "fd00:ec2::254")


@pytest.mark.parametrize("host", LINK_LOCAL + OTHER_METADATA)
def test_link_local_and_metadata_addresses_are_forbidden(host):
    assert is_forbidden_address(host) is True


@pytest.mark.parametrize("host", ["127.0.0.1", "10.0.0.1", "169.253.0.1", "::1", "orders.example.com"])
def test_other_addresses_and_names_are_allowed(host):
    assert is_forbidden_address(host) is False
