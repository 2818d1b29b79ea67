"""Trying a change on the traffic that it is most likely to harm, which a random sample barely holds."""
