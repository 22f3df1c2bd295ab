"""Defines the addresses to which the center never sends a request."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

# Cloud metadata services hand out the machine's credentials. Most are link-local; these two are not.
OTHER_METADATA_ADDRESSES = (ip_address("100.100.100.200"), ip_address("fd00:ec2::254"))
NAT64_NETWORK = ip_network("64:ff9b::/96")


def is_forbidden_address(host: str) -> bool:
    """Return whether this is a link-local or metadata address. A name is not: it is checked when it is resolved."""
    try:
        address = ip_address(host.partition("%")[0])
    except ValueError:
        return False
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped:
            address = address.ipv4_mapped
        elif address in NAT64_NETWORK:
            address = IPv4Address(address.packed[-4:])
    return address.is_link_local or address in OTHER_METADATA_ADDRESSES
