"""`whatifd explain`: which edit did the harm, what broke, and what can ship."""
