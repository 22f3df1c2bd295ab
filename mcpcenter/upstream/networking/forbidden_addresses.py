"""Where the center never sends a request."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

# Cloud metadata services hand out the machine's credentials. Most are link-local; these two are not.
OTHER_METADATA_ADDRESSES = (ip_address("100.100.100.200"), ip_address("fd00:ec2::254"))
NAT64 = ip_network("64:ff9b::/96")


def is_forbidden_address(host: str) -> bool:
    """False for a name, whose addresses are checked when it is looked up."""
    try:
        address = ip_address(host.partition("%")[0])
    except ValueError:
        return False
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or (IPv4Address(address.packed[-4:]) if address in NAT64 else address)
    return address.is_link_local or address in OTHER_METADATA_ADDRESSES
